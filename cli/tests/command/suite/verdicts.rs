//! Expected failures, tolerances, `CHECK:` lines, and the results for scripts.

use serde_json::{Value, json};

use super::blessed;
use crate::{DENSE, Folder, assert_has, copy};

#[test]
fn an_expected_failure_passes_until_it_is_mended() {
    let case = format!("# TEST:\n# TEST: --max-instructions 2 --xfail 'too long'\n{DENSE}");
    let folder = Folder::with(&[("a.arr", &case)]);
    folder.exits(0, "test . --bless");
    let out = folder.exits(0, "test . --junit r.xml").out;
    assert_has(&out, &["too long", "1 passed, 1 failed as expected"]);
    assert_has(&folder.text("r.xml"), &[r#"<skipped message="failed as expected">"#]);
    folder.edit("a.arr", "instructions 2", "instructions 2000");
    for command in ["test .", "test . --bless"] {
        assert_has(&folder.exits(1, command).out, &["passed unexpectedly", "remove `--xfail`"]);
    }
}

#[test]
fn a_failure_may_be_expected_on_some_machines_only() {
    let case = format!("; TEST: --xfail small --xfail-on tiny,O0\n{}", copy("i8"));
    let folder = Folder::with(&[("a.tasm", &case.replace("nbout[0]", "nbout[4096]"))]);
    folder.write("tiny.yaml", "extends: typical\nnbout: { size: 1 KiB }\n");
    folder.exits(0, "test . -m typical -m tiny.yaml --bless");
    let out = folder.exits(0, "test . -m typical -m tiny.yaml").out;
    assert_has(&out, &["1 passed, 1 failed as expected"]);
    folder.exits(2, "test . --set nbout.size=1KiB");
}

#[test]
fn outputs_within_their_tolerance_need_not_have_the_goldens_bits() {
    let folder = Folder::with(&[("exact.arr", DENSE)]);
    folder.exits(0, "run exact.arr --out y.npz");
    for reference in ["--expect y.npz", "--oracle exact.arr"] {
        let scaled = DENSE.replace("w)", "w) * 1.001");
        folder.write("a.arr", format!("# TEST: {reference} --rtol 0.01\n{scaled}"));
        folder.exits(0, "test a.arr --bless");
        folder.edit("a.arr", "1.001", "1.002");
        folder.exits(0, "test a.arr");
        folder.edit("a.arr", "1.002", "1.02");
        folder.exits(1, "test a.arr");
    }
}

#[test]
fn check_lines_are_matched_under_each_runs_prefixes() {
    let lines = "\
# TEST: --filecheck asm --check-prefix CHECK,ASM
# TEST: --filecheck report --check-prefix REPORT
# CHECK: .output y: f32[5, 2]
# ASM: {{gemm[.a-z]*}} [[Y:t[0-9]+]],
# ASM: storev.dram.{{nb(in|out)}} {{t[0-9]+}}, [[Y]]
# REPORT: MACs 30;
";
    let folder = Folder::with(&[("a.arr", &format!("{lines}{DENSE}"))]);
    folder.exits(0, "test . --bless");
    assert!(!folder.text("a.arr.golden").contains("gemm"));
    folder.edit("a.arr", "ASM: storev", "ASM-NOT: storev");
    let parts =
        ["`ASM-NOT` finds a match", "a.arr:5", "<asm>", "tensim run a.arr", "1 passed, 1 wrong"];
    for command in ["test .", "test . --bless"] {
        assert_has(&folder.exits(1, command).out, &parts);
    }
    folder.edit("a.arr", "ASM-NOT", "ASM-NTO");
    assert_has(&folder.exits(2, "test .").out, &["nearly a `ASM:` line", "a.arr:5"]);
}

#[test]
fn a_check_line_does_not_find_itself() {
    for text in ["listing", "profile"] {
        let code = copy("i8").replace("halt", "halt ; CHECK: gemm");
        let folder = Folder::with(&[("a.tasm", &format!("; TEST: --filecheck {text}\n{code}"))]);
        assert_has(&folder.exits(1, "test . --bless").out, &["finds no match"]);
        folder.edit("a.tasm", "gemm", "halt");
        folder.exits(0, "test . --bless");
    }
}

#[test]
fn remarks_in_a_case_without_filecheck_stay_remarks() {
    let folder =
        Folder::with(&[("a.arr", &format!("# check: the sizes\n# CHECK the rest\n{DENSE}"))]);
    folder.exits(0, "test . --bless");
    assert_eq!(folder.exits(0, "test .").out, "1 passed\n");
    folder.edit("a.arr", "# check:", "# XFAIL: *\n# CHECK:");
    assert_has(&folder.exits(0, "test .").out, &["--filecheck", "--xfail", "1 passed"]);
}

#[test]
fn each_run_has_its_own_result() {
    let folder = blessed();
    folder.edit("cases/slow.yaml", "100", "110");
    folder.write("cases/<\"&\t.arr", "y = <\n");
    let printed = folder.exits(2, "test cases --json - --junit r.xml");
    assert_has(&printed.err, &["2 passed, 1 skipped, 1 slower, 1 unable to run"]);
    let names =
        ["name=\"cases/dense.arr [-m slow.yaml]\"", "name=\"cases/&lt;&quot;&amp;&#9;.arr\""];
    assert_has(&folder.text("r.xml"), &names);
    let all: Value = serde_json::from_str(&printed.out).unwrap();
    assert_eq!((&all["format"], &all["exit_code"]), (&json!(1), &json!(2)));
    let results = all["results"].as_array().unwrap();
    let words: Vec<_> = results.iter().map(|it| it["result"].as_str().unwrap()).collect();
    assert_eq!(words, ["refused", "passed", "skipped", "slower", "passed"]);
    assert!(results[3]["cycles"].as_u64() > results[3]["blessed_cycles"].as_u64());

    folder.exits(0, "run cases/dense.arr --json report.json");
    folder.refuses("test cases --json report.json", &["it is a run's report"]);
    folder.refuses("test cases --json - --junit -", &["two outputs"]);
    for _ in 0..2 {
        folder.exits(0, "test cases/asm --json results.json");
    }
}
