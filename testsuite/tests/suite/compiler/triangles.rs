//! Lengths and trips that depend on a loop's variable.

use tensim_compiler::Pass;
use tensim_testsuite::differential::{Subject, machine, typical_with};

use super::typical;

const HEADER: &str = "input a, b: f32[40, 40]; output y: f32[40, 40]\n";

#[test]
fn a_factorisation_gives_the_bits_of_the_oracle_on_any_machine() {
    let text = "input a: f64[40, 40]; output l: f64[40, 40]
        var s: f64[40, 40] = matmul(a, a.T)
        for i in 0..40 {
          for j in 0..i { l[i, j] = (s[i, j] - matmul(l[i, ..j], l[j, ..j])) / l[j, j] }
          l[i, i] = sqrt(s[i, i] - sum(l[i, ..i] * l[i, ..i]))
        }";
    let subject = Subject::parse(text, &[]).unwrap();
    let shared = machine("typical", &["cores=4", "vector.lanes=1", "vector.startup=2000"]).unwrap();
    let (roomy, cramped) = (typical(), typical_with(1).unwrap());
    let builds = [(&roomy, &[][..]), (&roomy, &Pass::ALL), (&cramped, &[]), (&shared, &[])];
    subject.check(&subject.inputs(1), &builds).unwrap();
}

#[test]
fn macs_and_minimum_bytes_are_those_of_the_unrolled_loops() {
    for nest in [
        "for i in 0..40 { y[i, 0] = matmul(a[i, ..i], b[..i, i]) }",
        "for i in 0..40:3 { y[i.., 7..i] = matmul(a[i.., ..i], b[..i, 7..i]) }",
        "for i in 0..9 { for j in 2..i { y[i, j] = matmul(a[i, j..2 * i], b[j, j..2 * i]) } }",
        "for i in 0..9 { for j in 0..i:2 { y[i - 1, j] = matmul(a[j], b[i - j]) } }",
        "for i in 0..40:7 { y[..i] = attention(a[..i], b[..i + 1], b[..i + 1], causal = true, window = 9) }",
    ] {
        let unrolled = nest.replace("for i", "module m for i").replace("for j", "module n for j");
        let [looped, unrolled] = [nest, &unrolled].map(|text| {
            let subject = Subject::parse(&format!("{HEADER}{text}"), &[]).unwrap();
            let report = subject.check(&subject.inputs(2), &[(&typical(), &[])]).unwrap().remove(0);
            (report.macs, report.dram.minimum_bytes)
        });
        assert_eq!(looped, unrolled, "{nest}");
    }
}

#[test]
fn traffic_follows_the_triangle_and_not_the_square() {
    let text = "input a: f32[1024, 1024]; output y: f32[1024]
        for i in 0..1024 { y[i] = sum(a[i, ..i + 1]) }";
    let dram = Subject::parse(text, &[]).unwrap().time(&typical(), &[]).unwrap().dram;
    assert_eq!(dram.minimum_bytes, 4 * (1024 * 1025 / 2 + 1024));
    assert!(dram.read_bytes * 10 < dram.minimum_bytes * 11, "{}", dram.read_bytes);
}

#[test]
fn an_output_that_a_skipped_loop_would_fill_keeps_its_zeros() {
    let text = format!(
        "{HEADER}var t: f32[40, 40]
         for i in 0..3 {{ for j in 0..i {{ t = a * b }}; y[i] = t[i] + 1 }}"
    );
    let subject = Subject::parse(&text, &[]).unwrap();
    subject.check(&subject.inputs(3), &[(&typical(), &[]), (&typical(), &Pass::ALL)]).unwrap();
}
