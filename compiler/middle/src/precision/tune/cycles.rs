//! About how many cycles a product takes in some formats: its arithmetic, and its bytes.

use tensim_isa::cost::peak_macs;
use tensim_isa::machine::FactorTypes;
use tensim_isa::{DType, Machine, Unit};

use crate::array::Role;
use crate::precision::Formats;
use crate::precision::scheme::Scheme;
use crate::precision::site::Site;

/// The passes that the vector unit makes over a factor to find its scales.
const SCALING_PASSES: f64 = 2.0;

/// One product, over all the times that it runs.
pub struct Work<'a> {
    pub site: Site<'a>,
    pub machine: &'a Machine,
    pub macs: f64,
    pub trips: f64,
    /// The cycles to move a byte each time.
    pub per_byte: f64,
}

impl Work<'_> {
    /// `formats` are effective.
    pub fn cycles(&self, formats: Formats) -> f64 {
        let (Self { site, machine, .. }, arrays) = (self, &self.site.program.arrays);
        let weights = site.weights();
        let share = formats.sparsity.map_or(1.0, |it| it.kept() as f64 / it.group() as f64);
        let types = [0, 1].map(|factor| self.types(factor, formats));
        let sums = if types.iter().all(|it| it.elements.is_integer() && it.scales.is_none()) {
            DType::I32
        } else {
            site.array.dtype
        };
        let feeds = machine.matrix.feeds(types, sums, machine.matrix.scales);
        let matrix = feeds
            .iter()
            .flatten()
            .map(|it| peak_macs(machine, Unit::Matrix, it.dtype))
            .reduce(f64::min);
        let skips = formats.sparsity.is_some_and(|it| machine.matrix.skips(it));
        let peak = (matrix.unwrap_or(0.0) / if skips { share } else { 1.0 })
            .max(machine.vector.lanes as f64 / share);
        let products = 1 + formats.precision.map_or(0, |it| it.refinements().count());

        let mut cycles = self.macs * products as f64 / peak;
        for (factor, FactorTypes { elements, scales, .. }) in types.into_iter().enumerate() {
            let (view, precision) =
                (site.product.factor(factor), site.precision_of(factor, formats));
            let (count, own) = (view.distinct_elements() as f64, arrays[view.array].dtype);
            let kept = if weights == Some(factor) { share } else { 1.0 };
            let bits = if matches!(arrays[view.array].role, Role::Constant(_)) {
                let index =
                    formats.sparsity.filter(|_| kept < 1.0).map_or(0, |it| it.index_type().bits());
                let block = precision.and_then(|it| it.scaling()?.1).zip(scales);
                let terms = precision.map_or(1, |it| it.terms() as u32);
                kept * f64::from(elements.bits() * terms + index)
                    + block.map_or(0.0, |(block, it)| f64::from(it.bits()) / block as f64)
            } else {
                if precision.is_some_and(|it| it.is_scaled()) {
                    cycles += self.trips * count * SCALING_PASSES / machine.vector.lanes as f64;
                }
                own.bits().into()
            };
            // Elements are widened while the next ones are loaded.
            let is_widened = feeds.is_some_and(|it| it[factor].dtype != elements);
            let widening =
                if is_widened { self.trips * kept / machine.convert.lanes as f64 } else { 0.0 };
            cycles += count * widening.max(bits / 8.0 * self.per_byte);
        }
        cycles
    }

    fn types(&self, factor: usize, formats: Formats) -> FactorTypes {
        let Site { product, program, .. } = self.site;
        let own = program.arrays[product.factor(factor).array].dtype;
        let Some(precision) = self.site.precision_of(factor, formats) else {
            let scales = product.scaled(factor, &program.arrays).map(|it| it.scales);
            return FactorTypes { elements: own, scales, has_zero: false };
        };
        let is_outside = formats.scales_after_sum(&self.site.statement.op, &program.arrays);
        let scheme = Scheme::new(precision, own, formats.ratios(own)).filter(|_| !is_outside);
        FactorTypes {
            elements: precision.dtype(),
            scales: scheme.map(|it| it.scales),
            has_zero: false,
        }
    }
}
