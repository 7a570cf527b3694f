//! `if`, several results, and the words that are keywords only in some places.

use super::try_lower;
use super::values::assert_exact;

#[test]
fn only_the_branch_that_is_taken_is_read() {
    let chain = |n| {
        format!(
            "param n = {n}
             if n == 0 {{ y = 1 }} else if n < 3 {{ y = v[n] }}

             # A comment may come between.
             else {{ y = 9 }}"
        )
    };
    assert_exact(&[
        ("f32", &chain(0), "1"),
        ("f32", &chain(2), "3"),
        ("f32", &chain(7), "9"),
        ("f32", "if v.dtype != f32 or m.ndim > 2 { y = nothing }", "0"),
        ("f32", "if v.ndim > 1 and v.shape[1] > 1 { y = 1 }", "0"),
        ("f32", "param n = 0; if not (n != 0 and 4 // n > 1) or 1 // n > 1 { y = 1 }", "1"),
        ("f32", "if v.shape == (4,) and v.shape != m.shape { y = 1 }", "1"),
        ("f32[4]", "[1..3] if true { y = v@(1) }", "0 3 4 0"),
    ]);
}

#[test]
fn the_names_of_a_branch_outlast_it() {
    assert_exact(&[
        ("f32", "if false { let t = 1 } else { let t = 2 }; y = t", "2"),
        ("f32", "y = 1; if true { let old = y }; if true { y = 5 }; y += old", "6"),
        ("f32", "for i in 0..2 { if true { let t = i }; y += t }; let t = 2; y += t", "3"),
    ]);
    let biased = "param bias = false; output y: f32; if bias { input b: f32; y = b }";
    let arrays = |value| try_lower(biased, &[("bias", value)]).unwrap().arrays.len();
    assert_eq!([arrays("false"), arrays("true")], [1, 2]);
}

#[test]
fn a_function_returns_from_any_branch_and_with_several_results() {
    let sign = "fn f(x, n) { if n > 0 { return x } else if n < 0 { return -x }; return 0 * x }";
    let split = "fn split(x) = x[..2], x[2..]; fn swap(x) { let a, b = split(x); return b, a }";
    assert_exact(&[
        ("f32", &format!("{sign}; y = f(v[0], 1) + f(v[3], -1) + f(v[1], 0)"), "-3"),
        ("f32[4]", &format!("{split}; y = concat(swap(v))"), "3 4 1 2"),
        ("f32[2]", &format!("{split}; y = v[2..]; let a, _, _ = (y, 1, 2); y = 0; y += a"), "3 4"),
        ("f32", "let rows, columns = m[..1].shape; y = 10 * rows + columns", "12"),
        ("f32[4]", "fn f(x) = x + 1, 2; [0..2] { let a, b = f(v); y = a * b }", "4 6 0 0"),
    ]);
}

#[test]
fn new_words_are_still_names() {
    assert_exact(&[
        ("f32", "let if = 1; let else = 2; let import = 4; y = if + else + import", "7"),
        ("f32[2]", "var if: f32[2]; if[0] = 1; if += 1; y = if", "2 1"),
        ("f32", "var else: f32; for i in 0..2 { else += 1 }\nelse *= 2; y = else", "4"),
        ("f32[2]", "var import: f32[2]; [0..1] import = 3; y = import", "3 0"),
        (
            "f32",
            "param if = true; var else: f32; if if { else = 1 }\nelse = else + 1; y = else",
            "2",
        ),
        ("f32", "param stack = 2; let zeros = 1; let _ = 4; y = stack + zeros + _", "7"),
        ("f32", "fn topk(x) = x + 1; fn if(x) = 2 * x; y = if(topk(1))", "4"),
    ]);
}
