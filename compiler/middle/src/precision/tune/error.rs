//! How far outputs lie from those of the source's own precision.

use tensim_isa::Tensor;
use tensim_isa::num::to_f64;

use super::HeatMap;
use crate::precision::Tensors;
use crate::precision::probe::values;
use crate::precision::site::grid;

/// The most rows and columns of a heat map.
const CELLS: [u64; 2] = [16, 64];

/// The absolute error of each element: none where both hold the same NaN or infinity, and an
/// infinite one where only one does.
pub fn differences<'a>(actual: &'a Tensor, exact: &'a Tensor) -> impl Iterator<Item = f64> + 'a {
    let value = |bits| to_f64(bits, exact.dtype());
    actual.bits().zip(exact.bits()).map(move |(actual, exact)| match actual == exact {
        true => 0.0,
        false => (value(actual) - value(exact)).abs().min(f64::INFINITY),
    })
}

/// The Frobenius norm, scaled so that squares neither overflow nor vanish.
fn norm(values: impl Iterator<Item = f64>) -> f64 {
    let values: Vec<_> = values.collect();
    let peak = values.iter().fold(0.0, |peak, value| value.abs().max(peak));
    if peak == 0.0 || peak.is_infinite() {
        return peak;
    }
    peak * values.iter().map(|value| (value / peak) * (value / peak)).sum::<f64>().sqrt()
}

fn finite_norm(tensor: &Tensor) -> f64 {
    norm(values(tensor).filter(|value| value.is_finite()))
}

/// Whether some element is a number other than zero, for an error to be relative to.
pub fn has_scale(outputs: &Tensors) -> bool {
    outputs.values().any(|output| finite_norm(output) > 0.0)
}

fn ratio(error: f64, size: f64) -> f64 {
    if error == 0.0 { 0.0 } else { (error / size).min(f64::INFINITY) }
}

/// The output with the largest relative Frobenius error, and that error.
pub fn worst<'a>(actual: &Tensors, exact: &'a Tensors) -> (&'a str, f64) {
    let errors = exact.iter().map(|(name, exact)| {
        (name.as_str(), ratio(norm(differences(&actual[name], exact)), finite_norm(exact)))
    });
    errors.max_by(|a, b| a.1.total_cmp(&b.1)).expect("a program has outputs")
}

impl HeatMap {
    /// Of an array of `shape`, seen as its [`grid`].
    pub(super) fn new(array: &str, shape: &[u64], values: impl Iterator<Item = f64>) -> Self {
        let shape = grid(shape);
        let [rows, columns] = [0, 1].map(|axis| shape[axis].min(CELLS[axis]));
        let mut sums = vec![vec![(0.0, 0.0); columns as usize]; rows as usize];
        for (index, value) in (0..).zip(values) {
            let (row, column) = (index / shape[1] * rows, index % shape[1] * columns);
            let sum = &mut sums[(row / shape[0]) as usize][(column / shape[1]) as usize];
            *sum = (sum.0 + value * value, sum.1 + 1.0);
        }
        let mean = |&(squares, count): &(f64, f64)| (squares / count).sqrt();
        let cells = sums.iter().map(|row| row.iter().map(mean).collect()).collect();
        Self { array: array.to_owned(), shape, cells }
    }

    /// Of the worst output's errors, relative to its root mean square.
    pub(super) fn of_errors(actual: &Tensors, exact: &Tensors) -> Self {
        let (name, _) = worst(actual, exact);
        let (actual, exact) = (&actual[name], &exact[name]);
        let typical = finite_norm(exact) / (exact.bits().len() as f64).sqrt();
        Self::new(name, exact.shape(), differences(actual, exact).map(|it| ratio(it, typical)))
    }
}

#[cfg(test)]
mod tests {
    use tensim_isa::DType;

    use super::*;

    fn error(actual: [f64; 2], exact: [f64; 2]) -> f64 {
        let tensor =
            |values: [f64; 2]| Tensor::from_bits(DType::F64, vec![2], values.map(f64::to_bits));
        let [actual, exact] = [actual, exact].map(|it| [("y".into(), tensor(it).unwrap())].into());
        worst(&actual, &exact).1
    }

    #[test]
    fn errors_are_relative_and_never_nan() {
        assert_eq!(error([3.0, 5.0], [3.0, 4.0]), 0.2);
        assert_eq!(error([2e300, f64::NAN], [1e300, f64::NAN]), 1.0);
        assert_eq!(error([0.0, -0.0], [0.0, 0.0]), 0.0);
        assert_eq!(error([1.0, f64::NAN], [1.0, 1.0]), f64::INFINITY);
        assert_eq!(error([0.0, 1e-9], [0.0, 0.0]), f64::INFINITY);
    }
}
