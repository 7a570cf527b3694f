//! How a scaled precision finds its scales and its elements.
//!
//! Each rule stands twice, side by side: as arithmetic for constants, and as expressions for the
//! machine. A test holds the two to the same bits.

use tensim_isa::num::{self, Format, Scaled, to_f64};
use tensim_isa::{BinaryOp, DType, Round};

use super::Precision;
use super::editor::converted;
use super::form::float;
use crate::array::{Expr, Func};

/// How a scale follows from the peak: the largest magnitude among the elements that share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scaling {
    /// The peak over the elements' largest value. It is rounded toward zero to the scales' type, so
    /// that no value overflows that type.
    Ratio,
    /// OCP MX: the peak's power of two, over that of the elements' largest value.
    Power,
    /// NVFP4: the ratio in `e4m3`, as a multiple of a scale for the whole tensor.
    TwoLevel,
}

/// A scaled precision, for operands of one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scheme {
    pub precision: Precision,
    pub scaling: Scaling,
    /// Without it, all the terms of a sum share one scale.
    pub block: Option<u64>,
    pub elements: DType,
    pub scales: DType,
    /// The type of all its arithmetic: `f32` or `f64`.
    pub wide: DType,
}

/// The least and the greatest scale of an NVFP4 block: the normal numbers of `e4m3`.
const BLOCK_SCALES: [f64; 2] = [1.0 / 64.0, 448.0];

impl Scheme {
    /// `ratios` is the type for scales that the format leaves open.
    pub fn new(precision: Precision, operands: DType, ratios: DType) -> Option<Self> {
        let (scaling, block) = precision.scaling()?;
        let scales = match scaling {
            Scaling::Ratio => ratios,
            Scaling::Power => DType::E8M0,
            Scaling::TwoLevel => DType::E4M3,
        };
        let (elements, wide) = (precision.dtype(), operands.accumulator());
        Some(Self { precision, scaling, block, elements, scales, wide })
    }

    pub fn scaled(self) -> Scaled {
        Scaled { elements: self.elements, scales: self.scales }
    }

    /// The largest value of an element, before any scale.
    fn largest(self) -> f64 {
        match Format::of(self.elements) {
            Some(format) => to_f64(format.largest(), self.elements),
            None => ((1 << (self.elements.bits() - 1)) - 1) as f64,
        }
    }

    /// 2^-emax. That of MXINT8 is 1, since its elements stay below 2.
    fn power(self) -> f64 {
        Format::of(self.elements)
            .map_or(1.0, |format| 1.0 / (1 << format.greatest_exponent()) as f64)
    }

    /// What a ratio is raised to, so that a block of zeros is not divided by zero.
    fn least_ratio(self) -> f64 {
        to_f64(1, self.scales)
    }

    /// Rounds the result of one operation as `wide` would.
    #[inline(always)]
    fn round(self, value: f64) -> f64 {
        if self.wide == DType::F64 { value } else { (value as f32).into() }
    }

    fn literal(self, value: f64) -> Expr {
        Expr::Literal(self.wide, float(value, self.wide))
    }

    /// The scale of a whole tensor with this peak, under [`Scaling::TwoLevel`].
    pub fn tensor_scale(self, peak: f64) -> f64 {
        at_least(self.round(peak / (self.largest() * BLOCK_SCALES[1])), f32::MIN_POSITIVE.into())
    }

    pub fn tensor_scale_of(self, peak: Expr) -> Expr {
        let ratio = binary(BinaryOp::Div, peak, self.literal(self.largest() * BLOCK_SCALES[1]));
        binary(BinaryOp::Max, ratio, self.literal(f32::MIN_POSITIVE.into()))
    }

    /// The bits of a block's scale. `outer` is the tensor's, where it has one.
    pub fn scale(self, peak: f64, outer: f64) -> u64 {
        let ratio = self.round(peak / self.largest());
        let (value, round, saturate) = match self.scaling {
            Scaling::Ratio => (at_least(ratio, self.least_ratio()), Round::Zero, false),
            Scaling::Power => (peak * self.power(), Round::Zero, true),
            Scaling::TwoLevel => {
                (at_least(self.round(ratio / outer), BLOCK_SCALES[0]), Round::Even, true)
            }
        };
        num::convert(value.to_bits(), DType::F64, self.scales, round, saturate)
    }

    pub fn scale_of(self, peak: Expr, outer: Expr) -> Expr {
        let convert = |round, saturate, operands| {
            Expr::Apply(Func::Convert { to: self.scales, round, saturate }, operands)
        };
        let ratio = binary(BinaryOp::Div, peak.clone(), self.literal(self.largest()));
        match self.scaling {
            Scaling::Ratio => {
                let ratio = binary(BinaryOp::Max, ratio, self.literal(self.least_ratio()));
                if self.scales == self.wide {
                    ratio
                } else {
                    convert(Round::Zero, false, vec![ratio])
                }
            }
            // In f64, where the product cannot be rounded up to the next power.
            Scaling::Power => {
                let affine = [self.power(), 0.0].map(|it| Expr::Literal(DType::F64, it.to_bits()));
                convert(Round::Zero, true, [peak].into_iter().chain(affine).collect())
            }
            Scaling::TwoLevel => {
                let ratio = binary(BinaryOp::Div, ratio, outer);
                convert(
                    Round::Even,
                    true,
                    vec![binary(BinaryOp::Max, ratio, self.literal(BLOCK_SCALES[0]))],
                )
            }
        }
    }

    /// What the numbers of a block are divided by.
    pub fn divisor(self, scale: u64, outer: f64) -> f64 {
        let factor = if self.scaling == Scaling::TwoLevel { outer } else { self.scaled().unit() };
        self.round(to_f64(scale, self.scales) * factor)
    }

    pub fn divisor_of(self, scale: Expr, outer: Expr) -> Expr {
        let scale = converted(scale, self.scales, self.wide);
        match self.scaled().unit() {
            _ if self.scaling == Scaling::TwoLevel => binary(BinaryOp::Mul, scale, outer),
            1.0 => scale,
            unit => binary(BinaryOp::Mul, scale, self.literal(unit)),
        }
    }

    /// The elements of a block, a byte each: the nearest to each quotient, saturated.
    #[inline(always)]
    pub fn elements(self, numbers: &[f64], divisor: f64, elements: &mut [u8]) {
        let (largest, pairs) = (self.largest() as f32, elements.iter_mut().zip(numbers));
        match (Format::of(self.elements), self.wide) {
            (Some(format), DType::F32) => pairs.for_each(|(element, &number)| {
                *element =
                    format.narrow((number as f32 / divisor as f32).clamp(-largest, largest)) as u8;
            }),
            (None, DType::F32) => pairs.for_each(|(element, &number)| {
                let steps = (number as f32 / divisor as f32)
                    .round_ties_even()
                    .clamp(-largest - 1.0, largest);
                *element = steps as i32 as u8 & (u8::MAX >> (8 - self.elements.bits()));
            }),
            _ => pairs.for_each(|(element, number)| {
                *element = num::quantize(
                    number.to_bits(),
                    self.wide,
                    self.elements,
                    divisor.to_bits(),
                    self.zero(),
                ) as u8;
            }),
        }
    }

    pub fn element_of(self, number: Expr, divisor: Expr) -> Expr {
        Expr::Apply(
            Func::Quantize,
            vec![number, divisor, Expr::Literal(self.elements, self.zero())],
        )
    }

    /// The zero point that changes nothing. For floats that is -0.
    fn zero(self) -> u64 {
        Format::of(self.elements).map_or(0, Format::sign)
    }
}

/// The largest magnitude, or a NaN if there is one.
#[inline(always)]
pub fn peak(numbers: &[f64]) -> f64 {
    // The bits of magnitudes are in their order, with NaNs last.
    f64::from_bits(numbers.iter().fold(0, |most, number| most.max(number.abs().to_bits())))
}

/// As `maxv`, which keeps a NaN.
fn at_least(value: f64, least: f64) -> f64 {
    if value < least { least } else { value }
}

pub fn binary(op: BinaryOp, a: Expr, b: Expr) -> Expr {
    Expr::Apply(Func::Binary(op), vec![a, b])
}
