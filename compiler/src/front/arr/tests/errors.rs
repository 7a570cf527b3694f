//! What users are told, and where.

use super::{lower, try_lower};

const ARRAYS: &str = "input a: f32[4, 3]; input h: f16[4, 3]; output y: f32[4, 3]\n";

/// Each error as its message, then the text and remark of each label.
fn errors(source: &str) -> Vec<String> {
    let source = format!("{ARRAYS}{source}");
    let errors = try_lower(&source, &[]).map(drop).expect_err(&source).into_iter().map(|error| {
        let labels = error.labels.iter().map(|(span, remark)| {
            format!(" | {} {remark}", &source[span.start..span.end]).trim_end().to_owned()
        });
        error.message.clone() + &labels.collect::<String>()
    });
    errors.collect()
}

#[test]
fn both_operands_are_shown() {
    for (source, expected) in [
        ("y = a + h", "mismatched types: f32 and f16 | a f32[4, 3] | h f16[4, 3]"),
        ("y = matmul(a, -a)", "`matmul` of 3 columns by 4 rows | a f32[4, 3] | -a f32[4, 3]"),
        ("y = a.T", "the shape [3, 4] does not broadcast to [4, 3] | a.T f32[3, 4] | y f32[4, 3]"),
        (
            "[0..4, 0..3] y = a@(1, 0)",
            "index 4 is outside axis 0, of length 4 | a f32[4, 3] | [0..4, 0..3] under this region",
        ),
        (
            "y = softmax(a, 2)",
            "in `softmax`: f32[4, 3] has no axis 2 | a f32[4, 3] | 2 the number 2",
        ),
    ] {
        assert_eq!(errors(source), [expected]);
    }
}

#[test]
fn each_fault_is_reported_once() {
    assert_eq!(
        errors("let t = b\ny = t + 1\ny = exq(a)"),
        ["unknown name `b` | b", "unknown function `exq` | exq"]
    );
    assert_eq!(
        errors("y = * a\nfor i in 0..2 {\nlet = 1\n}\ny = a a"),
        [
            "expected an expression, found `*` | *",
            "expected a name, found `=` | =",
            "expected an operator or the end of the line, found `a` | a",
        ]
    );
}

#[test]
fn faults_name_their_cause() {
    let doubling: String =
        (1..40).map(|n| format!("fn f{n}(x) = f{0}(x) + f{0}(x)\n", n - 1)).collect();
    for (source, cause) in [
        ("a = y", "cannot be assigned"),
        ("let a = 1", "defined twice"),
        ("y = (a", "never closed"),
        ("y = a@(0, 1)", "none is in force"),
        ("[0..4, 0..3] y = softmax(a)", "not element-wise"),
        ("[0..4] y = a", "has 1 dimensions"),
        ("[0..2, 0..3] { let t = a + 1; y = t@(1, 0) }", "only the elements"),
        ("for i in 0..4 { y[0..i:2] = 1 }", "takes no step"),
        ("for i in 0..4 { var t: f32[i] }", "changes with each trip"),
        ("for i in 0..5 { y[i] = 1 }", "index 4 is outside"),
        ("for i in 0..2 { y[i * i] = 1 }", "whole multiples"),
        ("for i in 0..2 { let t = a }; y = t", "unknown name"),
        ("for i in 0..1 << 40 { y += i }", "at most 4194304 values"),
        ("var t: f32[7 / 2]", "found the number 3.5"),
        ("var t: i8; t = 128", "128 is not a value of i8"),
        ("let t = h * 1e9", "not a value of f16"),
        ("y = sum(a, axes = 1)", "no argument `axes`"),
        ("y = matmul(a)", "needs its argument `b`"),
        ("const c: f32[2] = [1, 2, 3]", "a list of 2"),
        ("fn f(x) = f(x); y = f(a)", "calls itself"),
        ("var t: f32[1 << 30, 1 << 30]", "2^48"),
        ("var t: f32[1, 1, 1, 1, 1, 1, 1, 1, 1]", "dimensions"),
        ("y = 2 ** 63", "overflows"),
        ("y = 1e999", "too large"),
        ("y = pad(a, 9223372036854775807)", "2^48"),
        ("y = pad(a, 2 ** 40)", "[2199023255556, 2199023255555]"),
        ("y[arange(4)][0] = 1", "a copy of some elements"),
        ("y[arange(4), ..][..2] = 1", "a copy of some elements"),
        ("y[arange(2)] = a", "does not broadcast to [2, 3]"),
        ("y[arange(2), arange(3)] = 1", "do not broadcast together"),
        ("y[a[0] > 0] = 1", "must be integers, not bool"),
        ("let i = arange(4); [0..4, 0..3] y[i] = a", "a scatter is not element-wise"),
        ("y[0..0, arange(1)][0] = 1", "a copy"),
        ("y[0..0][arange(1)] = 1", "an empty axis"),
        ("let t = argmax(a[0..0])", "no extreme"),
        ("let t = argmax(zeros(200), dtype = i8)", "i8 cannot hold"),
        ("let v, i = topk(a, 4)", "length 3 has no top 4"),
        ("y = topk(a, 3)", "found (f32[4, 3], i32[4, 3])"),
        ("let t, u, v = topk(a, 1); y = t + v", "expected 3 results"),
        ("y = bitcast(h, f32)", "f16 has 16 bits, but f32 has 32"),
        ("y = stack([a[0], a[.., 0]])", "one shape"),
        ("y = tril(a[0])", "takes matrices"),
        ("y = tril(a, 0.5)", "one whole number"),
        ("if a[0, 0] > 0 { let t = a }; y = t", "not known at compile time"),
        ("for i in 0..2 { if i == 0 { y = a } }", "not known at compile time"),
        ("if 1 { y = a }", "`true` or `false`"),
        ("if true { param p = 1 }", "outside every block"),
        ("if true { import \"b.arr\" }", "outside every block"),
        ("for i in 0..2 { if true { input b: f32 } }", "outside every block"),
        ("else { y = a }", "found `else`"),
        ("return a", "outside every function"),
        ("fn f(x) { if true { return x } }", "can end without a `return`"),
        ("fn f(x) { for i in 0..2 { return x }; return x }", "cannot leave a loop"),
        ("fn f(x) { return x; let t = x }", "can never run"),
        ("y = convert(h, f32, round = nearest)", "even"),
        (&format!("y = {}a", "-".repeat(100_000)), "nest"),
        (&format!("y = a{}", ".T".repeat(100_000)), "nest"),
        (&format!("y = {}a{}", "(".repeat(1000), ")".repeat(1000)), "nest"),
        (&format!("fn f0(x) = x\n{doubling}y = f39(1)"), "expand"),
    ] {
        let errors = errors(source);
        assert!(errors.len() == 1 && errors[0].contains(cause), "{cause}: {errors:?}");
    }
}

#[test]
fn a_sum_may_be_very_long() {
    let program = lower(&format!("{ARRAYS}y = a{}", " + a".repeat(5000)));
    let reads: usize = program.statements().map(|statement| statement.op.reads().len()).sum();
    assert_eq!(reads, 5000 + program.statements().count());
}

#[test]
fn an_empty_file_is_not_a_program() {
    assert_eq!(try_lower("", &[]).unwrap_err()[0].message, "the program has no `output`");
}
