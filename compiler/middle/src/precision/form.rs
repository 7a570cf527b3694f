//! The precisions, and how each stands for a number by one or more terms of a low type.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use tensim_isa::num::{Format, convert, widen};
use tensim_isa::{BinaryOp, DType, Number, Round};

/// What the operands of a `matmul` or a `conv` are rounded to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Precision {
    F32,
    F16,
    BF16,
    E4M3,
    E5M2,
    /// Two `bf16` terms, and three products.
    BF16x2,
    /// Three `bf16` terms, and six products.
    BF16x3,
    /// Two `f16` terms, of which the second is scaled by 2¹¹, and three products.
    F16x2,
}

impl Precision {
    pub const ALL: &[Self] = &[
        Self::F32,
        Self::F16,
        Self::BF16,
        Self::E4M3,
        Self::E5M2,
        Self::BF16x2,
        Self::BF16x3,
        Self::F16x2,
    ];

    /// As `--precision` spells it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::BF16x2 => "bf16x2",
            Self::BF16x3 => "bf16x3",
            Self::F16x2 => "f16x2",
            _ => self.dtype().name(),
        }
    }

    /// The type of its terms.
    pub const fn dtype(self) -> DType {
        match self {
            Self::F32 => DType::F32,
            Self::F16 | Self::F16x2 => DType::F16,
            Self::BF16 | Self::BF16x2 | Self::BF16x3 => DType::BF16,
            Self::E4M3 => DType::E4M3,
            Self::E5M2 => DType::E5M2,
        }
    }

    /// How many terms stand for one number.
    pub const fn terms(self) -> usize {
        match self {
            Self::BF16x2 | Self::F16x2 => 2,
            Self::BF16x3 => 3,
            _ => 1,
        }
    }

    /// Whether an infinite operand stays one. A split form subtracts it from itself.
    pub(super) fn keeps_infinity(self) -> bool {
        self.terms() == 1 && Format::of(self.dtype()).is_some_and(|format| format.has_infinity())
    }

    /// Whether it changes a product of such operands. Nothing is ever widened.
    pub fn lowers(self, operands: DType) -> bool {
        operands.is_float() && !self.dtype().holds(operands)
    }

    /// What each remainder is multiplied by. Unscaled, those of `f16` would mostly be subnormal
    /// (Ootomo and Yokota, 2022).
    pub(super) fn scale(self) -> Option<f64> {
        (self == Self::F16x2).then_some(2048.0)
    }

    /// The pairs of terms that refine the product of the leading ones, the smallest first. Those
    /// left out are no larger than what the terms themselves lose.
    pub(super) fn refinements(self) -> impl Iterator<Item = [usize; 2]> {
        (1..self.terms()).rev().flat_map(|order| (0..=order).map(move |b| [order - b, b]))
    }

    /// The terms of one element: each is the nearest to what those before it have left.
    pub(super) fn split(self, bits: u64, from: DType) -> impl Iterator<Item = u64> {
        let (low, wide) = (self.dtype(), from.accumulator());
        let mut rest = widen(bits, from, wide);
        (0..self.terms()).map(move |_| {
            let term = convert(rest, wide, low, Round::Even, false);
            rest = BinaryOp::Sub.apply(wide, rest, widen(term, low, wide));
            if let Some(scale) = self.scale() {
                rest = BinaryOp::Mul.apply(wide, rest, float(scale, wide));
            }
            term
        })
    }
}

/// The bits of the float of `dtype` that is nearest to `value`.
pub(super) fn float(value: f64, dtype: DType) -> u64 {
    Number::Float(value).to_bits(dtype).expect("the type is a float")
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Precision {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|precision| precision.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|precision| precision.name()).collect();
            format!("the precisions are {}", names.join(", "))
        })
    }
}
