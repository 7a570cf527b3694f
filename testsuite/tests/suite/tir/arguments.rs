//! Arguments, states and inputs within outputs.

use tensim_compiler::back::isa::emit;
use tensim_compiler::tensor::Alias;
use tensim_isa::Unit;
use tensim_sim::Step;

use super::Tir;
use super::errors::assert_refused;
use super::text::assert_round_trips;

#[test]
fn every_form_reads_back_and_no_word_is_reserved() {
    let text = r#"arg arg in -2..9
arg "in" in 1..3
input past: f32[2, 1] below 5 within present
output present: f32[2, 4]
state state: f32[9]
workload bytes 8 * arg - 3 * "in" + 40 f32 2 * (arg * "in") + max(arg, 0)
layer "only" kind elementwise macs (arg + 2) / 3

buffer b: f32[9] in nbin
"#;
    let body = "loadv b[:\"in\"], state[:\"in\"]\nif arg > 0 { storev state[:arg], b[:arg] }";
    let tir = Tir::new(&format!("{text}{body}"));
    assert!(tir.program.to_string().starts_with(text), "{}", tir.program);
    assert_round_trips(&tir);
}

#[test]
fn a_program_must_be_right_at_every_value() {
    assert_refused(&[
        (
            "arg n in 0..188; loadv a, x[n +: 64, :]",
            "loadv",
            "index 250 is outside dimension 0 of `x[250, 64]`; with n = 187",
        ),
        ("arg n in 0..9; loadv a[:n - 1, :], x[:n - 1, :]", "loadv", "length -1; with n = 0"),
        ("arg n in 0..9; for i in 0..n { fill a[64 - i, :], 0 }", "fill", "with n = 1, i = 0"),
        ("arg n in 0..9; fill a, n", "fill", "must not depend on a loop or an argument"),
        ("arg n in 4..4", "n", "4..4 is empty"),
        (
            "arg n in 0..4; arg m in 0..n",
            "n",
            "must not depend on a loop's variable or an argument",
        ),
        ("arg n in 0..4; var v: f32[n]", "n", "or an argument"),
        ("for i in 0..2 { arg n in 0..4 }", "arg", "belongs outside every loop"),
        ("args n in 0..4", "args", "expected `arg` or `for`"),
        ("arg n in 0..4; workload bytes n % 2", "n % 2", "a count is made of"),
        ("for i in 0..2 { layer l macs i }", "i", "a count is made of"),
        ("layer l kind produce", "produce", "did you mean `product`?"),
    ]);
}

#[test]
fn an_input_lies_within_one_output_that_has_room() {
    assert_refused(&[
        ("input p: f32[2, 64] within x", "p", "`x`, which is not an output"),
        ("input p: f32[2, 65] within y", "p", "does not fit within `y` (f32[64, 64])"),
        ("input p: f16[2, 64] within y", "p", "does not fit"),
        ("input p: f32[64] within y", "p", "does not fit"),
        ("input p: f32[2, 2] within y; input q: f32[1, 1] within y", "q", "where `p` does"),
        ("input p: f32[64, 64] within y; loadv c, p", "loadv", "only be used as a part of that"),
    ]);
}

#[test]
fn arguments_share_the_registers_with_loops() {
    let nest = |arguments: usize, loops: usize| {
        let declared: String = (0..arguments).map(|at| format!("arg a{at} in 0..99\n")).collect();
        let open: String =
            (0..loops).map(|at| format!("for i{at} in 0..min(a{at} + 1, 1) {{\n")).collect();
        let terms = (0..arguments).map(|at| format!(" + a{at} * (i{} + {at})", at % loops));
        let (sum, close) = (terms.collect::<String>(), "}\n".repeat(loops));
        let head = "output y: i64[]; buffer b: i64[] in nbin";
        Tir::new(&format!("{declared}{head}\n{open}fill b, 0{sum}; storev y, b\n{close}"))
    };
    let names = Vec::from_iter((0..28).map(|at| format!("a{at}")));
    let given = Vec::from_iter(names.iter().map(String::as_str).zip(1..));
    let expected: u64 = (0..28).map(|at| (at + 1) * at).sum();
    assert_eq!(nest(28, 12).outputs_at(&given)[0].1.element(0), expected);

    let tir = nest(29, 12);
    let error = emit(&tir.placed(), &tir.sources, &tir.machine).unwrap_err();
    assert_eq!(error.message, "41 arguments, loops and references are in use at once, above 40");
}

#[test]
fn rle_knows_an_arguments_range() {
    let loads = |range: &str| {
        let tir = Tir::new(&format!(
            "arg n in {range}; state s: i32[8]; buffer a: i32[] in nbin; buffer b: i32[] in nbin
             fill b, 7; loadv a, s[0]; storev s[n], b; loadv a, s[0]; storev s[7], a"
        ));
        let mut loads = 0;
        tir.optimised(Alias::Merge).trace_at(&[("n", 1)], &mut |step| {
            loads += u32::from(matches!(step, Step::Tensor(op) if op.unit == Unit::Load));
        });
        loads
    };
    assert_eq!([loads("1..8"), loads("0..8")], [1, 2]);
}
