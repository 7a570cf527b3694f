//! Element types and rounding modes.

use std::ops::RangeInclusive;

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

impl DType {
    /// Reads a type's name. `quant8` and `quant16` are the integers that hold quantised values.
    pub fn parse(name: &str) -> Option<Self> {
        match name {
            "quant8" => Some(Self::I8),
            "quant16" => Some(Self::I16),
            _ => Self::from_name(name),
        }
    }

    /// Bytes per element.
    pub const fn size(self) -> u64 {
        match self {
            Self::F64 | Self::I64 => 8,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F16 | Self::BF16 | Self::I16 | Self::U16 => 2,
            Self::E4M3 | Self::E5M2 | Self::I8 | Self::U8 | Self::Bool => 1,
        }
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::F64 | Self::F32 | Self::F16 | Self::BF16 | Self::E4M3 | Self::E5M2)
    }

    /// Whether it is a float of fewer bits than f32.
    pub const fn is_narrow_float(self) -> bool {
        self.is_float() && self.size() < 4
    }

    pub const fn is_integer(self) -> bool {
        matches!(
            self,
            Self::I64 | Self::I32 | Self::I16 | Self::I8 | Self::U8 | Self::U16 | Self::U32
        )
    }

    /// The values of an integer type or of `bool`.
    pub const fn range(self) -> Option<RangeInclusive<i64>> {
        Some(match self {
            Self::I64 => i64::MIN..=i64::MAX,
            Self::I32 => i32::MIN as i64..=i32::MAX as i64,
            Self::I16 => i16::MIN as i64..=i16::MAX as i64,
            Self::I8 => -128..=127,
            Self::U32 => 0..=u32::MAX as i64,
            Self::U16 => 0..=u16::MAX as i64,
            Self::U8 => 0..=255,
            Self::Bool => 0..=1,
            _ => return None,
        })
    }

    /// The type in which sums of this type are kept by default.
    pub const fn accumulator(self) -> Self {
        match self {
            Self::F64 | Self::I64 => self,
            Self::U16 | Self::U32 => Self::I64,
            _ if self.is_float() => Self::F32,
            _ => Self::I32,
        }
    }

    /// Whether this type is of `other`'s kind and has every value of it.
    pub fn holds(self, other: Self) -> bool {
        let is_wider = match (self.range(), other.range()) {
            (None, None) => self.size() > other.size(),
            (Some(ours), Some(theirs)) => {
                other != Self::Bool && ours.contains(theirs.start()) && ours.contains(theirs.end())
            }
            _ => false,
        };
        self == other || is_wider
    }

    /// The type whose energy an operation takes, on a machine that gives none for this one.
    pub const fn costs_as(self) -> Self {
        match self {
            Self::U16 => Self::I16,
            Self::U32 => Self::I32,
            _ => self,
        }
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
