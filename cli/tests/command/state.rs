//! States, arguments and inputs within outputs, from the command line.

use serde_json::json;

use super::{Folder, assert_has};

pub const APPEND: &str = include_str!("../../../examples/append.tir");

/// Adds `n` to a state, and returns the old value.
const COUNTER: &str = "\
.arg    n: r5, from = -3, below = 10
.state  total: i64[]
.output old: i64[]
load.i64  r1, dram[total]
store.i64 dram[old], r1
add.i64   r1, r1, n
store.i64 dram[total], r1
";

/// Appends a column to `past`, which lies in the first two of `present`'s three.
const EXTEND: &str = "\
input past: i32[2, 2] within present
input new: i32[2]
output present: i32[2, 3]
buffer b: i32[2] in nbin
loadv b, new
storev present[:, 2], b
";

fn folder() -> Folder {
    Folder::with(&[("append.tir", APPEND), ("counter.tasm", COUNTER), ("extend.tir", EXTEND)])
}

/// The bytes after a small `.npy`'s header.
fn payload(folder: &Folder, name: &str) -> Vec<u8> {
    folder.bytes(name).split_off(128)
}

#[test]
fn a_state_starts_at_zero_or_from_a_file_and_is_returned() {
    let folder = folder();
    folder.exits(0, "run counter.tasm --arg n=7 --random 1 --check --out first.npz");
    folder.exits(0, "run counter.tasm --arg n=-2 --in first.npz --out second.npz");
    folder.exits(0, "run counter.tasm --arg n=0 --in second.npz --out old.npy");
    assert_eq!(payload(&folder, "old.npy"), 5i64.to_le_bytes());

    // The output agrees, so it is the state that differs.
    let again = "run counter.tasm --in first.npz --expect second.npz --arg";
    folder.exits(0, &format!("{again} n=-2"));
    assert_has(&folder.exits(1, &format!("{again} n=1")).err, &["total"]);
    folder.exits(0, "run counter.tasm --arg n=9 --in second.npz --expect old.npy");
}

#[test]
fn an_oracle_gets_the_arguments_and_judges_the_states() {
    let folder = folder();
    folder
        .write("fixed.tasm", COUNTER.replace(".arg    n: r5, from = -3, below = 10", ".equ n = 4"));
    folder.exits(0, "run counter.tasm --arg n=3 --oracle counter.tasm --out start.npz");
    folder.exits(0, "run counter.tasm --arg n=4 --oracle fixed.tasm --in start.npz");
    assert_has(&folder.exits(1, "run counter.tasm --arg n=5 --oracle fixed.tasm").err, &["total"]);
}

#[test]
fn a_wrong_argument_is_named() {
    let folder = folder();
    for (flags, parts) in [
        ("", &["argument `past` (in 0..4096) was not given", "--arg past=4095"][..]),
        ("--arg past=4096", &["must be from 0 to 4095, not 4096"]),
        ("--arg past=-1 --timing-only", &["must be from 0 to 4095, not -1"]),
        ("--arg past=1 --arg past=1", &["`past` was given twice"]),
        ("--arg pats=1", &["no argument `pats`", "did you mean `past`?"]),
        ("--arg past=1.5", &["`1.5` is not a whole number"]),
        ("--arg past", &["expected NAME=VALUE"]),
    ] {
        folder.refuses(&format!("run append.tir {flags}"), parts);
    }
    folder.refuses("run extend.tir --arg n=1", &["it has no arguments"]);
}

#[test]
fn one_stored_program_serves_every_length() {
    let folder = folder();
    folder.exits(0, "compile append.tir -o append.tbin");
    folder.exits(0, "disasm append.tbin -o again.tasm");
    folder.exits(0, "asm again.tasm -o again.tbin");
    assert_eq!(folder.bytes("append.tbin"), folder.bytes("again.tbin"));
    for past in [0, 1, 32, 700, 4095] {
        let report = folder.report(&format!("append.tbin --arg past={past} --check"));
        assert_eq!(report, folder.report(&format!("append.tbin --arg past={past} --timing-only")));
        assert_eq!(report["arguments"], json!({ "past": past }));
        let [read, written] = [256 * (past + 1), 512];
        let dram =
            json!({ "read_bytes": read, "write_bytes": written, "minimum_bytes": read + written });
        assert_eq!(report["dram"], dram);
    }
}

#[test]
fn the_lower_bound_is_a_formula() {
    let folder = folder();
    let stated = "workload bytes 256 * (past + 3) f32 past * past / 2\nlayer sum macs min(past, 9)";
    folder.edit("append.tir", "loadv sum, row", &format!("{stated}\nloadv sum, row"));
    folder.exits(0, "compile append.tir -o append.tasm");
    for file in ["append.tir", "append.tasm"] {
        let report = folder.report(&format!("{file} --arg past=11"));
        let figures =
            [&report["dram"]["minimum_bytes"], &report["macs"], &report["layers"][0]["macs"]];
        assert_eq!(figures, [256 * 14, 60, 9]);
    }
}

#[test]
fn sweeps_tests_and_diffs_take_arguments() {
    let folder = folder();
    let cycles = [1, 700].map(|past| {
        folder.exits(0, &format!("run append.tir --arg past={past} --json {past}.json"));
        folder.report(&format!("append.tir --arg past={past}"))["cycles"].to_string()
    });
    assert_has(&folder.exits(0, "diff 1.json 700.json").out, &["argument", "past      1  700"]);

    let varied = folder.exits(0, "sweep append.tir --vary past=1,700,4096 --csv -").out;
    assert_has(
        &varied,
        &[&format!(",1,{},", cycles[0]), &format!(",700,{},", cycles[1]), "not 4096"],
    );
    let given = "sweep append.tir extend.tir --vary clock=1GHz --csv given.csv";
    folder.exits(0, &format!("{given} --arg past=700"));
    assert_has(&folder.text("given.csv"), &[&format!(",{},", cycles[1])]);
    folder.refuses(&format!("{given} --arg past=1"), &["--arg was `past=700`"]);
    folder.refuses(given, &["argument `past` (in 0..4096) of append.tir was not given"]);
    folder.refuses(&format!("{given} --arg n=1"), &["no workload has the argument `n`"]);
    folder.refuses("sweep append.tir --vary past=1,x", &["`x` is no whole number"]);

    folder.write("counter.tasm", format!("; TEST: --arg n=2\n; TEST: --arg n=3\n{COUNTER}"));
    folder.exits(0, "test counter.tasm --bless");
    assert_has(&folder.text("counter.tasm.golden"), &["total:", "--arg n=3"]);
    folder.exits(0, "test counter.tasm");
}

#[test]
fn an_input_within_an_output_takes_no_room_and_no_traffic() {
    let folder = folder();
    let copy = "input past: i32[2, 2]; input new: i32[2]; output present: i32[2, 3]
                buffer b: i32[2, 3] in nbin; loadv b[:, :2], past; loadv b[:, 2], new; storev present, b";
    folder.write("copy.tir", copy);
    folder.exits(0, "compile extend.tir -o extend.tasm");
    assert_has(&folder.text("extend.tasm"), &["within = present", ".needs dram = 88,"]);
    for file in ["extend.tir", "extend.tasm"] {
        let report = folder.report(&format!("{file} --check --oracle copy.tir"));
        assert_eq!(
            report["dram"],
            json!({ "read_bytes": 8, "write_bytes": 8, "minimum_bytes": 16 })
        );
    }
    folder.edit("extend.tir", "storev present[:, 2], b", "storev present[:1, 2], b[:1]");
    assert_has(&folder.exits(1, "run extend.tir --check").err, &["present[1, 2]"]);
}

#[test]
fn an_array_program_runs_prints_and_tunes_at_an_argument() {
    let step = "arg past in 0..16
                input row: f32[64]
                input w: f32[64, 32]
                state cache: f32[16, 32]
                output y: f32[32]
                cache[past..past + 1] = matmul(reshape(row, [1, 64]), w)
                y = sum(cache[..past + 1], axis = 0)";
    let folder = Folder::with(&[("step.arr", step)]);
    folder.exits(0, "run step.arr --arg past=0 --check --out first.npz");
    for file in ["step.tir", "step.tasm", "step.tbin"] {
        folder.exits(0, &format!("compile step.arr -o {file}"));
        let flags = "--arg past=9 --in first.npz --random 2 --check --oracle step.arr";
        assert_eq!(folder.report(&format!("{file} {flags}"))["macs"], 64 * 32);
    }
    let tune = "tune step.arr --max-error 1e-2 --in first.npz --random 1 -o plan.json";
    folder.refuses(tune, &["argument `past`"]);
    folder.exits(0, &format!("{tune} --arg past=3"));
    folder.exits(0, "run step.arr --plan plan.json --arg past=5 --check");
    assert_has(
        &folder.exits(0, "sweep step.arr --vary past=0,15").out,
        &["2 points, 0 infeasible"],
    );
}
