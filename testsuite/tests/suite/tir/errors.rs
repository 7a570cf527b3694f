//! Each fault is reported at its place, with its cause.

use tensim_isa::Machine;

use super::Tir;

const HEAD: &str = "input x: f16[250, 64]; const k: f16[64]; output y: f32[64, 64]
buffer a: f16[64, 64] in nbin; buffer b: f16[64, 64] in sb; buffer c: f32[64, 64] in nbout\n";

/// The text that each error points at, then its message and help.
fn errors(body: &str) -> Vec<(String, String)> {
    let Err((errors, sources)) = Tir::read(&format!("{HEAD}{body}"), &[], Machine::default())
    else {
        panic!("accepted: {body}");
    };
    let shown = errors.into_iter().map(|error| {
        let span = error.labels[0].0;
        let place = sources.get(span.file).text[span.start..span.end].to_owned();
        (place, format!("{}; {}", error.message, error.help.join("; ")))
    });
    shown.collect()
}

#[track_caller]
pub fn assert_refused(cases: &[(&str, &str, &str)]) {
    for (body, place, cause) in cases {
        let errors = errors(body);
        let is_right = errors.len() == 1 && errors[0].0.starts_with(place);
        assert!(is_right && errors[0].1.contains(cause), "{body:.200}: {errors:?}");
    }
}

#[test]
fn faults_of_the_text() {
    assert_refused(&[
        ("lodv a, x", "lodv", "did you mean `loadv`"),
        ("add a, a, a", "add", "scalar core"),
        ("gemm c, a", "gemm", "lacks its operand `b`"),
        ("gemm.ac c, a, b", "gemm.ac", "did you mean `acc`"),
        ("fill aa, 0", "aa", "`aa` is not declared"),
        ("fill a[0], 0", "a[0]", "2 dimensions, not 1"),
        ("fill a, 1 +", "", "expected an expression"),
        ("for i in 0..2 { buffer t: i8[1] in nbin }\nfill t, 0", "t", "not declared"),
        ("buffer a: f16[1] in nbin", "a", "declared twice"),
        ("buffer t: f15[1] in nbin\nfill t, 0", "f15", "not a type"),
        ("buffer t: f16[1] in nbinn", "nbinn", "did you mean `nbin`"),
        ("buffer t: f16[1]", "t", "needs a memory"),
        ("buffer t: f16[1 << 40, 1 << 40] in dram", "f16", "2^62"),
        ("const t: i8[2] = [1, 200]", "200", "does not fit i8"),
        ("const t: i8[2] = [1]", "[1]", "2 elements, and is given 1"),
        ("if 1 { input t: i8[2] }", "input", "belongs outside"),
        ("for i in 0..4 step 0 {}", "0", "at least 1"),
        ("let n = 4 / (2 - 2)", "4 /", "divides by zero"),
        ("let n = (1 << 62) * 2", "(1 <<", "overflows"),
        ("let n = 9223372036854775808", "9", "too large"),
        ("fill a[r, r] for (r: 4), 0", "r", "in two indices"),
        ("fill a[r * r, 0] for (r: 4), 0", "r * r", "constant step"),
        ("proc f(t: f16[2]) {}\nf(a[0, :3])", "a[0", "must be f16[2], not f16[3]"),
        ("proc f() { f() }\nf()", "f()", "calls itself"),
    ]);
}

#[test]
fn faults_of_operations() {
    assert_refused(&[
        ("gemm c, b, a", "gemm", "must be in nbin, not sb"),
        ("loadv c, x[:64, :]", "loadv", "must have type f32, not f16"),
        ("loadv.sb.dram a, x[:64, :]", "loadv", "must be in sb"),
        ("gemm c, a[:, :32], b", "gemm", "must be [32, 64], not [64, 64]"),
        ("storev k, a[0, :]", "storev", "`k` is a constant"),
        ("for i in 0..2 { fill a, i }", "fill", "must not depend on a loop"),
        ("buffer t: i8[1] in nbin\nfor i in 0..200 { fill t, i }", "fill", "cannot hold 199"),
        ("view v: f16[65, 64] of a", "v", "0..8320 of `a`, which has 8192"),
        ("buffer t: f16[2, 2] strides (1, 1) in nbin", "t", "overlaps itself"),
        ("a = b", "a = b", "not a reference"),
        ("ref p = a\np = b", "p = b", "f16 in nbin, not f16 in sb"),
        ("ref p = a[0, :]\np = a[:, 0]", "p = a", "strides [1], not [64]"),
        ("ref p = a\nif 1 { buffer t: f16[64, 64] in nbin; p = t }", "p = t", "would outlive"),
    ]);
}

#[test]
fn faults_on_one_trip_are_found_among_any_number() {
    let (far, nest) = ("for i in 0..1 << 50", "for j in 0..1 << 40 { for l in 0..j {");
    assert_refused(&[
        ("for i in 0..250 step 64 { loadv a, x[i +: 64, :] }", "loadv", "255 is outside"),
        (&format!("{far} {{ fill a[i % 65, :], 0 }}"), "fill", "with i = 64"),
        (&format!("{far} {{ if i == 123456789 {{ gemm c, b, a }} }}"), "gemm", "i = 123456789"),
        (&format!("{far} {{ fill a[0, :min(1, 9 - i % 11)], 0 }}"), "fill", "has length -1"),
        (&format!("{far} {{ fill a[1 / (i - 5) * 0 + 1 / (i - 7) % 1, :], 0 }}"), "fill", "i = 7"),
        (&format!("{far} {{ movev a[:i % 3, :], b[:i % 2 * (i % 3), :] }}"), "movev", "i = 2"),
        (&format!("{far} {{ {nest} fill a[l / 1000, :], 0 }} }} }}"), "fill", "is outside"),
    ]);
    Tir::new(&format!("{HEAD}{far} {{ if i < 64 {{ {nest} fill a[i, l % 64], 0 }} }} }} }}"));
}

#[test]
fn limits_are_met_quickly() {
    let chain = |link: &dyn Fn(usize) -> String| (1..60).map(link).collect::<String>();
    let lets = chain(&|n| format!("let v{n} = min(v{0}, v{0} * 2)\n", n - 1));
    let procs = chain(&|n| format!("proc f{n}() {{ f{0}(); f{0}() }}\n", n - 1));
    assert_refused(&[
        (&format!("let n = 1{}", " + 1".repeat(20_000)), "1", "nests more than"),
        (&format!("if 0 {{}}{}", " else if 0 {}".repeat(20_000)), "0", "nests more than"),
        (&format!("for v0 in 0..9 {{\n{lets}}}"), "min", "more than 500 terms"),
        (&format!("proc f0() {{}}\n{procs}f59()"), "f", "calls expand"),
    ]);
}

#[test]
fn several_faults_are_reported_at_once() {
    assert_eq!(errors("fill a,, 0\nlet = 3\nfill a, 0").len(), 2);
    assert_eq!(errors("fill q, 0\nlet n = m\nfill a, n").len(), 2);
}

#[test]
fn an_empty_file_is_no_program() {
    let (errors, _) = Tir::read("# nothing\n", &[], Machine::default()).err().unwrap();
    assert_eq!(errors[0].message, "test.tir has no statements");
}

#[test]
fn a_tile_that_strays_on_one_irregular_trip_is_found() {
    // No range of trips rules this out, and only one trip makes the remainder 1.
    let index =
        |trips| format!("for i in 1..{trips} {{ fill c[(i * 3 % 65537 == 1) * 64, :], 0 }}");
    assert_refused(&[(&index(60_000), "fill", "with i = 21846")]);
    assert!(Tir::read(&format!("{HEAD}{}", index(21_846)), &[], Machine::default()).is_ok());
}
