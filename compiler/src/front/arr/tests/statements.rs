//! The statements that a source becomes, on whose form the optimiser relies.

use super::{lower, try_lower};
use crate::array::Role;

#[track_caller]
fn assert_lowers(source: &str, expected: &[&str]) {
    let text = lower(&format!("input a, b: f32[4, 4]; output y: f32[4, 4]\n{source}")).to_string();
    assert_eq!(text.split_once("\n\n").unwrap().1.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn results_are_written_straight_to_their_destination() {
    assert_lowers("y = matmul(a, b)", &["y = matmul(a, b)"]);
    assert_lowers("y[1] = sum(a, axis = 0)", &["y[1..2, 0..4] = reduce.sum(a)"]);
    assert_lowers("y = relu(a * (1 / 4) + b)", &["y = max((a * f32(0.25)) + b, f32(0.0))"]);
    assert_lowers(
        "y = concat([a[..1], -b[1..]])",
        &["y[0..1, 0..4] = a[0..1, 0..4]", "y[1..4, 0..4] = neg(b[1..4, 0..4])"],
    );
}

#[test]
fn nothing_is_computed_twice() {
    assert_lowers("let t = a.T; let u = t + b; y = u * u", &["u = a[4:1, 4:4] + b", "y = u * u"]);
    assert_lowers("fn twice(x) = x + x; y = twice(-a)", &["y.x = neg(a) from y", "y = y.x + y.x"]);
    assert_lowers("y = a * exp(b[0])", &["y.1 = exp(b[4:1]) from y", "y = a * y.1[4:0, 4:1]"]);
}

#[test]
fn regions_are_boxes_and_loops_move_them() {
    assert_lowers("[1..3, 1..4] y = y@(1, -1)", &["y[1..3, 1..4] = y[2..4, 0..3]"]);
    assert_lowers(
        "for i in 1..4 { [i, 0..4] y = y@(-1, 0) }",
        &["loop 3 {", "  y[1..2, 0..4 by 4] = y[0..1, 0..4 by 4]", "}"],
    );
    assert_lowers("[2..2, 0..4] y = a", &[]);
}

#[test]
fn library_statements_belong_to_the_users_line() {
    let source = "input x: f16[3, 5]; output y: f16[3, 5]\ny = softmax(x)";
    for statement in lower(source).statements() {
        let span = statement.origin.span.unwrap();
        assert_eq!(
            (&*statement.origin.name, &source[span.start..span.end]),
            ("y", "y = softmax(x)")
        );
    }
}

#[test]
fn inputs_that_reach_indices_are_bounded() {
    let source = "input i: i64[2]; input t: f32[7, 3]; output y: f32[2, 3]; y = t[convert(i, i32)]";
    let roles: Vec<_> = lower(source).arrays.values().map(|array| array.role.clone()).collect();
    assert_eq!(roles[..2], [Role::Input { below: Some(7) }, Role::Input { below: None }]);
}

#[test]
fn defines_replace_params() {
    let source = "param n = 2, m = n * 2, t = f32, k = 1.0; output y: t[m]; y = k";
    let program = try_lower(source, &[("n", "3"), ("t", "f16"), ("k", "-0.5")]).unwrap();
    assert_eq!(program.to_string(), "output y: f16[6]\n\ny = f16(-0.5)\n");
    let errors = try_lower(source, &[("nn", "3"), ("k", "x")]).unwrap_err();
    assert_eq!(errors[0].message, "-D nn=3: the program has no `param nn`");
    assert_eq!(errors[1].message, "-D k=x: expected a number or a type");
}

#[test]
fn every_example_is_valid() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "arr") {
            let program = lower(&std::fs::read_to_string(&path).unwrap());
            assert!(program.statements().count() > 0, "{path:?}");
        }
    }
}
