//! `--check` on mistakes planted in a flash-attention kernel, and on what only looks like one.

use super::{FLASH, Folder, assert_has};

/// Plants a mistake, which a plain run lets pass. The first finding must say `message` at the line
/// that holds `blamed`.
#[track_caller]
fn catches(edits: &[(&str, &str)], message: &str, blamed: &str) {
    let folder = Folder::with(&[("flash.tasm", FLASH)]);
    edits.iter().for_each(|(from, to)| folder.edit("flash.tasm", from, to));
    let line = 1 + folder.text("flash.tasm").lines().position(|it| it.contains(blamed)).unwrap();
    folder.exits(0, "run flash.tasm -D N=256");
    let printed = folder.exits(1, "run flash.tasm -D N=256 --check").err;
    let first = printed.split("error: ").nth(1).unwrap();
    assert_has(first, &[message, &format!("--> flash.tasm:{line}:")]);
    folder.write("flash.tasm", folder.text("flash.tasm") + "; TEST: -D N=256\n");
    assert_has(&folder.exits(1, "test . --bless").out, &[message, "--check)"]);
}

#[test]
fn the_kernel_itself_is_clean_and_right() {
    let oracle = include_str!("../../../examples/flash.arr");
    let folder = Folder::with(&[("flash.tasm", FLASH), ("flash.arr", oracle)]);
    folder.exits(0, "run flash.tasm -D N=256 --check --oracle flash.arr --atol 1e-4");
}

#[test]
fn one_trip_too_many() {
    let stray = "stray tile: it takes bytes 32768..49152 from the start of";
    catches(&[("blt.i64     r2", "ble.i64     r2")], &format!("{stray} `k`"), "dram[k + r3]");
    catches(&[("blt.i64     r1", "ble.i64     r1")], &format!("{stray} `q`"), "dram[q + r3]");
}

#[test]
fn half_the_output_stride() {
    let message = "4096 of the 16384 elements of `o` are never written, first o[192, 0]";
    catches(&[("r1, D*4", "r1, D*2")], message, "storev");
}

#[test]
fn the_result_stored_into_q() {
    let edits = [
        ("r1, D*4", "r1, D*2"),
        ("tensor.f32  t23, dram[o", "tensor.f16 t23, dram[q"),
        ("storev.dram.nbout t23, t5", "convert.f16.f32 t0, t5\nstorev.dram.nbin t23, t0"),
    ];
    catches(&edits, "store into an input: this overwrites `q`", "storev");
    let folder = Folder::with(&[("flash.tasm", &FLASH.replace("dram[o +", "dram[q +"))]);
    let printed = folder.exits(1, "run flash.tasm -D N=256 --check").err;
    assert_has(&printed, &["overwrites `q`", "16384 of the 16384 elements of `o`"]);
}

#[test]
fn f16_read_as_bf16() {
    let product = [("f16  t0,", "bf16 t0,"), ("f16  t2,", "bf16 t2,"), ("f16  t20,", "bf16 t20,")];
    catches(&product, "`q` is declared as f16, but is used as bf16", "t20, dram[q");
    // Where only its address says what a tile is, the type that wrote it still does.
    let unnamed = [product[0], product[2], ("f16  t2, sb[keys]", "bf16 t2, sb[0]")];
    let declared = [("q: f16", "q: bf16"), ("queries: f16", "queries: bf16")];
    let message = "`b` reads sb[0x0] as bf16, but it was written as f16";
    catches(&[&unnamed[..], &declared].concat(), message, "gemm        t4");
}

#[test]
fn no_subtraction_of_the_maximum() {
    let edits = [("subv        t4, t4, t11", ""), ("SCALE = 0.125", "SCALE = 8")];
    catches(&edits, "is inf in f16", "convert.f16.f32");
    catches(&[edits[0], ("SCALE = 0.125", "SCALE = 16")], "is inf in f32", "expv        t4");
}

#[test]
fn two_buffers_overlapping() {
    let edit = ("total:   f32[BQ], nbout", "total: f32[BQ], nbout, at = new_top + BQ * 2");
    catches(
        &[edit],
        "this write to `new_top` covers nbout[0x18300], which is later read as part of `total`",
        "reduce.max",
    );
}

#[test]
fn a_counter_never_set() {
    catches(&[("move.i64    r1, 0", "")], "unset register: r1", "r3, r1, D*2");
}

#[test]
fn a_sum_never_cleared() {
    catches(&[("fill        t8, 0", "")], "uninitialised read: `a` includes", "multv       t8");
}

#[test]
fn what_is_meant_can_be_said() {
    let folder = Folder::with(&[]);
    let start = ".input x: f32[2]\n.output y: i32[2]\n.buffer b: f32[2], nbin\n\
                 tensor.f32 t0, dram[x], (2)\ntensor.f32 t1, nbin[b], (2)\nloadv.nbin.dram t1, t0\n";
    let bits =
        "tensor.i32 t1, nbin[b], (2)\ntensor.i32 t2, dram[y], (2)\nstorev.dram.nbin t2, t1\n";
    let half = "store.i32 dram[y], 1\n";
    let infinite = "fill t1, 0\nlogv t1, t1\nstore.i32 dram[y], 1\nstore.i32 dram[y + 4], 1\n";
    for (rest, finding, (from, to), flags) in [
        (bits, "`b` is declared as f32", ("tensor.i32 t1", "reinterpret.i32 t1"), ""),
        (half, "1 of the 2 elements of `y`", ("i32[2]", "i32[2], init = 0"), ""),
        (infinite, "element [0] of `dst` is -inf in f32, from 0.0", ("", ""), "--allow nonfinite"),
    ] {
        folder.write("k.tasm", format!("{start}{rest}"));
        assert_has(&folder.exits(1, "run k.tasm --check").err, &[finding]);
        folder.edit("k.tasm", from, to);
        folder.exits(0, &format!("run k.tasm --check {flags}"));
    }
}

#[test]
fn an_address_keeps_its_tensor_through_registers_and_files() {
    let text = ".input x: i32[16]\n.input z: i32[16]\nmove.i64 r1, x + 4\nadd.i64 r1, r1, STEP\n\
                load.i32 r2, dram[r1]\n.equ STEP = 56\ndiv.f32 r3, 1, STEP - 52";
    let folder = Folder::with(&[("k.tasm", text)]);
    folder.exits(0, "run k.tasm --check");
    assert_has(
        &folder.exits(1, "run k.tasm --check -D STEP=52").err,
        &["is inf in f32, from 1.0 and 0.0"],
    );
    folder.exits(0, "asm k.tasm -D STEP=60");
    assert_has(
        &folder.exits(1, "run k.tbin --check").err,
        &["bytes 64..68 from the start of `x`", "k.tasm:5"],
    );
}

#[test]
fn in_a_compiled_program_the_first_that_reaches_an_output_is_blamed() {
    for (body, blamed) in [
        ("y = sigmoid(x * 1000)\nz = sqrt(y - 2)", Some(4)),
        ("y = exp(x * 1000)\nz = matmul(sqrt(x), x)", Some(3)),
        ("y = where(x > 0, log(x), -inf)", None),
        ("y = where(x > -0.5, sigmoid(x * 1000), -inf)", None),
        ("let h = convert(x, f16)\ny = convert(where(h > 0, sqrt(h), 0), f32)", None),
    ] {
        let text = format!("input x: f32[8, 8]\noutput y, z: f32[8, 8]\n{body}");
        for flags in ["", "-O0", "--set nbout.size=128 --set nbin.size=256"] {
            let run = format!("run a.arr --check {flags}");
            let printed =
                Folder::with(&[("a.arr", &text)]).exits(blamed.is_some().into(), &run).err;
            assert_has(
                &printed,
                &[&blamed.map_or("reaches no output".into(), |it| format!("a.arr:{it}"))],
            );
        }
    }
}

#[test]
fn subtracting_the_least_integer_by_indices_is_no_overflow() {
    let text = "output y: i8[1]\nconst i: i32[1] = [0]\ny = -1\ny[i] -= -128";
    Folder::with(&[("a.arr", text)]).exits(0, "run a.arr --check");
}

#[test]
fn a_tensor_in_dram_is_no_address_on_chip() {
    catches(&[("nbin[queries]", "nbin[q]")], "its address names `q`, which is in dram", "nbin[q]");
}

#[test]
fn a_suite_checks_when_it_is_asked_to() {
    let folder = Folder::with(&[("k.tasm", "xor.i64 r1, r1, r1\nadd.i64 r1, r1, 1\n")]);
    folder.exits(0, "test . --bless");
    folder.edit("k.tasm", "r1, 1", "r2, 1");
    folder.exits(0, "test .");
    assert_has(&folder.exits(1, "test . --check").out, &["unset register: r2"]);
}

#[test]
fn findings_are_shown_before_the_fault_that_they_lead_to() {
    let folder = Folder::with(&[("k.tasm", "div.i64 r2, 1, r1")]);
    let printed = folder.exits(3, "run k.tasm --check --print r1@1#9").err;
    assert!(printed.find("unset register").unwrap() < printed.find("division by zero").unwrap());
}

#[test]
fn compiled_programs_may_keep_zeros_view_bits_and_saturate() {
    let array = "input x: f32[8]\noutput y, z: f32[8]\ny[..3] = x[..3]\nz = sigmoid(x * 1000)\n";
    let tensor = "input x: f32[8]\noutput y: i32[9] = 0\nbuffer b: f32[8] in nbin\n\
                  view bits: i32[8] of b\nloadv b, x\nstorev y[:8], bits\n";
    let folder = Folder::with(&[("a.arr", array), ("b.tir", tensor)]);
    folder.exits(0, "test . --bless");
    folder.exits(0, "compile a.arr -o printed.tir");
    for file in ["a.arr", "printed.tir", "b.tir"] {
        folder.exits(0, &format!("run {file} --check"));
    }
    assert_has(&folder.exits(0, "run a.arr --check").err, &["warning: first infinity or NaN"]);
    folder.edit("a.arr", "sigmoid", "exp");
    assert_has(&folder.exits(1, "run a.arr --check").err, &["error: first infinity", "a.arr:4"]);
    folder.edit("b.tir", " = 0", "");
    assert_has(&folder.exits(1, "run b.tir --check").err, &["first y[8]", "b.tir:6"]);
}
