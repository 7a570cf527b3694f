//! An overflow fails the run if tensim chose the type, and is named if the source did.

use super::{Folder, assert_has};

/// The integer result would hide a NaN as 0.
const HIDDEN: &str = "\
param big = 500
const x: f32[1, 2] = [[big, 1]]
const w: f32[2, 2] = [[0.1, 0], [0, 1]]
output q: i8[1, 2]
q = convert(matmul(x, w), i8)
";

/// A layer of `x * big`, for a random `x` between -1 and 1.
fn layer(dtype: &str, body: &str) -> String {
    format!("param big = 1000\ninput x, w: {dtype}[16, 16]\noutput y: {dtype}[16, 16]\n{body}\n")
}

#[test]
fn a_hidden_overflow_in_a_constant_writes_nothing() {
    let folder = Folder::with(&[("a.arr", HIDDEN)]);
    for command in ["run a.arr --out q.npy --json q.json", "compile a.arr"] {
        let err = folder.exits(1, &format!("{command} --precision e4m3")).err;
        assert_has(&err, &["`q` overflows e4m3: its first operand reaches 5.000e2", "a.arr:5"]);
    }
    assert_eq!(folder.names(), ["a.arr"]);
    folder.exits(0, "run a.arr --precision e4m3 --timing-only");
    folder.exits(0, "run a.arr --precision e4m3 -D big=440");
}

#[test]
fn an_overflow_in_any_inserted_conversion_fails_the_run() {
    let clamped = |product| format!("let p = {product}\ny = where(p == p, clip(p, -1, 1), 0)");
    let looped =
        "var p: f32[16, 16] = x * big\nfor i in 0..3 { p = matmul(p, w) }\ny = where(p > 0, x, w)";
    for (dtype, body, flags) in [
        ("f32", &*clamped("matmul(x * big, w)"), "e4m3"),
        ("f32", &clamped("matmul(x, w * big)"), "f16x2 -D big=1e5"),
        ("f64", &clamped("matmul(x * big, w)"), "f32 -D big=1e39"),
        ("f32", &clamped("matmul(x * big, w * big, fused = false)"), "f16"),
        ("f32", looped, "e4m3"),
    ] {
        let folder = Folder::with(&[("a.arr", &layer(dtype, body))]);
        let err = folder.exits(1, &format!("run a.arr --out y.npy --precision {flags}")).err;
        assert_has(&err, &["`p` overflows"]);
        assert_eq!(folder.names(), ["a.arr"]);
    }
}

#[test]
fn an_infinite_operand_fails_where_it_would_become_nan() {
    let masked = "where(x > 0, x, -inf)";
    for body in [
        format!("let p = matmul({masked}, abs(w))\ny = max(p, 0)"),
        format!(
            "var p: f32[16, 16] = x\nfor i in 0..2 {{ p = matmul(min(p, {masked}), w) }}\ny = p"
        ),
        "const c: f32[1, 1] = [[-inf]]\nlet p = matmul(abs(x[.., ..1]), c)\ny = max(p, w)".into(),
    ] {
        let folder = Folder::with(&[("a.arr", &layer("f32", &body))]);
        folder.exits(0, "run a.arr --precision f16");
        for precision in ["e4m3", "bf16x2"] {
            let err = folder.exits(1, &format!("run a.arr --precision {precision}")).err;
            assert_has(&err, &["`p` overflows", "an operand is infinite"]);
        }
    }
}

#[test]
fn a_compiled_program_still_fails() {
    let folder = Folder::with(&[("a.arr", &layer("f32", "y = matmul(x * big, w)"))]);
    for program in ["a.tbin", "a.tir", "a.tasm"] {
        folder.exits(0, &format!("compile a.arr --precision e4m3 -o {program}"));
        assert_has(&folder.exits(1, &format!("run {program}")).err, &["overflows e4m3"]);
    }
}

#[test]
fn what_no_product_uses_may_overflow() {
    let half = "let t = concat([x, x * big])\ny = matmul(t[..16], w) + t[16..]";
    let column = "y = matmul(x, w * where(arange(16) == 3, convert(big, f32), 1))";
    let plan = r#"{"format": 1, "products": {"y": {"precision": "e4m3", "columns": [3]}}}"#;
    let [half, column] = [half, column].map(|body| layer("f32", body));
    let folder = Folder::with(&[("half.arr", &half), ("column.arr", &column), ("plan.json", plan)]);
    folder.exits(0, "run half.arr --precision e4m3");
    folder.exits(0, "run column.arr --plan plan.json");
    folder.edit("plan.json", "[3]", "[4]");
    folder.exits(1, "run column.arr --plan plan.json");
}

#[test]
fn the_tuner_offers_no_plan_that_would_fail() {
    let body = "let p = matmul(x * big, w)\ny = where(p == 7, x, w)";
    let folder = Folder::with(&[("a.arr", &layer("f32", body).replace("16", "128"))]);
    folder.exits(0, "tune a.arr --max-error 1e-2 -D big=1e5 -o plan.json");
    folder.exits(0, "run a.arr -D big=1e5 --plan plan.json");
}

#[test]
fn the_first_layer_to_overflow_a_narrow_float_is_named() {
    for (body, line) in [
        ("let t = x * big\nlet s = t * t\ny = x / s", 5),
        ("y = convert(matmul(x * big, w * big), f16)", 4),
        ("y = matmul(x * big, w * big, acc = f16)", 4),
        ("y = x + sum(abs(x) * big, acc = f16)", 4),
        ("y = log(x)", 4),
        ("y = where(x > 0, x * big, -inf) * big", 4),
    ] {
        let folder = Folder::with(&[("a.arr", &layer("f16", body))]);
        let err = folder.exits(0, "run a.arr").err;
        assert_has(&err, &["warning: layer `", "infinity or NaN in f16", &format!("a.arr:{line}")]);
        assert_eq!(err.matches("warning").count(), 1, "{err}");
    }
}

#[test]
fn a_suite_shows_the_warning_but_does_not_store_it() {
    let case = format!("# TEST:\n{}", layer("f16", "y = log(x)"));
    let folder = Folder::with(&[("a.arr", &case)]);
    for command in ["test . --bless", "test ."] {
        assert_has(&folder.exits(0, command).out, &["infinity or NaN in f16"]);
    }
    assert!(!folder.text("a.arr.golden").contains("NaN in"));
}

#[test]
fn an_infinity_that_was_given_is_no_overflow() {
    for body in ["y = exp(x + where(w > 0, w, -inf))", "y = attention(x, w, w, causal = true)"] {
        let folder = Folder::with(&[("a.arr", &layer("f16", body))]);
        let err = folder.exits(0, "run a.arr").err;
        assert!(!err.contains("warning"), "{err}");
    }
}
