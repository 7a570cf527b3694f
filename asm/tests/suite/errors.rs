//! Bad input: each fault gives one error, at its line.

use crate::{attempt, errors, program};

#[track_caller]
pub fn refused(text: &str, start: &str) {
    let errors = errors(text);
    assert!(errors.len() == 1 && errors[0].starts_with(start), "{errors:#?}");
}

#[test]
fn several_errors_come_in_order_with_suggestions() {
    let text = "gemn t0, t1, t2\nloop: add.i64 r1 r1, 1\njump loop\njump lop\n.inptu x: f16[1]\n\
                move.i64 r1, x\n.equ ROWS = 1\nmove.i64 r1, ROW";
    let expected = [
        "[1] unknown instruction `gemn`; did you mean `gemm`?",
        "[2] expected `,`, found `r1`",
        "[4] unknown name `lop`",
        "[5] unknown directive `.inptu`; did you mean `.input`?",
        "[8] unknown name `ROW`; did you mean `ROWS`?",
    ];
    assert_eq!(errors(text), expected);
}

#[test]
fn a_label_spelled_like_a_register() {
    refused("halt\nr1: halt\njump r1", "[2] `r1` is spelled like a register");
    refused("t99: halt", "[1] `t99` is spelled like a register");
}

#[test]
fn immediates_stop_at_the_ends_of_their_type() {
    for (dtype, min, max) in [("i8", -128, 127), ("u8", 0, 255), ("i64", i64::MIN, i64::MAX)] {
        for (end, past) in [(min, "- 1"), (max, "+ 1")] {
            for value in [format!("{end}"), format!("{end} + b - a - 1")] {
                program(&format!("a: move.{dtype} r1, {value}\nb:"));
                let errors = errors(&format!("a: move.{dtype} r1, {value} {past}\nb:"));
                assert!(errors[0].ends_with(&format!("from {min} to {max}")), "{errors:?}");
            }
        }
    }
    refused("a: jump a + 2", "[1] 2 is not from 0 to 1");
    refused("move.f16 r1, 65520", "[1] 65520 is beyond the largest finite f16");
}

#[test]
fn a_count_of_cores_is_stated_once_and_in_range() {
    refused(".cores 0", "[1] 0 is not from 1 to 1024");
    refused(".cores 1025", "[1] 1025 is not from 1 to 1024");
    refused(".cores 2\n.cores 2", "[2] `.cores` is stated twice");
}

#[test]
fn an_error_in_a_macro_shows_the_calls() {
    let text = ".macro inner x\nmove.i8 r1, x\n.endm\n.macro outer\ninner 300\n.endm\nouter";
    refused(text, "[2, 5, 7] 300 does not fit i8");
}

#[test]
fn each_fault_names_its_cause() {
    for (text, start) in [
        ("add r1, r1, 1", "[1] `add` lacks its suffix `ty`"),
        ("gemm.acc.acc t0, t1, t2", "[1] unexpected suffix `.acc`"),
        ("reduce.avg t0, t1", "[1] unknown instruction `reduce.avg`"),
        ("gemm t0, t1", "[1] `gemm` lacks its operand `b`"),
        ("conv t0, t1, t2, strid = 2", "[1] `conv` has no operand `strid`; did you mean `stride`?"),
        ("conv t0, t1, t2, pad = (1, 1)", "[1] expected (top, left, bottom, right)"),
        ("shl.f32 r1, r1, 1", "[1] `shl` does not take f32"),
        ("loadv.dram.sb t0, t1", "[1] `loadv` copies to a scratchpad from dram"),
        ("move.i64 r64, 0", "[1] there is no `r64`"),
        ("move.i64 r1, 1 / 0", "[1] division by zero"),
        ("move.i64 r1, 1 << 127", "[1] the result does not fit"),
        ("move.i64 r1, 12ab", "[1] `12ab` is not a number"),
        ("tensor.f16 t0, sb[r1 * 2], ()", "[1] an operand can only add one register"),
        ("tensor.f16 t0, sb[0], (1, 2), (1)", "[1] a shape of rank 2 needs as many strides"),
        ("tensor.f16 t0, sb[0], (1,1,1,1,1,1,1,1,1)", "[1] a tensor has at most 8 dimensions"),
        (".equ A = B\n.equ B = A", "[2] `A` is defined in terms of itself"),
        ("a:\na:", "[2, 1] `a` is defined twice"),
        (".input x: f32[4]\n.var y: i8[1], at = 15", "[2] `y` at 0xf overlaps `x`"),
        (".input x: f32[4], at = 2", "[1] `x` is at 0x2, which is not a multiple of 4"),
        (".input x: f32[1 << 40, 1 << 40]", "[1] `x` does not end below"),
        (".const c: i8[2]\n.data 1", "[1] `c` takes 2 bytes, and is given 1"),
        (".const c: i8[2]\n.data 1, 2, 3", "[2] this is more than the 2 bytes of `c`"),
        (".const c: i8[2]\n.hex \"0g00\"", "[2] expected pairs of hexadecimal digits"),
        (".data 1", "[1] `.data` follows no `.const`"),
        (".layer \"open", "[1] this quoted name is not closed"),
        (".macro m\nm\n.endm\nm", "[2, 4] this macro calls itself"),
        (".macro m\nhalt", "[1] this macro has no `.endm`"),
        (".include \"missing.tasm\"", "[1] cannot read missing.tasm"),
    ] {
        refused(text, start);
    }
}

#[test]
fn an_unused_define_is_an_error() {
    let errors = attempt(".equ ROWS = 1", &[("ROW", "2")]).1.unwrap_err();
    assert_eq!(errors[0].message, "`-D ROW` matches no `.equ`");
    assert_eq!(errors[0].help, ["did you mean `ROWS`?"]);
}

#[test]
fn runaway_input_meets_a_limit() {
    refused(
        &format!("move.i64 r1, {}1", "-".repeat(100_000)),
        "[1] operators and definitions nest",
    );
    let chain: String = (0..2000).map(|n| format!(".equ A{n} = A{}\n", n + 1)).collect();
    assert!(errors(&(chain + ".equ A2000 = 0"))[0].contains("nest more than 500 deep"));
    let doubling = (1..40).map(|n| format!(".macro m{n}\nm{0}\nm{0}\n.endm\n", n - 1));
    let bomb = format!(".macro m0\nhalt\n.endm\n{}m39", doubling.collect::<String>());
    assert!(errors(&bomb)[0].contains("expand to more than 32 MiB"));
    assert_eq!(errors(&"oops\n".repeat(1000)).last().unwrap(), "[] stopped after 50 errors");
}
