//! `run --expect` and `run --oracle`, and the same flags in a `TEST:` comment.

use crate::{DENSE, Folder, assert_has, copy};

const SAME: &str = "param rows = 2\ninput x: f16[rows, 3]\noutput y: f16[rows, 3]\ny = x\n";

fn kernel_and_oracle() -> Folder {
    Folder::with(&[("copy.tasm", &copy("f16")), ("same.arr", SAME), ("dense.arr", DENSE)])
}

#[test]
fn outputs_are_compared_with_a_file() {
    let folder = kernel_and_oracle();
    folder.exits(0, "run dense.arr --random 1 --out y.npz");
    let agreed = folder.exits(0, "run dense.arr --random 1 --expect y.npz").err;
    assert_has(&agreed, &["agree with y.npz bit for bit"]);
    let differed = folder.exits(1, "run dense.arr --expect y.npz --out other.npz");
    assert_has(&differed.err, &["y[0, 0] is", "but y.npz has", "10 of 10"]);
    assert!(differed.out.contains("cycles") && folder.path("other.npz").exists());
    folder.exits(0, "run dense.arr --expect y.npz --atol 6");
    folder.exits(1, "run dense.arr --expect y.npz --rtol 1e-3");
    assert_has(&folder.exits(1, "run dense.arr -D m=4 --expect y.npz").err, &["f32[4, 2]"]);
}

#[test]
fn flags_that_would_compare_nothing_or_lose_a_file_are_refused() {
    let folder = kernel_and_oracle();
    folder.exits(0, "run dense.arr --out y.npz");
    folder.write("idle.tasm", "halt\n");
    for (arguments, part) in [
        ("dense.arr --expect y.npz --out y.npz", "reads that file"),
        ("dense.arr --expect absent.npz", "cannot read absent.npz"),
        ("dense.arr --expect y.npz --timing-only", "cannot be used with"),
        ("dense.arr --oracle dense.arr --timing-only", "cannot be used with"),
        ("dense.arr --expect y.npz --oracle dense.arr", "cannot be used with"),
        ("dense.arr --atol 1", "--expect"),
        ("dense.arr --expect y.npz --rtol nan", "0 or more"),
        ("dense.arr --oracle y.npz", "not named as a source"),
        ("idle.tasm --expect y.npz", "no outputs"),
        ("copy.tasm --oracle idle.tasm", "no outputs"),
    ] {
        folder.refuses(&format!("run {arguments}"), &[part]);
    }
}

#[test]
fn a_kernel_is_compared_with_its_oracle() {
    let folder = kernel_and_oracle();
    assert_has(&folder.exits(0, "run copy.tasm --oracle same.arr").err, &["agree with same.arr"]);
    folder.edit("copy.tasm", "dram[x], (2, 3)", "dram[x], (2, 3), (0, 1)");
    let err = folder.exits(1, "run copy.tasm --oracle same.arr").err;
    assert_has(&err, &["y[1, 0] is", "but same.arr has", "3 of 6"]);
}

#[test]
fn an_oracle_keeps_its_own_precision_and_types() {
    let folder = kernel_and_oracle();
    folder.exits(1, "run dense.arr --precision e4m3 --oracle dense.arr");
    folder.exits(0, "run dense.arr --precision e4m3 --oracle dense.arr --atol 0.3");
    folder.write("wide.arr", SAME.replace("f16", "f64"));
    assert_has(&folder.exits(1, "run copy.tasm --oracle wide.arr").err, &["has f64[2, 3]"]);
    folder.exits(0, "run copy.tasm --oracle wide.arr --atol 0");
    folder.refuses("run wide.arr --oracle copy.tasm --atol 1", &["cannot hold x[0, 0]"]);
}

#[test]
fn a_define_goes_to_whichever_source_has_its_name() {
    let folder = kernel_and_oracle();
    let sized = format!(".equ R = 2\n{}", copy("f16").replace("2, 3", "R, 3"));
    folder.write("sized.tasm", sized);
    folder.exits(0, "run sized.tasm --oracle same.arr -D R=4 -D rows=4");
    folder.exits(0, "run dense.arr --oracle dense.arr -D m=9");
    folder.refuses("run sized.tasm --oracle same.arr -D R=4", &["f16[4, 3] in sized.tasm", "`-D`"]);
    folder.refuses("run sized.tasm --oracle same.arr -D row=4", &["did you mean `rows`"]);
}

#[test]
fn an_oracle_may_be_a_program_and_its_failure_is_its_own() {
    let folder = kernel_and_oracle();
    for oracle in ["o.tasm", "o.tir", "o.tbin"] {
        folder.exits(0, &format!("compile dense.arr -D m=400 -o {oracle}"));
        let small = "--set nbin.size=1KiB --set nbout.size=1KiB";
        folder.exits(0, &format!("run dense.arr -D m=400 {small} --oracle {oracle}"));
    }
    folder.write("astray.tasm", copy("f16").replace("nbout[0]", "nbout[1 << 30]"));
    folder.refuses("run same.arr --oracle astray.tasm", &["the oracle astray.tasm cannot"]);
}

#[test]
fn names_that_only_one_side_has_are_told() {
    let folder = kernel_and_oracle();
    folder.write("upper.arr", SAME.replace('x', "X"));
    folder.refuses("run copy.tasm --oracle upper.arr", &["has the input `X`"]);
    folder.write("other.arr", SAME.replace('y', "z"));
    let err = folder.exits(1, "run copy.tasm --oracle other.arr").err;
    assert_has(&err, &["has the output `z`", "nothing to compare with `y`"]);

    folder.write("one.arr", "output k: f16\nk = 1\n");
    folder.exits(0, "run one.arr --out k.npy");
    folder.write("scaled.arr", SAME.replace("y = x", "input k: f16\ny = x * k"));
    folder.exits(0, "run copy.tasm --oracle scaled.arr --in k=k.npy --random 0");
    folder.refuses("run copy.tasm --oracle same.arr --in k=k.npy", &["no input `k`"]);
}

#[test]
fn a_case_names_its_oracle_and_is_reproduced_by_a_run() {
    let case = format!("; TEST: --oracle same.arr\n{}", copy("f16"));
    let folder = Folder::with(&[("cases/copy.tasm", &case), ("cases/same.arr", SAME)]);
    folder.exits(0, "test cases --bless");
    folder.edit("cases/same.arr", "y = x", "y = -x");
    let parts =
        ["but same.arr has", "reproduce: (cd cases && tensim run copy.tasm --oracle same.arr)"];
    assert_has(&folder.exits(1, "test cases/copy.tasm").out, &parts);
}
