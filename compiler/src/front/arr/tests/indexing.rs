//! Arrays as subscripts, and the functions that give indices. The values are NumPy's.

use std::collections::BTreeMap;

use super::lower;
use super::values::assert_exact;
use crate::array::{Role, interpret};

const INDICES: &str = "const i: i32[4] = [2, 0, -2, 2]; const j: i64[2] = [1, -2]";

fn with_indices(source: &str) -> String {
    format!("{INDICES}; let c = reshape(arange(24, f32), (2, 3, 4)); {source}")
}

#[test]
fn of_equal_indices_the_later_stays_and_every_update_counts() {
    assert_exact(&[
        ("f32[4]", &with_indices("y = 9; y[i] = v"), "2 9 4 9"),
        ("f32[4]", &with_indices("y = 9; y[i] += v"), "11 9 17 9"),
        ("f32[4]", &with_indices("y = 9; y[i] -= v"), "7 9 1 9"),
        ("u8[4]", &with_indices("y = 9; y[i] -= 1"), "8 9 6 9"),
        ("f32[4]", &with_indices("y = 9; y[i] *= v"), "18 9 108 9"),
        ("f32[4]", &with_indices("y = 12; y[i] /= v"), "6 12 1 12"),
        ("f32[4]", &with_indices("y = 9; y[i] = y[i] + v"), "11 9 13 9"),
    ]);
}

#[test]
fn a_scatter_reads_its_rows_and_its_indices_before_it_writes() {
    assert_exact(&[
        ("f32[4]", "y = v; y[flip(arange(4))] = y", "4 3 2 1"),
        ("f32[4]", "y = v; y[flip(arange(4))] *= y", "4 6 6 4"),
        ("i32[4]", "y = flip(arange(4)); y[y] = 7 + arange(4)", "10 9 8 7"),
        ("f32[4]", "y = v; let old = y; y[arange(2)] = 0; y += old", "1 2 6 8"),
    ]);
}

#[test]
fn a_scatter_goes_along_its_own_axis_of_a_view() {
    assert_exact(&[
        ("f32[2, 3]", &with_indices("y[.., 1..][.., j] = m"), "0 2 1 0 4 3"),
        ("f32[2, 2]", &with_indices("for t in 0..2 { y[t, j] = m[t] }"), "2 1 4 3"),
        ("f32[2, 2]", &with_indices("y[j[0]] = v[2..]"), "0 0 3 4"),
        ("f32[2, 2]", &with_indices("y[j, j] += v[..2]"), "2 0 0 1"),
        ("f32[2, 2, 2]", &with_indices("y[j, .., j] = m"), "3 0 4 0 0 1 0 2"),
        ("f32[2]", "y[where(v > 1, 0, 1)] += v", "9 1"),
        ("f32[2]", "y[arange(0)] = 1", "0 0"),
    ]);
}

#[test]
fn several_arrays_broadcast_and_are_placed_as_in_numpy() {
    assert_exact(&[
        ("f32[2]", &with_indices("y = m.T[j, arange(2)]"), "2 3"),
        ("f32[2, 2]", &with_indices("y = flip(m)[reshape(j, (2, 1)), j]"), "1 2 3 4"),
        ("f32[2, 2]", &with_indices("y = c[.., j, j]"), "5 6 17 18"),
        ("f32[2, 3]", &with_indices("y = c[j, .., j]"), "13 17 21 2 6 10"),
        ("f32[2]", &with_indices("y = c[j, 1, j]"), "17 6"),
        // A lone array stays in its place, where NumPy would put it first.
        ("f32[3, 2]", &with_indices("y = c[0, .., j]"), "1 2 5 6 9 10"),
    ]);
}

#[test]
fn an_index_past_its_own_axis_faults_though_the_element_exists() {
    for (statement, index) in [("y = x[r, c]", 3), ("x[r, c] = 1; y = x[0, 0]", -4)] {
        let arrays = "var x: f32[4, 3]; output y: f32[1]; const r: i32[1] = [2]";
        let program = lower(&format!("{arrays}; const c: i8[1] = [{index}]; {statement}"));
        let error = interpret(&program, &BTreeMap::new()).unwrap_err().to_string();
        assert!(error.ends_with(&format!("index {index} from an axis of length 3")), "{error}");
    }
}

#[test]
fn each_input_of_indices_is_bounded_by_its_own_axis() {
    let program = lower("input r, c, s: i32[9]; output y: f32[40, 7]; y[r, c] = 1; y[1..6][s] = 2");
    let bounds = program.arrays.values().take(3).map(|array| array.role.clone());
    assert!(bounds.eq([40, 7, 5].map(|below| Role::Input { below: Some(below) })));
}

#[test]
fn the_first_extreme_wins_and_so_does_nan() {
    let x =
        |source| format!("const x: f32[2, 4] = [[-0.0, 0, -1, -1], [inf, nan, 1, nan]]; {source}");
    assert_exact(&[
        ("i32[2]", &x("y = argmax(x, axis = 1)"), "0 1"),
        ("i64[2, 1]", &x("y = argmin(x, -1, keepdims = true, dtype = i64)"), "2 1"),
        ("i32[4]", &x("y = argmax(x, 0)"), "1 1 1 1"),
        ("i32[1, 1]", &x("y = argmin(x, keepdims = true)"), "5"),
        ("i32", "y = argmax(v > 2)", "2"),
    ]);
}

#[test]
fn the_top_k_are_sorted_and_ties_go_to_the_lower_index() {
    let x = |source| format!("const x: f16[7] = [0, -inf, nan, -0.0, 2, inf, 2]; {source}");
    let ends = "const x: i32[3] = [-2147483648, 2147483647, -2147483648]";
    assert_exact(&[
        ("i32[7]", &x("y = topk(x, 7)[1]"), "2 5 4 6 0 3 1"),
        ("f16[7]", &x("y = topk(x, 7, largest = false)[0]"), "-inf 0 -0 2 2 inf NaN"),
        ("i32[3]", &format!("{ends}; y = topk(x, 3)[1]"), "1 0 2"),
        ("f32[1, 2]", "let top, _ = topk(m, 1, axis = 0); y = top", "3 4"),
        ("f32", "y = sum(topk(v, 0)[0])", "0"),
    ]);
}

#[test]
fn a_cumulative_sum_ascends_from_its_first_element() {
    assert_exact(&[
        ("f32[4]", "y = cumsum(m.T)", "1 4 6 10"),
        ("f32[2, 2]", "y = cumsum(m, axis = 0)", "1 2 4 6"),
        ("f32[4]", "const x: f32[4] = [-0.0, 1, 1e8, -1e8]; y = cumsum(x)", "-0 1 100000000 0"),
        ("i32[4]", "y = cumsum(v > 1)", "0 1 2 3"),
        ("f16[2]", "const x: f16[2] = [2048, 1]; y = cumsum(x, acc = f16)", "2048 2048"),
    ]);
}
