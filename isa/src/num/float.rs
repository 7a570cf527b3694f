//! The binary floating-point formats, and the one place where a value is rounded.

use crate::dtype::Encoding;
use crate::{DType, Round};

/// The layout of a float type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub exponent_bits: u32,
    pub fraction_bits: u32,
    /// These lie below the fraction. They are written as zeros, and never read.
    pub spare_bits: u32,
    pub specials: Specials,
}

/// What the top exponent holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Specials {
    /// Infinity and NaNs.
    Ieee,
    /// Numbers, except that all ones is NaN.
    NanOnly,
    /// Only numbers. Whatever is too large saturates, and a NaN becomes -0.
    Numbers,
    /// As [`Self::NanOnly`], in a format that has only positive powers of two.
    Power,
}

/// The real number `±significand × 2^exponent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Exact {
    pub negative: bool,
    pub significand: u64,
    pub exponent: i32,
}

/// What the bits of an element stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Finite(Exact),
    Infinite { negative: bool },
    Nan,
}

/// Exact, for significands of up to 32 bits.
impl std::ops::Mul for Class {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        match (self, other) {
            (Self::Finite(a), Self::Finite(b)) => Self::Finite(Exact {
                negative: a.negative != b.negative,
                significand: a.significand * b.significand,
                exponent: a.exponent + b.exponent,
            }),
            (Self::Finite(_), _) => other * self,
            (Self::Nan, _) | (_, Self::Nan | Self::Finite(Exact { significand: 0, .. })) => {
                Self::Nan
            }
            (
                Self::Infinite { negative: a },
                Self::Infinite { negative: b } | Self::Finite(Exact { negative: b, .. }),
            ) => Self::Infinite { negative: a != b },
        }
    }
}

impl Exact {
    /// `value` must be below 2^64 in magnitude.
    pub fn integer(value: i128) -> Self {
        Self { negative: value < 0, significand: value.unsigned_abs() as u64, exponent: 0 }
    }

    /// The magnitude as a whole number of `2^unit`, or some number of at least 2^64.
    pub fn in_units(self, unit: i32, round: Round) -> u128 {
        let significand = u128::from(self.significand);
        if self.exponent >= unit {
            return significand << (self.exponent - unit).min(64);
        }
        // Dropping more than 65 bits loses the same: everything, and less than half a unit.
        let dropped = (unit - self.exponent).min(65);
        let (kept, lost) = (significand >> dropped, significand & ((1 << dropped) - 1));
        let (half, odd) = (1 << (dropped - 1), kept & 1 == 1);
        let grows = match round {
            Round::Even => lost > half || (lost == half && odd),
            Round::Odd => lost != 0 && !odd,
            _ => lost != 0 && round.is_outward(self.negative),
        };
        kept + u128::from(grows)
    }
}

impl Round {
    /// Whether every inexact number of this sign moves away from zero.
    fn is_outward(self, negative: bool) -> bool {
        self == Self::Away || self == if negative { Self::Down } else { Self::Up }
    }
}

impl Format {
    /// `None` for the integers and `bool`.
    #[inline(always)]
    pub const fn of(dtype: DType) -> Option<Self> {
        match dtype.encoding() {
            Encoding::Float(format) => Some(format),
            Encoding::Signed | Encoding::Unsigned | Encoding::Bool => None,
        }
    }

    #[inline]
    pub const fn has_infinity(self) -> bool {
        match self.specials {
            Specials::Ieee => true,
            Specials::NanOnly | Specials::Numbers | Specials::Power => false,
        }
    }

    #[inline]
    pub const fn has_nan(self) -> bool {
        !matches!(self.specials, Specials::Numbers)
    }

    /// Whether it has the infinities and the NaN of `other`, where that has any.
    pub(crate) fn has_specials_of(self, other: DType) -> bool {
        Self::of(other).is_none_or(|other| {
            self.has_infinity() >= other.has_infinity() && self.has_nan() >= other.has_nan()
        })
    }

    /// The sign bit, or the first bit past a format that has none.
    #[inline]
    pub const fn sign(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits + self.spare_bits)
    }

    /// The same, without spare bits.
    #[inline(always)]
    pub(super) const fn dense(self) -> Self {
        Self { spare_bits: 0, ..self }
    }

    /// An element's exponent and fraction, where they lie.
    #[inline]
    const fn unsigned(self, bits: u64) -> u64 {
        bits & (self.sign() - (1 << self.spare_bits))
    }

    #[inline]
    pub const fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    /// The bits of the largest finite value.
    #[inline]
    pub const fn largest(self) -> u64 {
        let special =
            if self.has_infinity() { 1 << self.fraction_bits } else { self.has_nan() as u64 };
        self.sign() - ((1 + special) << self.spare_bits)
    }

    /// The bits of the positive quiet NaN, or of -0 in a format that has none.
    #[inline]
    pub const fn nan(self) -> u64 {
        let quiet = if self.has_infinity() { 1 << (self.fraction_bits - 1) } else { 0 };
        self.largest() + ((1 + quiet) << self.spare_bits)
    }

    #[inline]
    pub const fn is_finite(self, bits: u64) -> bool {
        self.unsigned(bits) <= self.largest()
    }

    #[inline]
    pub const fn is_nan(self, bits: u64) -> bool {
        self.unsigned(bits) > self.largest() + ((self.has_infinity() as u64) << self.spare_bits)
    }

    /// The exponent of the smallest positive value.
    #[inline]
    pub const fn least_exponent(self) -> i32 {
        !self.is_power() as i32 - self.bias() - self.fraction_bits as i32
    }

    /// The exponent of the largest finite value's leading bit.
    #[inline]
    pub const fn greatest_exponent(self) -> i32 {
        (self.dense().largest() >> self.fraction_bits) as i32 - self.bias()
    }

    #[inline]
    const fn is_power(self) -> bool {
        matches!(self.specials, Specials::Power)
    }

    pub(super) fn decode(self, bits: u64) -> Class {
        self.dense().decode_dense(bits >> self.spare_bits)
    }

    pub(super) fn encode(self, value: Class, round: Round, saturate: bool) -> u64 {
        self.dense().encode_dense(value, round, saturate) << self.spare_bits
    }

    fn decode_dense(self, bits: u64) -> Class {
        let (negative, magnitude) = (bits & self.sign() != 0, bits & (self.sign() - 1));
        if self.is_nan(bits) {
            return Class::Nan;
        } else if magnitude > self.largest() {
            return Class::Infinite { negative };
        } else if self.is_power() {
            let exponent = self.least_exponent() + magnitude as i32;
            return Class::Finite(Exact { negative, significand: 1, exponent });
        }
        let binades = (magnitude >> self.fraction_bits).saturating_sub(1);
        let significand = magnitude - (binades << self.fraction_bits);
        let exponent = self.least_exponent() + binades as i32;
        Class::Finite(Exact { negative, significand, exponent })
    }

    fn encode_dense(self, value: Class, round: Round, saturate: bool) -> u64 {
        let (negative, magnitude, reaches_infinity) = match value {
            Class::Nan => return self.nan(),
            Class::Infinite { negative } => (negative, u64::MAX, true),
            Class::Finite(exact) => {
                let outward = round == Round::Even || round.is_outward(exact.negative);
                (exact.negative, self.magnitude(exact, round), outward)
            }
        };
        if self.is_power()
            && (negative || matches!(value, Class::Finite(it) if it.significand == 0))
        {
            return if saturate { 0 } else { self.nan() };
        }
        let sign = if negative { self.sign() } else { 0 };
        if magnitude <= self.largest() || saturate || !reaches_infinity || !self.has_nan() {
            sign | magnitude.min(self.largest())
        } else if self.has_infinity() {
            sign | (self.largest() + 1)
        } else {
            self.nan()
        }
    }

    /// The bits of the rounded magnitude, as if the exponent had no upper end.
    fn magnitude(self, exact: Exact, round: Round) -> u64 {
        let Some(top) = exact.significand.checked_ilog2() else { return 0 };
        let unit = exact.exponent + top as i32 - self.fraction_bits as i32;
        let unit = unit.max(self.least_exponent());
        // The leading bit, and any carry out of the fraction, add themselves to the exponent.
        let binades = (unit - self.least_exponent()) as u64;
        let bits = (binades << self.fraction_bits) + exact.in_units(unit, round) as u64;
        // Without a zero, the count starts at the least power, to which anything smaller rises.
        bits.saturating_sub(self.is_power().into())
    }
}
