//! The number that an element of a scaled factor stands for.

use super::element::from_f64;
use super::{Format, Grid, to_f64};
use crate::DType;

/// The types of a scaled factor's elements and of its scales.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scaled {
    pub elements: DType,
    pub scales: DType,
}

impl Scaled {
    /// Whether zero points may have this type.
    pub fn takes_zero(dtype: DType) -> bool {
        dtype != DType::E8M0 && DType::F32.represents(dtype)
    }

    /// Elements are numbers of at most 8 bits, and scales are floats of at least 8. Of the integers,
    /// only `i8` goes with `e8m0`: as MXINT8.
    pub fn is_valid(self) -> bool {
        let Self { elements, scales } = self;
        (elements.bits() <= 8 && Self::takes_zero(elements))
            && (scales.is_float() && !scales.is_packed())
            && (scales != DType::E8M0 || elements.is_float() || elements == DType::I8)
    }

    /// The type of the numbers that it stands for: that of the scales, unless they are single bytes.
    pub fn values(self) -> DType {
        if self.scales.bits() > 8 { self.scales } else { DType::F32 }
    }

    /// What an element of 1 counts for. MXINT8 has six bits after the point.
    pub fn unit(self) -> f64 {
        if (self.elements, self.scales) == (DType::I8, DType::E8M0) { 1.0 / 64.0 } else { 1.0 }
    }

    /// `(element - zero) × scale`, worked out in `f32`, or `f64` for such scales, and rounded to the
    /// type of its [values](Self::values).
    pub fn value(self, element: u64, scale: u64, zero: f64) -> u64 {
        let (element, scale) = (to_f64(element, self.elements), to_f64(scale, self.scales));
        let value = match self.scales {
            DType::F64 => (element - zero) * scale,
            _ => ((element as f32 - zero as f32) * (scale * self.unit()) as f32).into(),
        };
        from_f64(value, self.values())
    }

    /// Whether `dtype` has every value that it can stand for without zero points. That of MXFP4 is
    /// an `f32` by definition, but `bf16` has it too.
    pub fn fits(self, dtype: DType) -> bool {
        let mut grid = Grid::of(self.elements).times(Grid::of(self.scales));
        grid.least += self.unit().log2() as i32;
        // What overflows `f32` is infinite in any type with its exponents.
        grid.greatest = grid.greatest.min(Grid::of(DType::F32).greatest);
        let is_exact = |format: Format| format.has_infinity() && format.has(grid);
        dtype.holds(self.values())
            || (self.scales.bits() == 8 && Format::of(dtype).is_some_and(is_exact))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DType::*;
    use crate::num::widen;

    #[test]
    fn a_type_fits_exactly_where_it_has_every_value() {
        for elements in [I4, U4, I8, E2M1, E2M3, E3M2, E4M3, E5M2] {
            for scaled in [E8M0, E4M3].map(|scales| Scaled { elements, scales }) {
                for narrow in [F16, BF16].into_iter().filter(|_| scaled.is_valid()) {
                    let pairs =
                        (0..1 << elements.bits()).flat_map(|x| (0..256).map(move |s| (x, s)));
                    let mut values =
                        pairs.map(|(element, scale)| scaled.value(element, scale, 0.0));
                    let has_all = values.all(|x| widen(widen(x, F32, narrow), narrow, F32) == x);
                    assert!(has_all || !scaled.fits(narrow), "{scaled:?} in {narrow}");
                }
            }
        }
        let fits = |elements, scales| [F16, BF16].map(|it| Scaled { elements, scales }.fits(it));
        assert_eq!([fits(E2M1, E8M0), fits(I8, E8M0)], [[false, true]; 2]);
        assert_eq!([fits(E2M1, E4M3), fits(E4M3, E8M0)], [[true; 2], [false; 2]]);
    }
}
