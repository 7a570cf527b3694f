//! Finds the first element at which two tensors differ, and names it by its coordinates.

use tensim_isa::num::{canonical, to_f64};
use tensim_isa::{DType, Number, Tensor};

/// How far a value may be from the expected one: `absolute + relative × |expected|`, as in NumPy.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
}

impl Tolerance {
    fn allows(self, actual: f64, expected: f64) -> bool {
        let within = (actual - expected).abs() <= self.absolute + self.relative * expected.abs();
        actual == expected
            || (actual.is_nan() && expected.is_nan())
            || (within && actual.is_finite() && expected.is_finite())
    }
}

/// How the output `name` differs from what `judge` gives, if it does. Without a tolerance, the
/// types and all the bits must agree.
pub fn mismatch(
    name: &str,
    actual: &Tensor,
    (judge, expected): (&str, &Tensor),
    tolerance: Option<Tolerance>,
) -> Option<String> {
    let (ours, theirs) = (actual.dtype(), expected.dtype());
    if actual.shape() != expected.shape() || (ours != theirs && tolerance.is_none()) {
        let (shape, other) = (actual.shape(), expected.shape());
        return Some(format!("`{name}` is {ours}{shape:?}, but {judge} has {theirs}{other:?}"));
    }
    if actual == expected {
        return None;
    }
    let differ = |&(_, (a, b)): &(usize, (u64, u64))| match tolerance {
        Some(tolerance) => !tolerance.allows(to_f64(a, ours), to_f64(b, theirs)),
        None => canonical(a, ours) != canonical(b, theirs),
    };
    let mut wrong = actual.bits().zip(expected.bits()).enumerate().filter(differ);
    let (index, (a, b)) = wrong.next()?;
    Some(format!(
        "{} is {}, but {judge} has {} ({} of {} elements differ)",
        element_name(name, actual.shape(), index as u64),
        value_text(a, ours),
        value_text(b, theirs),
        1 + wrong.count(),
        actual.bits().len(),
    ))
}

/// As in `y[17, 33]`, for an index in row-major order.
pub fn element_name(name: &str, shape: &[u64], mut index: u64) -> String {
    let mut coordinates = shape.to_vec();
    for coordinate in coordinates.iter_mut().rev() {
        (index, *coordinate) = (index / *coordinate, index % *coordinate);
    }
    format!("{name}{coordinates:?}")
}

/// Text that differs for any two elements of a type whose bits do, NaNs apart.
pub fn value_text(bits: u64, dtype: DType) -> String {
    match Number::from_bits(bits, dtype) {
        Number::Float(value) if dtype != DType::F64 && value.is_finite() => {
            format!("{:?}", value as f32)
        }
        number => number.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(
        actual: [f64; 4],
        expected: [f64; 4],
        tolerance: Option<Tolerance>,
    ) -> Option<String> {
        let tensor =
            |values: [f64; 4]| crate::Tensor::from_f64(DType::F32, &[2, 2], &values).unwrap().0;
        mismatch("y", &tensor(actual), ("the oracle", &tensor(expected)), tolerance)
    }

    #[test]
    fn bits_must_agree_without_a_tolerance() {
        let found = compare([1.0, f64::NAN, 0.0, 0.1], [1.0, f64::NAN, -0.0, 0.2], None);
        assert_eq!(
            found.unwrap(),
            "y[1, 0] is 0.0, but the oracle has -0.0 (2 of 4 elements differ)"
        );
    }

    #[test]
    fn a_tolerance_does_not_excuse_nan_or_infinity() {
        let tolerance = Some(Tolerance { absolute: 0.5, relative: 0.1 });
        let expected = [0.0, 100.0, f64::INFINITY, f64::NAN];
        assert_eq!(compare([0.5, 110.0, f64::INFINITY, f64::NAN], expected, tolerance), None);
        let found = compare([0.6, 111.0, 1e30, 0.0], expected, tolerance).unwrap();
        assert!(found.ends_with("(4 of 4 elements differ)"), "{found}");
    }
}
