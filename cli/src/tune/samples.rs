//! The inputs that a plan is tuned on, and the others that it is checked on.

use std::f64::consts::PI;

use tensim_compiler::precision::tune::Sample;
use tensim_isa::num::{convert, to_f64};
use tensim_isa::program::{Role, Symbol};
use tensim_isa::{DType, Round, Tensor};

use super::Distribution;
use crate::inputs::Series;
use crate::run::Value;
use crate::tensor::random;
use crate::{Error, Inputs, Program, Result};

/// How many samples are drawn to tune on, where none is given.
const DRAWN: u64 = 2;
/// How many are made up to check on, where fewer than two are given.
const MADE_UP: u64 = 3;
/// The most that perturbing changes a float, as a share of it.
const JITTER: f64 = 0.25;

pub struct Samples {
    inputs: Vec<Symbol>,
    /// The values of each input that was given: one for each sample, or one for all.
    given: Series,
    /// How many samples were given. The first half, rounded up, is tuned on.
    count: u64,
    seed: u64,
    distribution: Distribution,
}

impl Samples {
    pub fn new(program: &Program, inputs: &Inputs, distribution: Distribution) -> Result<Self> {
        let symbols = &program.code().symbols;
        let (given, seed) = inputs.series(program)?;
        let count = given.values().map(Vec::len).max().unwrap_or(0);
        if let Some((name, values)) = given.iter().find(|it| ![1, count].contains(&it.1.len())) {
            let message = format!("there are {count} samples, but {} of `{name}`", values.len());
            return Err(Error::advising(message, "give each input once, or once for each sample"));
        }
        let inputs = symbols.iter().filter(|symbol| matches!(symbol.role, Role::Input { .. }));
        let inputs: Vec<_> = inputs.cloned().collect();
        let at = |sample: usize| given.values().map(move |all| &all[sample % all.len()]);
        let half = count.div_ceil(2);
        let mut pairs = (half..count).flat_map(|held| (0..half).map(move |tuned| (held, tuned)));
        let repeated = pairs.find(|&(held, tuned)| at(held).eq(at(tuned)));
        if let Some((held, tuned)) = repeated.filter(|_| given.len() == inputs.len()) {
            let message = format!("sample {} is the same as sample {}", held + 1, tuned + 1);
            let help =
                "a plan is checked on samples that it was not tuned on: are the names right?";
            return Err(Error::advising(message, help));
        }
        Ok(Self { inputs, given, count: count as u64, seed, distribution })
    }

    /// How many samples to tune on, and how many to check on.
    pub fn counts(&self) -> [u64; 2] {
        match self.count {
            0 => [DRAWN, MADE_UP],
            1 => [1, MADE_UP],
            count => [count.div_ceil(2), count / 2],
        }
    }

    /// Completes "the plan was checked on".
    pub fn held_out(&self) -> &'static str {
        match self.count {
            _ if self.inputs.is_empty() => "the same run, since the program has no inputs",
            0 => "other random inputs",
            1 => "perturbed copies of the one sample that was given",
            _ => "the later half of the samples, which it was not tuned on",
        }
    }

    pub fn get(&self, sample: Sample) -> Result<Vec<Value>> {
        let [tuning, held_out] = self.counts();
        let (seed, place, is_perturbed) = match sample {
            Sample::Tuning(index) => {
                (self.seed.wrapping_add(index), index % tuning, index >= tuning)
            }
            Sample::HeldOut(index) => {
                (!self.seed.wrapping_add(index), tuning + index % held_out, self.count == 1)
            }
        };
        let value = |input: &Symbol| {
            let given = self.given.get(&input.name).map(|all| &all[place as usize % all.len()]);
            let tensor = match given {
                Some(given) if is_perturbed => perturb(given, &draws(seed, input)?),
                Some(given) => given.clone(),
                None => self.draw(seed, input)?,
            };
            Ok((input.name.clone(), tensor))
        };
        self.inputs.iter().map(value).collect()
    }

    fn draw(&self, seed: u64, input: &Symbol) -> Result<Tensor> {
        let values: Vec<_> = match self.distribution {
            Distribution::Unit if input.dtype.is_float() => {
                draws(seed, input)?.iter().map(|draw| (draw + 1.0) / 2.0).collect()
            }
            Distribution::Normal if input.dtype.is_float() => {
                // Box and Muller's transform, which takes a second series of draws.
                let (radii, angles) = (draws(seed, input)?, draws(seed ^ (1 << 62), input)?);
                let radius = |draw: f64| (-2.0 * libm::log((1.0 - draw) / 2.0)).sqrt();
                radii.into_iter().zip(angles).map(|(r, a)| radius(r) * libm::cos(PI * a)).collect()
            }
            _ => {
                let Role::Input { below } = input.role else { unreachable!("it is an input") };
                return random(seed, input, below);
            }
        };
        let elements = values.into_iter().map(|value| nearest(value, input.dtype));
        Ok(Tensor::from_bits(input.dtype, input.shape.clone(), elements).expect("each was drawn"))
    }
}

/// A number from −1 to 1 for each element of an input.
fn draws(seed: u64, input: &Symbol) -> Result<Vec<f64>> {
    let doubles = random(seed, &Symbol { dtype: DType::F64, ..input.clone() }, None)?;
    Ok(crate::Tensor(doubles).to_f64())
}

fn nearest(value: f64, dtype: DType) -> u64 {
    if dtype == DType::F64 {
        return value.to_bits();
    }
    convert(value.to_bits(), DType::F64, dtype, Round::Even, value.is_finite())
}

/// Floats keep their scales, and round differently. A quarter of any other elements take the value
/// of some other one, so that indices stay in range.
fn perturb(tensor: &Tensor, draws: &[f64]) -> Tensor {
    let (dtype, all) = (tensor.dtype(), tensor.bits().collect::<Vec<_>>());
    let elements = all.iter().zip(draws).map(|(&bits, &draw)| match dtype.is_float() {
        true => nearest(to_f64(bits, dtype) * (1.0 + JITTER * draw), dtype),
        false if draw >= 0.5 => all[((2.0 * draw - 1.0) * all.len() as f64) as usize % all.len()],
        false => bits,
    });
    Tensor::from_bits(dtype, tensor.shape().to_vec(), elements).expect("the size is the same")
}
