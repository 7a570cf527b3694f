//! What a factor loses in a format: its squared relative error, from a sample of its elements.

use tensim_isa::num::to_f64;
use tensim_isa::{DType, Sparsity, Tensor};

use crate::precision::Precision;
use crate::precision::scheme::{Scheme, peak};

/// About how many elements of an operand show what rounding it loses.
const SAMPLED: usize = 4096;
/// The most consecutive terms of one sum that are taken.
const RUN: usize = 1024;

/// Finite magnitudes from one factor.
pub struct Sample {
    dtype: DType,
    /// Spread over all of it. An odd step does not keep to a few columns.
    scattered: Vec<u64>,
    /// Along the summed axis, since scales and pruning depend on an element's neighbours.
    runs: Vec<Vec<f64>>,
}

impl Sample {
    pub fn new(peaks: &Tensor, axis: usize) -> Self {
        let (dtype, len) = (peaks.dtype(), peaks.bits().len());
        let scattered = peaks
            .bits()
            .step_by((len / SAMPLED) | 1)
            .filter(|&bits| to_f64(bits, dtype).is_finite());
        let (depth, inner) = (
            peaks.shape()[axis] as usize,
            peaks.shape()[axis + 1..].iter().product::<u64>() as usize,
        );
        let runs =
            (0..len / depth).step_by((len / depth * depth.min(RUN) / SAMPLED) | 1).map(|sum| {
                let first = sum / inner * depth * inner + sum % inner;
                let terms = (0..depth.min(RUN))
                    .map(|term| to_f64(peaks.element((first + term * inner) as u64), dtype));
                terms.map(|it| if it.is_finite() { it } else { 0.0 }).collect()
            });
        Self { dtype, scattered: scattered.collect(), runs: runs.collect() }
    }

    pub fn rounding(&self, precision: Precision) -> f64 {
        match Scheme::new(precision, self.dtype, self.dtype.accumulator()) {
            Some(scheme) => self.scaling(scheme),
            None => share(self.scattered.iter().map(|&bits| {
                let value = to_f64(bits, self.dtype);
                let (mut rest, mut weight) = (value, 1.0);
                for term in precision.split(bits, self.dtype) {
                    rest -= weight * to_f64(term, precision.dtype());
                    weight /= precision.scale().unwrap_or(1.0);
                }
                (rest, value)
            })),
        }
    }

    fn scaling(&self, scheme: Scheme) -> f64 {
        let outer = scheme.tensor_scale(peak(&self.runs.concat()));
        let blocks =
            self.runs.iter().flat_map(|run| run.chunks(scheme.block.map_or(RUN, |it| it as usize)));
        share(blocks.flat_map(|block| {
            let (divisor, mut elements) =
                (scheme.divisor(scheme.scale(peak(block), outer), outer), vec![0; block.len()]);
            scheme.elements(block, divisor, &mut elements);
            let values =
                elements.into_iter().map(move |it| to_f64(it.into(), scheme.elements) * divisor);
            block.iter().zip(values).map(|(&exact, value)| (exact - value, exact))
        }))
    }

    pub fn pruning(&self, pattern: Sparsity) -> f64 {
        share(self.runs.iter().flat_map(|run| run.chunks(pattern.group() as usize)).flat_map(
            |group| {
                let mut group = group.to_vec();
                group.sort_by(|a, b| b.total_cmp(a));
                (0..)
                    .zip(group)
                    .map(|(rank, value)| (if rank < pattern.kept() { 0.0 } else { value }, value))
            },
        ))
    }
}

/// The squares of the errors, over those of the values.
fn share(pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (lost, all) = pairs.fold((0.0, f64::MIN_POSITIVE), |sums, (error, value)| {
        (sums.0 + error * error, sums.1 + value * value)
    });
    lost / all
}
