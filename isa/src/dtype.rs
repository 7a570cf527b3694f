//! Element types and rounding modes.

use std::ops::RangeInclusive;

use crate::num::{Format, Specials};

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
        use DType::{BF16, Bool, E4M3, E5M2, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32};
        use Encoding::{Signed, Unsigned};
        use Specials::{Ieee, NanOnly};
        const fn float(exponent_bits: u32, fraction_bits: u32, specials: Specials) -> Encoding {
            Encoding::Float(Format { exponent_bits, fraction_bits, specials })
        }
        let (bits, encoding, accumulator, costs_as) = match self {
            F64 => (64, float(11, 52, Ieee), F64, F64),
            F32 => (32, float(8, 23, Ieee), F32, F32),
            F16 => (16, float(5, 10, Ieee), F32, F16),
            BF16 => (16, float(8, 7, Ieee), F32, BF16),
            E4M3 => (8, float(4, 3, NanOnly), F32, E4M3),
            E5M2 => (8, float(5, 2, Ieee), F32, E5M2),
            I64 => (64, Signed, I64, I64),
            I32 => (32, Signed, I32, I32),
            I16 => (16, Signed, I32, I16),
            I8 => (8, Signed, I32, I8),
            U32 => (32, Unsigned, I64, I32),
            U16 => (16, Unsigned, I64, I16),
            U8 => (8, Unsigned, I32, U8),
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

    /// The bytes that `count` elements take side by side, or `u64::MAX` if that is more.
    #[inline]
    pub const fn bytes_for(self, count: u64) -> u64 {
        let bits = self.bits() as u64;
        // While no type is packed, the compiler drops the second term.
        count
            .saturating_mul(bits / 8)
            .saturating_add((count as u128 * (bits % 8) as u128).div_ceil(8) as u64)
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

    /// Whether it is a float of fewer bits than f32.
    pub const fn is_narrow_float(self) -> bool {
        self.is_float() && self.bits() < 32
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
    pub fn holds(self, other: Self) -> bool {
        let is_wider = match (self.range(), other.range()) {
            (None, None) => self.bits() > other.bits(),
            (Some(ours), Some(theirs)) => {
                other != Self::Bool && ours.contains(theirs.start()) && ours.contains(theirs.end())
            }
            _ => false,
        };
        self == other || is_wider
    }

    /// The type whose energy an operation takes, on a machine that gives none for this one.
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
