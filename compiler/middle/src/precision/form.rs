//! The precisions, and how each stands for a number by one or more terms of a low type.

use std::str::FromStr;

use tensim_isa::num::{Format, convert, widen};
use tensim_isa::{BinaryOp, DType, Number, Round};

use super::scheme::Scaling;

tensim_isa::keywords! {
    /// What the operands of a `matmul` or a `conv` are rounded to.
    #[non_exhaustive]
    pub enum Precision {
        F32 = "f32",
        F16 = "f16",
        BF16 = "bf16",
        E4M3 = "e4m3",
        E5M2 = "e5m2",
        /// Two `bf16` terms, and three products.
        BF16x2 = "bf16x2",
        /// Three `bf16` terms, and six products.
        BF16x3 = "bf16x3",
        /// Two `f16` terms, of which the second is scaled by 2¹¹, and three products.
        F16x2 = "f16x2",
        /// Symmetric `i8`, with a scale for each row of the left factor and column of the right.
        I8 = "i8",
        /// `e4m3`, scaled likewise.
        FP8 = "fp8",
        /// Symmetric `i4`, with a scale for each block of 32.
        I4 = "i4",
        /// `e4m3`, with a power of two for each block of 32.
        MXFP8 = "mxfp8",
        /// `e3m2`, scaled likewise.
        MXFP6 = "mxfp6",
        /// `e2m1`, scaled likewise.
        MXFP4 = "mxfp4",
        /// `i8`, scaled likewise.
        MXINT8 = "mxint8",
        /// `e2m1`, with an `e4m3` scale for each block of 16, and another scale for the tensor.
        NVFP4 = "nvfp4",
        /// The range of `f32` and the fraction of `f16`, in four bytes.
        TF32 = "tf32",
    }
    ALL as slice
}

impl Precision {
    /// The type of its terms, or of the elements that it scales.
    pub const fn dtype(self) -> DType {
        match self {
            Self::F32 => DType::F32,
            Self::F16 | Self::F16x2 => DType::F16,
            Self::BF16 | Self::BF16x2 | Self::BF16x3 => DType::BF16,
            Self::E4M3 | Self::FP8 | Self::MXFP8 => DType::E4M3,
            Self::TF32 => DType::TF32,
            Self::E5M2 => DType::E5M2,
            Self::I8 | Self::MXINT8 => DType::I8,
            Self::I4 => DType::I4,
            Self::MXFP6 => DType::E3M2,
            Self::MXFP4 | Self::NVFP4 => DType::E2M1,
        }
    }

    /// How it finds its scales, and for blocks of how many, if it has any.
    pub(super) const fn scaling(self) -> Option<(Scaling, Option<u64>)> {
        match self {
            Self::F32 | Self::TF32 | Self::F16 | Self::BF16 | Self::E4M3 | Self::E5M2 => None,
            Self::BF16x2 | Self::BF16x3 | Self::F16x2 => None,
            Self::I8 | Self::FP8 => Some((Scaling::Ratio, None)),
            Self::I4 => Some((Scaling::Ratio, Some(32))),
            Self::MXFP8 | Self::MXFP6 | Self::MXFP4 | Self::MXINT8 => {
                Some((Scaling::Power, Some(32)))
            }
            Self::NVFP4 => Some((Scaling::TwoLevel, Some(16))),
        }
    }

    /// Those in which weights may be kept: all but the split ones.
    pub fn unsplit() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|it| it.terms() == 1)
    }

    pub const fn is_scaled(self) -> bool {
        self.scaling().is_some()
    }

    #[doc(hidden)]
    pub fn has_blocks(self) -> bool {
        matches!(self.scaling(), Some((_, Some(_))))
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
        let is_wider = match self.is_scaled() {
            true => operands.bits() > self.dtype().bits(),
            false => !self.dtype().holds(operands),
        };
        operands.is_float() && operands.computes() && is_wider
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

impl FromStr for Precision {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::from_name(name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|precision| precision.name()).collect();
            format!("the precisions are {}", names.join(", "))
        })
    }
}
