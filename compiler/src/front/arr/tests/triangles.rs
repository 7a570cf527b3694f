//! Ranges and inner loops whose lengths depend on a loop's variable.

use std::collections::BTreeMap;

use super::{lower, try_lower};
use crate::array::interpret_with;

const HEADER: &str = "const x: f32[4] = [1, 2, 3, 4]; output y: f32[4]
    const a: f32[4, 4] = [[2, 9, 9, 9], [1, 4, 9, 9], [3, 5, 1, 9], [2, 0, 6, 8]]\n";

/// What `y` holds after some statements. An argument `p` is 1.
fn y(statements: &str) -> Vec<f32> {
    let program = lower(&format!("{HEADER}{statements}"));
    let outputs = interpret_with(&program, &BTreeMap::new(), &[("p".into(), 1)]).unwrap();
    outputs["y"].bits().map(|bits| f32::from_bits(bits as u32)).collect()
}

#[test]
fn a_range_follows_the_variable_and_may_be_empty() {
    for (body, expected) in [
        ("y[i] = sum(x[..i])", [0., 1., 3., 6.]),
        ("y[i] = prod(x[i + 1..])", [24., 12., 4., 1.]),
        ("y[i] = sum(x[2..i])", [0., 0., 0., 3.]),
        ("y[i] = mean(a[i, ..i + 1])", [2., 2.5, 3., 4.]),
        ("y[i] = max(a[i.., i])", [3., 5., 6., 8.]),
        ("y[i] = matmul(a[i, ..i], x[..i])", [0., 1., 13., 20.]),
        ("y[i] = matmul(flip(x[..i]), x[..i])", [0., 1., 4., 10.]),
        ("y[i] = sum(arange(i + 1, f32) + zeros(i + 1))", [0., 1., 3., 6.]),
        ("y[i] = x[..i + 1][-1] * x[i..].shape[0]", [4., 6., 6., 4.]),
        ("y[i] = convert(argmax(a[i, ..i + 1]), f32)", [0., 1., 1., 3.]),
        ("y[i..] += x[..4 - i]", [1., 3., 6., 10.]),
        ("y[..i] += cumsum(x[..i])", [3., 6., 6., 0.]),
        ("[0..i] y += x@(1)", [6., 6., 4., 0.]),
    ] {
        assert_eq!(y(&format!("for i in 0..4 {{ {body} }}")), expected, "{body}");
    }
}

#[test]
fn forward_substitution_solves_a_lower_triangle() {
    let solve = "const b: f32[4] = [2, 9, 16, 52]
        for i in 0..4 { y[i] = (b[i] - matmul(a[i, ..i], y[..i])) / a[i, i] }";
    assert_eq!(y(solve), [1., 2., 3., 4.]);
}

#[test]
fn an_inner_loop_may_end_or_start_at_an_outer_variable() {
    for (inner, expected) in [
        ("for j in 0..i { y[i] += a[i, j] }", [0., 1., 8., 8.]),
        ("for j in i + 1..4 { y[j] += x[i] }", [0., 1., 3., 6.]),
        ("for j in 0..i + 1:2 { y[i] += x[j] }", [1., 1., 4., 4.]),
        // These are in bounds, and divide by no zero, only because `j` is below `i`.
        ("for j in 0..i { y[i - 1] += x[i - j - 1] }", [1., 3., 6., 0.]),
        ("for j in 0..i { y[i] += 6 * i / (i - j) }", [0., 6., 18., 33.]),
        ("let row = 2 * x[..i]; for j in 0..i { y[i] += sum(row[j..]) }", [0., 2., 10., 28.]),
        ("for j in 0..i { for k in j + 1..i { y[k] += 1 } }", [0., 2., 2., 0.]),
        ("for j in i + 4..4 { y[9] = 1 }; y[i] = 5", [5.; 4]),
    ] {
        assert_eq!(y(&format!("for i in 0..4 {{ {inner} }}")), expected, "{inner}");
    }
}

#[test]
fn an_argument_and_a_loop_may_share_a_length_and_come_in_either_order() {
    let text = "for i in 0..4 { for j in 0..i { y[j..i] += 1 } }
        arg p in 0..2
        for i in 0..3 { y[i] += 10 * sum(x[..p + i + 1]) }";
    assert_eq!(y(text), [33., 64., 103., 0.]);
}

#[test]
fn what_could_go_wrong_on_some_trip_is_refused() {
    for (body, message) in [
        ("y[..i + 2] = 0", "can reach 5, past the end of axis 0"),
        ("y[..i - 1] = 0", "can be -1, which is before the start"),
        ("y[i] = x[..i][0]", "can pass the end of axis 0, whose length varies"),
        ("y[..i] = x[i + 1..]", "is not as long as it must be"),
        ("y[i] = convert(argmax(x[..i]), f32)", "would be empty"),
        ("y[i] = sum(arange(i - 1, f32))", "a length that can be -1"),
        ("y[..i] = concat([x[..i]])", "does not take an array whose length varies"),
        ("var t: f32[i]", "expected a whole number from 0 up"),
        ("for j in 0..i + 1 { y[i - j - 1] = 0 }", "index -1 is outside axis 0"),
        ("for j in 0..i + 1 { y[i] = i / (i - j) }", "division by zero"),
        ("for j in 0..i + 1 { for k in i..j + 1 { y[(i - j) * 2 ** 60] = 0 } }", "too large"),
    ] {
        let text = format!("{HEADER}for i in 0..4 {{ {body} }}");
        let errors = try_lower(&text, &[]).map(drop).expect_err(body);
        assert!(errors[0].message.contains(message), "{body}: {}", errors[0].message);
    }
}
