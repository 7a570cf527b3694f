//! `.if`, `.rept`, `.assert` and `.buffer`, and the operators that came with them.

use tensim_isa::program::Named;

use crate::errors::refused;
use crate::{attempt, program};

/// The immediates of a program that only moves numbers. `|` starts a line.
fn moved(text: &str, defines: &[(&str, &str)]) -> String {
    let text = text.replace(" | ", "\n").replace("show ", "move.i64 r1, ");
    let code = attempt(&text, defines).1.unwrap_or_else(|errors| panic!("{errors:#?}")).code;
    Vec::from_iter(code.iter().map(|it| it.to_string().replace("move.i64 r1, ", ""))).join(" ")
}

#[test]
fn comparisons_and_functions_give_integers() {
    let text =
        "show 1 + 1 == 2 | show 3 & 1 != 1 | show !0 && 2.5 >= 2 | show 0 && 1 / 0 | show 7 || x
                show min(4, -2, 9) | show max(min, 3) | .equ min = 8 | show quant8 == i8";
    assert_eq!(moved(text, &[]), "1 0 1 0 1 -2 8 1");
}

#[test]
fn one_arm_is_taken_and_defines_choose_it() {
    let text = ".equ N = 1 | .equ T = f16 | .if N > 2 | .equ X = 10 | .elif T == f16 | .equ X = 20
                .if N | show 1 | .else | show 2 | .endif | .else | .equ X = 30 | .endif | show X";
    assert_eq!(moved(text, &[]), "1 20");
    assert_eq!(moved(text, &[("N", "0")]), "2 20");
    assert_eq!(moved(text, &[("N", "3")]), "10");
    assert_eq!(moved(text, &[("T", "bf16"), ("X", "5")]), "5");
}

#[test]
fn each_trip_has_its_own_counter_and_labels_and_sees_those_around_it() {
    let text =
        ".macro rows n | .rept n, i | .rept i, j | .equ AT = 10 * i + j | here: show AT + here
                .endr | .endr | .endm | rows 3 | .rept 0 | show 9 | .endr";
    assert_eq!(moved(text, &[]), "10 21 23");
    let lines = |text| Vec::from_iter(program(text).origins.iter().map(|origin| origin.line));
    assert_eq!(lines(".macro m\nsync\n.endm\n.rept 2\nsync\nm\n.endr"), [5, 6, 5, 6]);
}

#[test]
fn buffers_follow_each_other_in_their_memory() {
    let text = ".input x: i8[1] | .buffer a: f16[3], nbin | .buffer b: f32[2, 2], sb
                .buffer c: i8[1], nbin | .buffer d: i8[4], nbin, at = 100 | .buffer e: i8[1], nbin
                .buffer f: i8[1], dram | show a | show b | show c | show e | show f";
    assert_eq!(moved(text, &[]), "0 0 8 104 64");
    assert_eq!(program(".buffer b: f32[2, 2], sb\nhalt").needs.bytes, [0, 0, 16, 0]);
}

#[test]
fn an_address_is_anchored_to_the_one_name_that_it_adds_to() {
    let anchor = |line: &str| {
        let text = format!(".input x: i8[4]\n.input y: i8[4]\n.equ MID = y + 2\n{line}");
        program(&text).anchors.get(&0).copied()
    };
    for line in ["load.i8 r1, dram[r2 + MID - 1]", "move.i64 r1, y", "store.i8 dram[y], x"] {
        assert_eq!(anchor(line), Some(Named::Symbol(1)), "{line}");
    }
    for line in ["move.i64 r1, y - x", "move.i64 r1, 2 * y", "store.i8 dram[64], y"] {
        assert_eq!(anchor(line), None, "{line}");
    }
}

#[test]
fn each_fault_names_its_cause() {
    for (text, start) in [
        (".if 1 | halt", "[1] this `.if` has no `.endif`"),
        (".if 1 | .else | .else | .endif", "[3, 1] expected `.endif`, found `.else`"),
        (".rept 2 | .endif", "[2, 1] expected `.endr`, found `.endif`"),
        ("halt | .else", "[2] `.else` follows no `.if`"),
        (".if 1 < 2 < 3 | .endif", "[1] expected `,`, found `<`"),
        (".if 0 | .else 1 | .endif", "[2] too many operands for `.else`"),
        (".if 0 | halt halt halt | .endif", "[2] expected `,`"),
        (".if N | .endif | .equ N = 1", "[1] unknown name `N`; `.if` and `.rept` know only"),
        (".equ N = 0 | .rept 1 | .if N | .endif | .equ N = 1 | .endr", "[3, 2] this uses a name"),
        (".if 0.5 | .endif", "[1] expected a constant integer"),
        (".rept -1 | .endr", "[1] cannot repeat -1 times"),
        (".rept 1 << 100 | .endr", "[1] macros, repeats and includes expand to more than"),
        (".rept 99 | jump nowhere | .endr", "[2, 1] unknown name `nowhere`"),
        (".rept 1 | .macro m | .endm | .endr", "[2] `.macro` cannot stand inside a `.rept`"),
        (".assert b <= 4, \"too big\" | .equ b = 5", "[1] assertion failed: too big; it compares"),
        ("move.i64 r1, abs(1)", "[1] unknown function `abs`"),
        (".buffer a: i8[4]", "[1] `.buffer` lacks its operand `memory`"),
        (".buffer a: i32[4], sb, at = 2", "[1] `a` is at 0x2"),
        (".buffer a: i8[4], sb | load.i8 r1, nbin[a]", "[2] `a` is a buffer in sb"),
        (".output y: i8[4], init = 1", "[1] an output can only start at 0"),
    ] {
        refused(&text.replace(" | ", "\n"), start);
    }
}
