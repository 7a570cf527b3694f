//! Element types and rounding modes.

use std::ops::RangeInclusive;

use crate::num::{Format, Grid, Specials};

keywords! {
    /// The type of a tensor's elements.
    #[non_exhaustive]
    pub enum DType {
        F64 = "f64",
        F32 = "f32",
        F16 = "f16",
        BF16 = "bf16",
        /// The OCP 8-bit float without infinities.
        E4M3 = "e4m3",
        E5M2 = "e5m2",
        I64 = "i64",
        I32 = "i32",
        I16 = "i16",
        I8 = "i8",
        U8 = "u8",
        /// One byte, 0 or 1.
        Bool = "bool",
        // Programs store a type as its place in this list, so new ones come last.
        U16 = "u16",
        U32 = "u32",
        I4 = "i4",
        U4 = "u4",
        /// The OCP 4-bit float. Like the two of 6 bits, it has no infinity and no NaN.
        E2M1 = "e2m1",
        E2M3 = "e2m3",
        E3M2 = "e3m2",
        /// The OCP scale: a power of two, with no sign and no zero.
        E8M0 = "e8m0",
        /// Holds a place within a group of four, as 2:4 sparsity needs.
        U2 = "u2",
        /// NVIDIA's: an `f32` whose last 13 bits count for nothing.
        TF32 = "tf32",
    }
}

/// What the bits of an element stand for.
#[derive(Clone, Copy)]
pub(crate) enum Encoding {
    Float(Format),
    Signed,
    Unsigned,
    Bool,
}

/// All that the rest of tensim knows of a type.
struct TypeRow {
    bits: u32,
    encoding: Encoding,
    accumulator: DType,
    costs_as: DType,
}

impl DType {
    #[inline(always)]
    const fn row(self) -> TypeRow {
        use DType::*;
        use Encoding::{Signed, Unsigned};
        use Specials::{Ieee, NanOnly, Numbers, Power};
        const fn float(exponent_bits: u32, fraction_bits: u32, specials: Specials) -> Encoding {
            Encoding::Float(Format { exponent_bits, fraction_bits, spare_bits: 0, specials })
        }
        let tf32 = Format { exponent_bits: 8, fraction_bits: 10, spare_bits: 13, specials: Ieee };
        let (bits, encoding, accumulator, costs_as) = match self {
            F64 => (64, float(11, 52, Ieee), F64, F64),
            F32 => (32, float(8, 23, Ieee), F32, F32),
            TF32 => (32, Encoding::Float(tf32), F32, F16),
            F16 => (16, float(5, 10, Ieee), F32, F16),
            BF16 => (16, float(8, 7, Ieee), F32, BF16),
            E4M3 => (8, float(4, 3, NanOnly), F32, E4M3),
            E5M2 => (8, float(5, 2, Ieee), F32, E5M2),
            E3M2 => (6, float(3, 2, Numbers), F32, E4M3),
            E2M3 => (6, float(2, 3, Numbers), F32, E4M3),
            E2M1 => (4, float(2, 1, Numbers), F32, E4M3),
            E8M0 => (8, float(8, 0, Power), F32, U8),
            I64 => (64, Signed, I64, I64),
            I32 => (32, Signed, I32, I32),
            I16 => (16, Signed, I32, I16),
            I8 => (8, Signed, I32, I8),
            I4 => (4, Signed, I32, I8),
            U32 => (32, Unsigned, I64, I32),
            U16 => (16, Unsigned, I64, I16),
            U8 => (8, Unsigned, I32, U8),
            U4 => (4, Unsigned, I32, U8),
            U2 => (2, Unsigned, I32, U8),
            Bool => (8, Encoding::Bool, I32, Bool),
        };
        TypeRow { bits, encoding, accumulator, costs_as }
    }

    /// Reads a type's name. `quant8` and `quant16` are the integers that hold quantised values.
    pub fn parse(name: &str) -> Option<Self> {
        match name {
            "quant8" => Some(Self::I8),
            "quant16" => Some(Self::I16),
            _ => Self::from_name(name),
        }
    }

    /// The width of an element.
    #[inline]
    pub const fn bits(self) -> u32 {
        self.row().bits
    }

    /// Whether several elements share a byte. They fill it from its lowest bit up.
    #[inline]
    pub const fn is_packed(self) -> bool {
        self.bits() < 8
    }

    /// Whether it has arithmetic of its own. The packed types and `e8m0` are only copied,
    /// converted, and taken by products.
    #[inline]
    pub const fn computes(self) -> bool {
        !self.is_packed() && !matches!(self, Self::E8M0)
    }

    /// The bytes that `count` elements take side by side, or `u64::MAX` if that is more.
    #[inline]
    pub const fn bytes_for(self, count: u64) -> u64 {
        let bits = self.bits() as u64;
        match self.is_packed() {
            true => count / 8 * bits + (count % 8 * bits).div_ceil(8),
            false => count.saturating_mul(bits / 8),
        }
    }

    /// [`Self::bytes_for`] a dense tensor.
    pub fn bytes_of(self, shape: &[u64]) -> u64 {
        self.bytes_for(shape.iter().copied().fold(1, u64::saturating_mul))
    }

    /// What the address of a tensor must be a multiple of.
    #[inline]
    pub const fn alignment(self) -> u64 {
        self.bytes_for(1)
    }

    #[inline(always)]
    pub(crate) const fn encoding(self) -> Encoding {
        self.row().encoding
    }

    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self.encoding(), Encoding::Float(_))
    }

    /// Whether it is a float of fewer significant bits than f32.
    pub const fn is_narrow_float(self) -> bool {
        matches!(self.encoding(), Encoding::Float(format) if format.fraction_bits < 23)
    }

    #[inline]
    pub const fn is_integer(self) -> bool {
        matches!(self.encoding(), Encoding::Signed | Encoding::Unsigned)
    }

    /// The values of an integer type or of `bool`.
    #[inline]
    pub const fn range(self) -> Option<RangeInclusive<i64>> {
        let unused = 64 - self.bits();
        match self.encoding() {
            Encoding::Float(_) => None,
            Encoding::Signed => Some(i64::MIN >> unused..=i64::MAX >> unused),
            Encoding::Unsigned => Some(0..=(u64::MAX >> unused) as i64),
            Encoding::Bool => Some(0..=1),
        }
    }

    /// The type in which sums of this type are kept by default.
    pub const fn accumulator(self) -> Self {
        self.row().accumulator
    }

    /// Whether this type is of `other`'s kind and has every value of it.
    #[inline]
    pub fn holds(self, other: Self) -> bool {
        self == other || (self.is_float() == other.is_float() && self.represents(other))
    }

    /// Whether it has every value of `other`, as `bf16` has those of `i8`.
    pub fn represents(self, other: Self) -> bool {
        match (Format::of(self), self.range(), other.range()) {
            _ if self == other => true,
            _ if other == Self::Bool || self == Self::E8M0 => false,
            (Some(format), ..) => format.has_specials_of(other) && format.has(Grid::of(other)),
            (None, Some(ours), Some(theirs)) => {
                ours.contains(theirs.start()) && ours.contains(theirs.end())
            }
            (None, ..) => false,
        }
    }

    /// The type whose energy and area an operation takes, on a machine that gives none for this one.
    pub const fn costs_as(self) -> Self {
        self.row().costs_as
    }
}

keywords! {
    /// How a conversion rounds a value that the target type lacks.
    pub enum Round {
        Zero = "zero",
        /// Directed, away from zero.
        Away = "away",
        Down = "down",
        Up = "up",
        /// To nearest, ties to even.
        Even = "even",
        /// Truncates, and sets the last bit if anything was lost.
        Odd = "odd",
    }
}
