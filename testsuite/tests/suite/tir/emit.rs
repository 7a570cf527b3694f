//! The quality of scalar code, and what happens when registers run short.

use tensim_isa::Instr;

use super::Tir;
use super::random::unrolled;

const HEAD: &str = "input x: i32[4096]; output y: i32[4096]; buffer a: i32[4096] in nbin\n";

/// The mnemonics of the first loop to end.
fn innermost_loop(body: &str) -> String {
    let code = Tir::new(&format!("{HEAD}{body}")).compile().code;
    let back = |(at, instr): (usize, &Instr)| {
        Some(instr.target()?.0 as usize..at + 1).filter(|r| !r.is_empty())
    };
    let range = code.iter().enumerate().find_map(back).unwrap();
    code[range].iter().map(|instr| instr.row().mnemonic).collect::<Vec<_>>().join(" ")
}

#[test]
fn only_what_changes_stays_in_a_loop() {
    let body = "for i in 0..9 { for j in 0..9 {
        let n = min(8, 60 - 7 * i)
        loadv a[:n], x[64 * i + j + 1 +: n]
        storev y[64 * i + j + 9 +: n], a[:n]
    } }";
    assert_eq!(innermost_loop(body), "mult add tensor loadv tensor storev add less branch");
}

#[test]
fn both_arms_share_a_descriptor() {
    let body = "for k in 0..9 { if k == 0 { fill a[k +: 2], 0 } else { fill a[k +: 2], 1 } }";
    assert_eq!(innermost_loop(body), "mult tensor branch fill jump fill add less branch");
}

#[test]
fn what_could_fault_stays_behind_its_guard() {
    let body = "for i in 0..3 { for j in 0..3 {
        if i > j { fill a[8 / i +: i - 1], 7 }
        for k in 0..i { fill a[i - 1 +: 6 % i], 8 }
    } }";
    let tir = Tir::new(&format!("{HEAD}fill a, 0\n{body}\nstorev y, a"));
    assert_eq!(tir.outputs(), unrolled(&tir).outputs());
}

#[test]
fn hundreds_of_invariants_in_a_deep_nest_still_compile() {
    let open: String = (0..30).map(|n| format!("for v{n} in i..i + 1 {{\n")).collect();
    let line = |n| {
        format!(
            "addv a[i * {n} +: j + {n} % 3], a[v{} * {n} + j +: j + {n} % 3], i * j * {n}\n",
            n % 30
        )
    };
    let (lines, close) = ((0..300).map(line).collect::<String>(), "}\n".repeat(32));
    let body = format!("for i in 0..3 {{\n{open}for j in 0..3 {{\n{lines}{close}");
    let tir = Tir::new(&format!("{HEAD}loadv a, x\n{body}storev y, a"));
    assert_eq!(tir.outputs(), unrolled(&tir).outputs());
}

#[test]
fn calls_and_kernels_reuse_registers() {
    let call = |n| format!("bump(a[{n} +: 4], a[{} +: 4])\n", 2 * n);
    let proc = "proc bump(to: i32[4], of: i32[4]) { for i in 0..4 { addv to[i], of[3 - i], i } }";
    let calls: String = (0..200).map(call).collect();
    let tir = Tir::new(&format!("{HEAD}{proc}\nloadv a, x\n{calls}storev y, a"));
    assert_eq!(tir.outputs(), unrolled(&tir).outputs());
}
