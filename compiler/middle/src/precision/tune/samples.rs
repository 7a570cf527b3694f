//! The inputs that a plan is tuned on, and the others that it is checked on.

use std::f64::consts::PI;

use tensim_diag::Diagnostic;
use tensim_isa::num::{convert, to_f64};
use tensim_isa::program::Symbol;
use tensim_isa::{DType, Round, Tensor};

use super::Sample;

/// How many samples are drawn to tune on, where none is given.
const DRAWN: u64 = 2;
/// How many are made up to check on, where fewer than two are given.
const MADE_UP: u64 = 3;
/// The most that perturbing changes a float, as a share of it.
const JITTER: f64 = 0.25;

/// Where random floats are drawn from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Distribution {
    /// Uniform from -1 to 1
    Signed,
    /// Uniform from 0 to 1
    Unit,
    /// Normal, with mean 0 and variance 1
    Normal,
}

/// Makes an input's values from a seed. Its floats are uniform from −1 to 1.
type Random = fn(u64, &Symbol) -> Result<Tensor, Diagnostic>;

pub struct Samples {
    /// Each input with the values that were given: one for each sample, one for all, or none.
    inputs: Vec<(Symbol, Vec<Tensor>)>,
    /// How many samples were given. The first half, rounded up, is tuned on.
    count: u64,
    seed: u64,
    distribution: Distribution,
    random: Random,
}

impl Samples {
    pub fn new(
        inputs: Vec<(Symbol, Vec<Tensor>)>,
        seed: u64,
        distribution: Distribution,
        random: Random,
    ) -> Result<Self, Diagnostic> {
        let count = inputs.iter().map(|(_, given)| given.len()).max().unwrap_or(0);
        let uneven = inputs.iter().filter(|(_, given)| ![0, 1, count].contains(&given.len()));
        if let Some((name, len)) = uneven.map(|(input, given)| (&input.name, given.len())).min() {
            let error =
                Diagnostic::error(format!("there are {count} samples, but {len} of `{name}`"));
            return Err(error.help("give each input once, or once for each sample"));
        }
        // An input that is not given is drawn anew for each sample.
        let same =
            |a, b| inputs.iter().all(|(_, all)| !all.is_empty() && nth(all, a) == nth(all, b));
        let half = count.div_ceil(2);
        let mut pairs = (half..count).flat_map(|held| (0..half).map(move |tuned| (held, tuned)));
        if let Some((held, tuned)) = pairs.find(|&(held, tuned)| same(held, tuned)) {
            let message = format!("sample {} is the same as sample {}", held + 1, tuned + 1);
            let help =
                "a plan is checked on samples that it was not tuned on: are the names right?";
            return Err(Diagnostic::error(message).help(help));
        }
        Ok(Self { inputs, count: count as u64, seed, distribution, random })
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

    pub fn get(&self, sample: Sample) -> Result<Vec<(String, Tensor)>, Diagnostic> {
        let [tuning, held_out] = self.counts();
        let (seed, place, is_perturbed) = match sample {
            Sample::Tuning(index) => {
                (self.seed.wrapping_add(index), index % tuning, index >= tuning)
            }
            Sample::HeldOut(index) => {
                (!self.seed.wrapping_add(index), tuning + index % held_out, self.count == 1)
            }
        };
        let value = |(input, given): &(Symbol, Vec<Tensor>)| {
            let tensor = match nth(given, place as usize) {
                Some(given) if is_perturbed => perturb(given, &self.draws(seed, input)?),
                Some(given) => given.clone(),
                None => self.draw(seed, input)?,
            };
            Ok((input.name.clone(), tensor))
        };
        self.inputs.iter().map(value).collect()
    }

    fn draw(&self, seed: u64, input: &Symbol) -> Result<Tensor, Diagnostic> {
        let values: Vec<_> = match self.distribution {
            Distribution::Unit if input.dtype.is_float() => {
                self.draws(seed, input)?.iter().map(|draw| (draw + 1.0) / 2.0).collect()
            }
            Distribution::Normal if input.dtype.is_float() => {
                // Box and Muller's transform, which takes a second series of draws.
                let (radii, angles) =
                    (self.draws(seed, input)?, self.draws(seed ^ (1 << 62), input)?);
                let radius = |draw: f64| (-2.0 * libm::log((1.0 - draw) / 2.0)).sqrt();
                radii.into_iter().zip(angles).map(|(r, a)| radius(r) * libm::cos(PI * a)).collect()
            }
            _ => return (self.random)(seed, input),
        };
        let elements = values.into_iter().map(|value| nearest(value, input.dtype));
        Ok(Tensor::from_bits(input.dtype, input.shape.clone(), elements).expect("each was drawn"))
    }

    /// A number from −1 to 1 for each element of an input.
    fn draws(&self, seed: u64, input: &Symbol) -> Result<Vec<f64>, Diagnostic> {
        let doubles = (self.random)(seed, &Symbol { dtype: DType::F64, ..input.clone() })?;
        Ok(doubles.bits().map(f64::from_bits).collect())
    }
}

/// What was given of an input for one sample.
fn nth(given: &[Tensor], sample: usize) -> Option<&Tensor> {
    given.get(sample.checked_rem(given.len())?)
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
