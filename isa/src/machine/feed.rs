//! How a product's factors reach a matrix unit that may lack their types, or apply no scales.
//!
//! Widening is exact, so every way gives the same bits.

use super::Matrix;
use crate::DType;
use crate::num::Scaled;

/// The types of one factor, as the source has it.
#[derive(Clone, Copy, Debug)]
pub struct FactorTypes {
    pub elements: DType,
    pub scales: Option<DType>,
    pub has_zero: bool,
}

/// The same factor, as the unit gets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Feed {
    pub dtype: DType,
    /// Otherwise its scales, if it has any, have been applied.
    pub is_scaled: bool,
}

impl FactorTypes {
    fn scaled(self) -> Option<Scaled> {
        Some(Scaled { elements: self.elements, scales: self.scales? })
    }

    /// Whether `dtype` has every number that the factor can stand for.
    fn fits(self, dtype: DType) -> bool {
        match self.scaled() {
            Some(scaled) if self.has_zero => dtype.holds(scaled.values()),
            Some(scaled) => scaled.fits(dtype),
            None => dtype.represents(self.elements),
        }
    }
}

impl Matrix {
    /// Widens as little as it can: nothing, or else only the elements, or else whole factors to one
    /// type. `None` if the unit takes no type that would do for sums in `acc`.
    pub fn feeds(
        &self,
        factors: [FactorTypes; 2],
        acc: DType,
        keeps_scales: bool,
    ) -> Option<[Feed; 2]> {
        let with_scales = factors.map(|factor| {
            let scaled = factor.scaled().filter(|_| keeps_scales)?;
            let dtype = self.carrier(scaled.elements, |elements| {
                let wider = Scaled { elements, ..scaled };
                elements.represents(scaled.elements)
                    && wider.is_valid()
                    && wider.unit() == scaled.unit()
            });
            dtype.map(|dtype| Feed { dtype, is_scaled: true })
        });
        // Floats that have no scales beside them must agree in type.
        let must_agree = acc.is_float() && with_scales == [None; 2];
        let [a, b] = [0, 1].map(|which| {
            let held = if must_agree { &factors[..] } else { &factors[which..=which] };
            let suits = |dtype: DType| {
                held.iter().all(|factor| factor.fits(dtype))
                    && if must_agree { acc.holds(dtype) } else { acc.represents(dtype) }
            };
            let plain = || self.carrier(held[0].elements, suits);
            with_scales[which].or_else(|| plain().map(|dtype| Feed { dtype, is_scaled: false }))
        });
        Some([a?, b?])
    }
}
