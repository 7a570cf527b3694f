//! Dot products, in each arithmetic.

use std::fmt;
use std::str::FromStr;

use super::element::{from_f64, to_f32};
use super::{BinaryOp, BlockSum, TensorCore, to_f64, to_i64, widen, wrap};
use crate::DType;

/// How a product adds up its terms. Integers are exact in all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    /// A chain of fused multiply-adds.
    #[default]
    Fused,
    /// Each product is first rounded to the operands' type.
    Unfused,
    /// In blocks, where it takes the types. Other products are fused, as a GPU's lanes make them.
    TensorCore(TensorCore),
}

impl Arithmetic {
    /// `None` if products of these types are added one by one.
    #[inline]
    pub fn rule(self, operands: DType, sums: DType) -> Option<BlockSum> {
        if let Self::TensorCore(core) = self { core.rule(operands, sums) } else { None }
    }

    /// The plainest that gives the same bits for these types.
    #[inline]
    pub fn on(self, operands: DType, sums: DType) -> Self {
        match self {
            Self::Unfused if sums.is_float() => self,
            _ if self.rule(operands, sums).is_some() => self,
            _ => Self::Fused,
        }
    }
}

impl From<TensorCore> for Arithmetic {
    fn from(core: TensorCore) -> Self {
        Self::TensorCore(core)
    }
}

impl fmt::Display for Arithmetic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fused => f.pad("fused"),
            Self::Unfused => f.pad("unfused"),
            Self::TensorCore(core) => core.fmt(f),
        }
    }
}

impl FromStr for Arithmetic {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "fused" => Ok(Self::Fused),
            "unfused" => Ok(Self::Unfused),
            _ => {
                name.parse().map(Self::TensorCore).map_err(|why| why + "; or else fused or unfused")
            }
        }
    }
}

/// The sums of a `gemm` or a `conv`. `acc` [represents](DType::represents) `a` and `b`.
/// Unless they are fused, those are one float type or any two integer types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dot {
    pub a: DType,
    pub b: DType,
    pub acc: DType,
    pub arithmetic: Arithmetic,
}

impl Dot {
    #[inline]
    pub fn rule(self) -> Option<BlockSum> {
        self.arithmetic.rule(self.a, self.acc)
    }

    /// `start` plus the product of each pair, in order. Blocks count from the first pair.
    pub fn sum(self, start: u64, pairs: &[[u64; 2]]) -> u64 {
        match self.rule() {
            Some(rule) => pairs
                .chunks(rule.terms)
                .fold(start, |sum, block| rule.add(sum, block.iter().copied())),
            None => pairs.iter().fold(start, |sum, &[a, b]| self.step(sum, a, b)),
        }
    }

    /// `sum + a * b` in the accumulator's type, where terms are added one by one. Integers wrap.
    #[inline]
    pub fn step(self, sum: u64, a: u64, b: u64) -> u64 {
        let acc = self.acc;
        if !acc.is_float() {
            let product = to_i64(a, self.a).wrapping_mul(to_i64(b, self.b));
            return wrap(to_i64(sum, acc).wrapping_add(product), acc);
        } else if self.arithmetic == Arithmetic::Unfused {
            let product = BinaryOp::Mul.apply(self.a, a, b);
            return BinaryOp::Add.apply(acc, sum, widen(product, self.a, acc));
        }
        let exact = match acc {
            DType::F64 => to_f64(a, self.a).mul_add(to_f64(b, self.b), f64::from_bits(sum)),
            DType::F32 => {
                let [a, b] =
                    [(a, self.a), (b, self.b)].map(|(bits, dtype)| to_f64(bits, dtype) as f32);
                a.mul_add(b, to_f32(sum, acc)).into()
            }
            // The product of two narrow floats is exact in f64.
            _ => add_to_odd(to_f64(sum, acc), to_f64(a, self.a) * to_f64(b, self.b)),
        };
        from_f64(exact, acc)
    }
}

/// `a * b + c` rounded to odd, so that a float narrower than f32 can be rounded from it.
#[inline(always)]
pub fn fma_to_odd(a: f32, b: f32, c: f32) -> f32 {
    to_odd(add_to_odd(c.into(), f64::from(a) * f64::from(b)))
}

/// Rounds to odd, so that a float narrower than f32 can be rounded from the result.
#[inline(always)]
pub fn to_odd(wide: f64) -> f32 {
    let nearest = wide as f32;
    let lost = wide - f64::from(nearest);
    match (!wide.is_finite() || lost == 0.0 || nearest.to_bits() & 1 == 1, lost > 0.0) {
        (true, _) => nearest,
        (false, true) => nearest.next_up(),
        (false, false) => nearest.next_down(),
    }
}

/// `a + b`, rounded to odd: rounding that again, to a narrower type, is as good as rounding once.
#[inline(always)]
fn add_to_odd(a: f64, b: f64) -> f64 {
    let sum = a + b;
    // Knuth's two-sum gives exactly what the addition lost.
    let b_part = sum - a;
    let lost = (a - (sum - b_part)) + (b - b_part);
    match (!sum.is_finite() || lost == 0.0 || sum.to_bits() & 1 == 1, lost > 0.0) {
        (true, _) => sum,
        (false, true) => sum.next_up(),
        (false, false) => sum.next_down(),
    }
}
