//! Bounds on a set of numbers, which tell whether a float type has them all.

use super::Format;
use crate::DType;

/// Numbers of at most `digits` significant bits, which are multiples of 2^`least` and whose leading
/// bit is at most 2^`greatest`.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub digits: u32,
    pub least: i32,
    pub greatest: i32,
}

impl Grid {
    /// The finite values of a type.
    pub fn of(dtype: DType) -> Self {
        match Format::of(dtype) {
            Some(format) => Self {
                digits: format.fraction_bits + 1,
                least: format.least_exponent(),
                greatest: format.greatest_exponent(),
            },
            None => {
                let is_signed = dtype.range().is_some_and(|range| *range.start() < 0);
                let digits = dtype.bits() - u32::from(is_signed);
                Self { digits, least: 0, greatest: dtype.bits() as i32 - 1 }
            }
        }
    }

    /// Every product of one of these and one of `other`.
    pub fn times(self, other: Self) -> Self {
        // A power of two adds no digit, and causes no carry.
        let is_shift = self.digits.min(other.digits) == 1;
        Self {
            digits: self.digits + other.digits - u32::from(is_shift),
            least: self.least + other.least,
            greatest: self.greatest + other.greatest + i32::from(!is_shift),
        }
    }
}

impl Format {
    /// Whether each of those numbers is one of its own.
    pub fn has(self, grid: Grid) -> bool {
        // `e4m3` spends the last number of its top binade on NaN.
        let takes_nan = self.specials == super::Specials::NanOnly
            && (grid.digits, grid.greatest) == (self.fraction_bits + 1, self.greatest_exponent());
        grid.digits <= self.fraction_bits + 1
            && grid.least >= self.least_exponent()
            && grid.greatest <= self.greatest_exponent()
            && !takes_nan
    }
}
