//! The element-wise functions on one element.
//!
//! Floats narrower than `f32` compute in `f32` and round to nearest even, and integers compute in
//! `i64` and wrap. The functions on host numbers are always inlined: the simulator's kernels call
//! them with a constant operation, and are left with straight code that vectorises.

use super::element::{from_f64, to_f32};
use super::{
    ArgOp, BinaryOp, CompareOp, ReduceOp, UnaryOp, convert, elementary, to_f64, to_i64, wrap,
};
use crate::{DType, Round};

/// The host floats in which arithmetic is done. A NaN result may be any NaN.
pub trait Real: Copy {
    fn unary(op: UnaryOp, x: Self) -> Self;
    fn binary(op: BinaryOp, a: Self, b: Self) -> Self;
}

macro_rules! real {
    ($float:ident, $exp:path, $log:path, $tanh:path, $erf:path) => {
        impl Real for $float {
            #[inline(always)]
            fn unary(op: UnaryOp, x: Self) -> Self {
                match op {
                    UnaryOp::Neg => -x,
                    UnaryOp::Abs => x.abs(),
                    UnaryOp::Floor => x.floor(),
                    UnaryOp::Ceil => x.ceil(),
                    UnaryOp::Round => x.round_ties_even(),
                    UnaryOp::Sqrt => x.sqrt(),
                    UnaryOp::Exp => $exp(x),
                    UnaryOp::Log => $log(x),
                    UnaryOp::Tanh => $tanh(x),
                    UnaryOp::Erf => $erf(x),
                    UnaryOp::Sin => libm::Libm::<Self>::sin(x),
                    UnaryOp::Cos => libm::Libm::<Self>::cos(x),
                    UnaryOp::Atan => libm::Libm::<Self>::atan(x),
                    UnaryOp::Not => unreachable!("floats do not take `{op}`"),
                }
            }

            #[inline(always)]
            fn binary(op: BinaryOp, a: Self, b: Self) -> Self {
                // These two differ only for a NaN or for zeros of both signs.
                let both = |wins: fn(Self, Self) -> bool| {
                    [if wins(a, b) { a } else { b }, if wins(b, a) { b } else { a }]
                };
                let least = |[x, y]: [Self; 2]| Self::from_bits(x.to_bits() | y.to_bits());
                match op {
                    BinaryOp::Add => a + b,
                    BinaryOp::Sub => a - b,
                    BinaryOp::Mul => a * b,
                    BinaryOp::Div => a / b,
                    BinaryOp::Rem => libm::Libm::<Self>::fmod(a, b),
                    BinaryOp::Pow => libm::Libm::<Self>::pow(a, b),
                    // Merging their bits keeps any NaN a NaN, and prefers -0 to +0.
                    BinaryOp::Min => least(both(|x, y| x < y)),
                    BinaryOp::Max => {
                        let [x, y] = both(|x, y| x > y);
                        -least([-x, -y])
                    }
                    _ => unreachable!("floats do not take `{op}`"),
                }
            }
        }
    };
}

real!(f32, elementary::exp, elementary::log, elementary::tanh, elementary::erf);
real!(f64, libm::exp, libm::log, libm::tanh, libm::erf);

impl UnaryOp {
    /// The operation must [accept](Self::accepts) `dtype`.
    pub fn apply(self, dtype: DType, x: u64) -> u64 {
        match dtype {
            DType::F64 => from_f64(f64::unary(self, f64::from_bits(x)), dtype),
            _ if dtype.is_float() => from_f64(f32::unary(self, to_f32(x, dtype)).into(), dtype),
            DType::Bool => u64::from(x == 0),
            _ => wrap(self.on_integer(to_i64(x, dtype)), dtype),
        }
    }

    /// The result before it wraps to the operand's type.
    #[inline(always)]
    pub fn on_integer(self, x: i64) -> i64 {
        match self {
            Self::Neg => x.wrapping_neg(),
            Self::Abs => x.wrapping_abs(),
            Self::Not => !x,
            _ => unreachable!("integers do not take `{self}`"),
        }
    }
}

impl BinaryOp {
    /// The operation must [accept](Self::accepts) `dtype`.
    #[inline]
    pub fn apply(self, dtype: DType, a: u64, b: u64) -> u64 {
        match dtype {
            DType::F64 => from_f64(f64::binary(self, f64::from_bits(a), f64::from_bits(b)), dtype),
            _ if dtype.is_float() => {
                from_f64(f32::binary(self, to_f32(a, dtype), to_f32(b, dtype)).into(), dtype)
            }
            _ => wrap(self.on_integers(to_i64(a, dtype), to_i64(b, dtype)), dtype),
        }
    }

    /// The result before it wraps to the operands' type.
    #[inline(always)]
    pub fn on_integers(self, a: i64, b: i64) -> i64 {
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::Div | Self::Rem if b == 0 => 0,
            Self::Div => a.wrapping_div(b),
            Self::Rem => a.wrapping_rem(b),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Pow => power(a, b),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            // A negative count, like one past the width, shifts everything out.
            Self::Shl if (0..64).contains(&b) => a << b,
            Self::Shl => 0,
            Self::Shr => a >> (b as u64).min(63),
        }
    }
}

/// A negative exponent truncates toward zero, as division does.
fn power(base: i64, exponent: i64) -> i64 {
    if exponent < 0 && base.unsigned_abs() != 1 {
        return 0;
    }
    let exponent = exponent.unsigned_abs();
    (0..u64::BITS - exponent.leading_zeros()).rev().fold(1, |power: i64, bit| {
        power.wrapping_mul(power).wrapping_mul(if exponent >> bit & 1 == 1 { base } else { 1 })
    })
}

impl CompareOp {
    #[inline]
    pub fn apply(self, dtype: DType, a: u64, b: u64) -> bool {
        if dtype.is_float() {
            self.holds(to_f64(a, dtype), to_f64(b, dtype))
        } else {
            self.holds(to_i64(a, dtype), to_i64(b, dtype))
        }
    }

    #[inline(always)]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Self::Eq => a == b,
            Self::Ne => a != b,
            Self::Lt => a < b,
            Self::Le => a <= b,
            Self::Gt => a > b,
            Self::Ge => a >= b,
        }
    }
}

impl ArgOp {
    /// Whether a later element takes the place of the best so far.
    pub fn prefers(self, dtype: DType, later: u64, best: u64) -> bool {
        if dtype.is_float() {
            self.beats(to_f64(later, dtype), to_f64(best, dtype))
        } else {
            self.beats(to_i64(later, dtype), to_i64(best, dtype))
        }
    }

    #[inline(always)]
    pub fn beats<T: PartialOrd + Copy>(self, later: T, best: T) -> bool {
        let is_nan = |x: T| x.partial_cmp(&x).is_none();
        let is_better = match self {
            Self::Max => later > best,
            Self::Min => later < best,
        };
        is_better | (is_nan(later) & !is_nan(best))
    }
}

impl ReduceOp {
    /// Where the reduction starts: +0, 1, or the type's least or greatest value.
    pub fn identity(self, dtype: DType) -> u64 {
        let start = match self {
            Self::Sum => 0.0,
            Self::Prod => 1.0,
            Self::Max if dtype == DType::Bool => 0.0,
            Self::Max => f64::NEG_INFINITY,
            Self::Min => f64::INFINITY,
        };
        convert(start.to_bits(), DType::F64, dtype, Round::Even, dtype == DType::E4M3)
    }
}
