//! Seeded random programs in the array language, with inputs, for differential tests.
//!
//! Every program is valid, and small enough to run in milliseconds. Steps mostly feed on the
//! result before them, so that there are chains to fuse. Values are kept moderate, because a NaN
//! hides a wrong answer; one program in four has a few infinities and NaNs among its inputs.

mod attention;
mod indexing;
mod lengths;
mod narrow;
mod operands;
mod steps;

use std::collections::BTreeMap;

use fastrand::Rng;
use tensim_isa::{DType, Number, Tensor};

pub use self::lengths::program_with_state;

pub struct Case {
    pub source: String,
    pub inputs: BTreeMap<String, Tensor>,
}

pub fn program(seed: u64) -> Case {
    let mut generator = Generator::new(seed);
    for _ in 0..generator.rng.usize(1..=6) {
        generator.step();
    }
    generator.finish()
}

/// One that has a `matmul`, a `conv` or an `attention`.
pub fn program_with_products(seed: u64) -> Case {
    let has_products =
        |case: &Case| ["matmul(", "conv(", "attention("].iter().any(|it| case.source.contains(it));
    let mut rng = Rng::with_seed(seed);
    std::iter::repeat_with(|| program(rng.u64(..))).find(has_products).expect("it is endless")
}

#[derive(Clone)]
struct Array {
    name: String,
    dtype: DType,
    shape: Vec<u64>,
    /// Whether its values reach an output, or at least another statement.
    is_used: bool,
}

struct Generator {
    rng: Rng,
    has_specials: bool,
    /// The longest that a fresh dimension may be.
    longest: u64,
    declarations: String,
    body: String,
    inputs: BTreeMap<String, Tensor>,
    arrays: Vec<Array>,
}

impl Generator {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            has_specials: rng.u8(..4) == 0,
            longest: if rng.u8(..4) == 0 { 70 } else { 13 },
            rng,
            declarations: format!("# Random program {seed}\n"),
            body: String::new(),
            inputs: BTreeMap::new(),
            arrays: vec![],
        }
    }

    fn finish(mut self) -> Case {
        // A variable that only updates itself counts as used, and may be all that there is.
        if !self.declarations.contains("\noutput ") && self.arrays.iter().all(|it| it.is_used) {
            let variables = self.arrays.iter_mut().filter(|array| array.name.starts_with('v'));
            variables.for_each(|array| array.is_used = false);
        }
        for Array { name, dtype, shape, is_used } in self.arrays.clone() {
            if !is_used {
                self.declarations += &format!("output out_{name}: {dtype}{shape:?}\n");
                self.line(format!("out_{name} = {name}"));
            }
        }
        Case { source: self.declarations + &self.body, inputs: self.inputs }
    }

    fn line(&mut self, line: String) {
        self.body += &line;
        self.body.push('\n');
    }

    fn one_in(&mut self, n: u8) -> bool {
        self.rng.u8(..n) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    /// One of `choices` one time in `n`, and otherwise nothing.
    fn sometimes(&mut self, n: u8, choices: &[&'static str]) -> &'static str {
        if self.one_in(n) { self.pick(choices) } else { "" }
    }

    fn float(&mut self) -> DType {
        use DType::{BF16, E4M3, E5M2, F16, F32, F64};
        self.pick(&[F32, F32, F32, F32, F32, F32, F16, F16, BF16, BF16, F64, E4M3, E5M2])
    }

    fn integer(&mut self) -> DType {
        self.pick(&[DType::I8, DType::I8, DType::U8, DType::I16, DType::I32, DType::I64])
    }

    fn dtype(&mut self) -> DType {
        if self.one_in(5) { self.integer() } else { self.float() }
    }

    fn len(&mut self) -> u64 {
        self.rng.u64(1..=self.longest)
    }

    /// Only the last two dimensions may be long.
    fn shape(&mut self, rank: usize) -> Vec<u64> {
        (0..rank)
            .map(|axis| if axis + 2 < rank { self.rng.u64(1..=4) } else { self.len() })
            .collect()
    }

    fn add(&mut self, prefix: char, dtype: DType, shape: &[u64], is_used: bool) -> Array {
        let name = format!("{prefix}{}", self.arrays.len());
        self.arrays.push(Array { name, dtype, shape: shape.to_vec(), is_used });
        self.arrays[self.arrays.len() - 1].clone()
    }

    /// Declares an output or a `var`.
    fn variable(&mut self, dtype: DType, shape: &[u64]) -> Array {
        let is_output = self.one_in(2);
        let array = self.add('v', dtype, shape, is_output);
        let class = if is_output { "output" } else { "var" };
        self.declarations += &format!("{class} {}: {dtype}{shape:?}\n", array.name);
        array
    }

    /// Gives the value of `expr` a name.
    fn define(&mut self, dtype: DType, shape: &[u64], expr: String) -> Array {
        let is_let = !self.one_in(4);
        let array =
            if is_let { self.add('t', dtype, shape, false) } else { self.variable(dtype, shape) };
        self.line(format!("{}{} = {expr}", if is_let { "let " } else { "" }, array.name));
        array
    }

    fn input(&mut self, dtype: DType, shape: &[u64]) -> Array {
        let elements = shape.iter().product::<u64>() as usize;
        let mut numbers: Vec<Number> = (0..elements).map(|_| self.element(dtype)).collect();
        if self.has_specials && dtype.is_float() && self.one_in(2) {
            let special = self.pick(&[f64::INFINITY, f64::NEG_INFINITY, f64::NAN]);
            numbers[self.rng.usize(..elements)] = Number::Float(special);
        }
        self.input_of(dtype, shape, numbers)
    }

    fn input_of(&mut self, dtype: DType, shape: &[u64], numbers: Vec<Number>) -> Array {
        let array = self.add('x', dtype, shape, true);
        let bits = numbers.into_iter().map(|number| number.to_bits(dtype).expect("it is in range"));
        let tensor = Tensor::from_bits(dtype, shape.to_vec(), bits).expect("it is full");
        self.declarations += &format!("input {}: {dtype}{shape:?}\n", array.name);
        self.inputs.insert(array.name.clone(), tensor);
        array
    }

    fn element(&mut self, dtype: DType) -> Number {
        match dtype.range() {
            Some(range) if self.one_in(40) => Number::Int(self.rng.i64(range)),
            Some(range) => Number::Int(self.rng.i64(-9..=9).clamp(*range.start(), *range.end())),
            None if self.one_in(20) => Number::Float(self.pick(&[0.0, -0.0])),
            None => Number::Float(self.rng.f64() * 3.0 - 1.5),
        }
    }
}

#[cfg(test)]
mod tests {
    use tensim_compiler::{array, front};
    use tensim_diag::Sources;
    use tensim_isa::num;

    #[test]
    fn programs_are_valid_and_mostly_finite_and_their_ir_reads_back() {
        let (mut finite, mut programs) = (0.0, 0.0);
        for seed in 0..500 {
            let super::Case { source, inputs } = super::program(seed);
            let mut sources = Sources::default();
            let file = sources.add("random.arr", &source);
            let program = front::arr::parse(&mut sources, file, &[])
                .unwrap_or_else(|errors| panic!("{source}\n{errors:?}"));
            assert_eq!(array::verify(&program), Ok(()), "{source}");
            let outputs = array::interpret(&program, &inputs).expect(&source);
            let values = outputs.values().flat_map(|output| {
                output.bits().map(|bits| num::to_f64(bits, output.dtype()).is_finite())
            });
            let values: Vec<bool> = values.collect();
            finite += values.iter().filter(|finite| **finite).count() as f64 / values.len() as f64;
            programs += 1.0;
        }
        assert!((0.9..1.0).contains(&(finite / programs)), "{finite} of {programs}");
    }
}
