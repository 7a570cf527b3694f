//! `run`: its reports, its exit codes and its files.

use crate::{DENSE, Folder, assert_has, copy};

const CONFIG: &str = "\
[architecture_presets]
ArrayHeight: 4
ArrayWidth: 8
IfmapSramSzkB: 64
FilterSramSzkB: 64
OfmapSramSzkB: 64
Dataflow: ws
";

fn folder() -> Folder {
    Folder::with(&[("dense.arr", DENSE), ("copy.tasm", &copy("f32"))])
}

#[test]
fn cycles_do_not_depend_on_values_checks_or_threads() {
    let folder = folder();
    let report = folder.report("dense.arr -D m=40");
    assert_eq!(report["macs"], 40 * 3 * 2);
    for flags in ["--timing-only", "--check", "--threads 1", "--random 9"] {
        assert_eq!(folder.report(&format!("dense.arr -D m=40 {flags}")), report, "{flags}");
    }
}

#[test]
fn a_fault_names_its_line_and_leaves_no_file() {
    let folder = folder();
    folder.write("spin.tasm", "again: move.i64 r1, 1\n  branch r1, again\n");
    folder.exits(0, "asm spin.tasm");
    let before = folder.names();
    let outputs = "--out y.npz --json r.json --trace t.json";
    let source = folder.exits(3, &format!("run spin.tasm --max-instructions 101 {outputs}")).err;
    assert_has(&source, &["spin.tasm:2", "branch r1, again", "101"]);
    let binary = folder.exits(3, &format!("run spin.tbin --max-instructions 101 {outputs}")).err;
    assert_has(&binary, &["spin.tasm:2", "101"]);
    assert_eq!(folder.names(), before);
}

#[test]
fn a_bad_output_path_is_found_before_the_run() {
    let folder = Folder::with(&[("spin.tasm", "again: move.i64 r1, 1\n  branch r1, again\n")]);
    for (flags, part) in [
        ("--json absent/r.json", "cannot write absent/r.json"),
        ("--trace .", "it is a directory"),
        ("--out y.txt", "`.npz`"),
        ("--out y.npy", "holds one tensor"),
        ("--json a --trace ./a", "two outputs"),
        ("--json spin.tasm", "it is assembly"),
    ] {
        folder.refuses(&format!("run spin.tasm --max-instructions 9 {flags}"), &[part]);
    }
}

#[test]
fn a_failed_check_exits_with_1_and_still_reports() {
    let folder = folder();
    folder.edit("copy.tasm", "loadv.nbout.dram t1, t0", "");
    folder.exits(0, "run copy.tasm");
    assert_has(&folder.exits(1, "run copy.tasm --check --json r.json").err, &["copy.tasm:7"]);
    assert_has(&folder.text("r.json"), &["\"cycles\""]);
}

#[test]
fn flags_that_cannot_apply_are_errors() {
    let folder = folder();
    for (arguments, part) in [
        ("copy.tasm -O0", "assembly"),
        ("copy.tasm --disable fuse", "assembly"),
        ("copy.tasm --explain", "assembly"),
        ("copy.tasm -D n=1", "`.equ`"),
        ("dense.arr -D n=1", "`param n`"),
        ("dense.arr --disable fuze", "did you mean `fuse`"),
        ("dense.arr --timing-only --out y.npz", "--timing-only"),
        ("dense.arr --trace-window 1..2", "--trace"),
        ("dense.arr --watch y[5,0]", "[5, 2]"),
        ("dense.arr --watch z[0]", "`z[0]`"),
        ("dense.arr --set nbin.size=big", "nbin.size"),
    ] {
        folder.refuses(&format!("run {arguments}"), &[part]);
    }
}

#[test]
fn views_of_a_run() {
    let folder = folder();
    assert_has(&folder.exits(0, "run dense.arr --profile").out, &["y = matmul(x, w)"]);
    assert_has(&folder.exits(0, "run copy.tasm --log").out, &["loadv.nbout.dram", "halt"]);
    let watched = folder.exits(0, "run copy.tasm --watch 'y[1, 2]'").out;
    assert_has(&watched, &["y[1, 2]", "copy.tasm:7"]);
    let events = |flags: &str| {
        let trace = folder.exits(0, &format!("run dense.arr --trace - {flags}")).out;
        let trace: serde_json::Value = serde_json::from_str(&trace).unwrap();
        trace["traceEvents"].as_array().unwrap().len()
    };
    assert!(events("--trace-window ..3") < events(""));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = folder();
    folder.write("spin.tasm", "again: jump again\n");
    for arguments in ["run copy.tasm --log --json r.json", "run spin.tasm --log", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = folder.command(arguments);
        command.stderr(writer.try_clone().unwrap()).stdout(writer);
        assert_eq!(command.status().unwrap().code(), Some(0), "{arguments}");
    }
    assert_has(&folder.text("r.json"), &["\"cycles\""]);
}

#[test]
fn a_loop_whose_result_nothing_reads_is_not_run() {
    let idle = "var t: f32[8, 8]; for i in 0..4 { t = matmul(t, t) + 1 }";
    let folder = Folder::with(&[("dense.arr", DENSE), ("idle.arr", &format!("{DENSE}{idle}"))]);
    assert_eq!(folder.report("idle.arr")["macs"], folder.report("dense.arr")["macs"]);
}

#[test]
fn scalesim_files_give_its_closed_forms() {
    let topology = "Layer, M, N, K, Sparsity\nfc, 10, 20, 9, 2:4\n";
    let sparse = format!("{CONFIG}[sparsity]\nSparsitySupport: true\n");
    let folder =
        Folder::with(&[("net.csv", topology), ("small.cfg", CONFIG), ("sparse.cfg", &sparse)]);
    let busy = |flags: &str| {
        let machine = if flags.starts_with("-m") { "" } else { "-m small.cfg" };
        folder.report(&format!("net.csv {machine} {flags}"))["units"]["matrix"]["busy"].clone()
    };
    assert_eq!(busy(""), 3 * 3 * (10 + 2 * 4 + 8 - 2));
    assert_eq!(busy("--set matrix.dataflow=os"), 3 * 3 * (9 + 4 + 8 - 2));
    assert_eq!(busy("--set matrix.dataflow=is"), 3 * 2 * (20 + 2 * 4 + 8 - 2));
    assert_eq!(busy("--set matrix.rows=512 --set matrix.cols=512"), 10 + 3 * 512 - 2);
    // With `SparsitySupport`, the sums have five terms of their nine.
    assert_eq!(busy("-m sparse.cfg"), 2 * 3 * (10 + 2 * 4 + 8 - 2));
    assert_eq!(busy("-m sparse.cfg --set matrix.dataflow=os"), 3 * 3 * (5 + 4 + 8 - 2));
    let err = folder.exits(0, "run net.csv -m sparse.cfg --check").err;
    assert!(err.contains("bit for bit") && !err.contains("warning"), "{err}");
}
