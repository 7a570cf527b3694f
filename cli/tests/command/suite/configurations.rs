//! Machines and flags for every case, and the records that stand side by side in a golden.

use super::blessed;
use crate::{DENSE, Folder, assert_has, copy};

fn suites(folder: &Folder, golden: &str) -> Vec<String> {
    let text = folder.text(golden);
    text.lines().filter_map(|line| line.strip_prefix("- suite: ")).map(String::from).collect()
}

#[test]
fn blessing_one_configuration_keeps_the_others() {
    let folder = blessed();
    let plain = folder.text("cases/dense.arr.golden");
    let advice = "write it with: tensim test cases/dense.arr -m tpu-v1 --bless";
    assert_has(&folder.exits(1, "test cases -m tpu-v1").out, &["no record of this run", advice]);
    let all = ["-m tpu-v1 -m typical", "-O0 --set core.issue=2", "--precision bf16", ""];
    for flags in all {
        folder.exits(0, &format!("test cases {flags} --bless"));
    }
    for flags in all {
        folder.exits(0, &format!("test cases {flags}"));
        assert_has(&folder.exits(0, &format!("test cases {flags} --bless")).out, &["0 goldens"]);
    }
    let golden = folder.text("cases/dense.arr.golden");
    assert!(golden.starts_with(&plain.replace("format: 1", "format: 2")), "{golden}");
    assert_eq!(suites(&folder, "cases/asm/copy.tasm.golden"), ["--set core.issue=2", "-m tpu-v1"]);
}

#[test]
fn a_run_keeps_its_own_flags_and_loses_those_that_cannot_apply() {
    let folder = blessed();
    let listed = folder.exits(0, "test cases cases/dense.arr -m gemmini -m tpu-v1 -O0 --list");
    let names = "\
cases/asm/copy.tasm [-m gemmini]
cases/asm/copy.tasm [-m tpu-v1]
cases/dense.arr [-O0 -m slow.yaml]
cases/dense.arr [-m gemmini -O0 -D m=40 --snapshot array]
cases/dense.arr [-m tpu-v1 -O0 -D m=40 --snapshot array]
";
    assert_eq!(listed.out, names);
    assert_has(&listed.err, &["1 run names its own machine"]);
    folder.exits(0, "test cases/asm -O0 --precision f16 --alias type");

    folder.write("own.arr", format!("# TEST: --set core.startup=7 -O0\n{DENSE}"));
    let results = folder.exits(0, "test own.arr --set core.startup=900 -O0 --bless --json -").out;
    let cycles = &folder.report("own.arr --set core.startup=7 -O0")["cycles"];
    assert_has(&results, &[&format!("\"cycles\": {cycles},")]);
}

#[test]
fn a_machine_file_is_named_by_its_path_from_the_case() {
    let folder = Folder::with(&[("cases/dense.arr", DENSE)]);
    folder.write("a/m.yaml", "extends: typical\n");
    folder.write("b c/m.yaml", "extends: tpu-v1\n");
    folder.exits(0, "test cases -m a/m.yaml -m 'b c/m.yaml' --bless");
    assert_eq!(suites(&folder, "cases/dense.arr.golden"), ["-m '../b c/m.yaml'", "-m ../a/m.yaml"]);
    let mut inside = folder.command("test ../cases -m m.yaml");
    assert!(inside.current_dir(folder.path("a")).output().unwrap().status.success());
    folder.write("a/m.yaml", "extends: typical\ncore: { startup: 900 }\n");
    let commands = ["tensim test cases/dense.arr -m a/m.yaml", "run dense.arr -m ../a/m.yaml)"];
    assert_has(&folder.exits(4, "test cases -m a/m.yaml").out, &commands);
}

#[test]
fn a_mistake_in_the_suites_flags_is_told_once() {
    let folder = blessed();
    folder.refuses("test cases -m gemini", &["gemmini"]);
    folder.refuses("test cases --set nbin.sise=1KiB", &["size"]);
    folder.refuses("test cases --disable fusing", &["no pass `fusing`"]);
    folder.refuses("test cases --filter dense --filter dnese", &["no run has `dnese`"]);
    folder.write("cases/bad.arr", "# TEST: --nothing\n");
    folder.refuses("test cases --list", &["bad.arr:1"]);
    assert_has(&folder.exits(2, "test cases --filter copy").out, &["bad.arr:1"]);
}

#[test]
fn a_filtered_or_failed_run_keeps_its_record() {
    let folder = blessed();
    let before = folder.text("cases/dense.arr.golden");
    folder.edit("cases/slow.yaml", "100", "110");
    assert_eq!(folder.exits(0, "test cases --filter '-D m=40' --filter copy").out, "2 passed\n");
    folder.exits(0, "test cases --filter m=40 --bless");
    folder.write("cases/slow.yaml", "extends: nothing\n");
    folder.exits(2, "test cases --bless");
    assert_eq!(folder.text("cases/dense.arr.golden"), before);
}

#[test]
fn records_follow_their_flags() {
    let case =
        |runs: &[&str]| runs.iter().map(|it| format!("# TEST: {it}\n")).collect::<String>() + DENSE;
    let folder = Folder::with(&[("a.arr", &case(&["-D m=1", "-D m=2", "-D m=2"]))]);
    folder.exits(0, "test . --bless");
    assert_has(&folder.exits(0, "test . --list").out, &["[-D m=2]\n", "[-D m=2] #2\n"]);
    folder.write("a.arr", case(&["-D m=2", "-D m=1 --check", "-D m=2 --max-slowdown 1%"]));
    folder.exits(0, "test .");
    folder.write("a.arr", case(&["-D m=2", "-D m=2"]));
    assert_has(&folder.exits(1, "test .").out, &["a run that the case has not: `-D m=1`"]);
    folder.exits(0, "test . --bless");
    folder.exits(0, "test .");
}

#[test]
fn blessing_replaces_a_damaged_golden_only_if_it_can_make_all_of_it() {
    let folder = Folder::with(&[("a.tasm", &copy("i8")), ("a.tasm.golden", "format: 1\n<<<<\n")]);
    folder.exits(2, "test . -m gemmini --bless");
    folder.exits(0, "test . --bless");
    folder.exits(0, "test . -m gemmini --bless");
    folder.edit("a.tasm.golden", "runs:", "<<<<\nruns:");
    assert_has(&folder.exits(2, "test . --bless").out, &["could lose the records"]);
    assert_has(&folder.text("a.tasm.golden"), &["<<<<", "-m gemmini"]);
}

#[test]
fn processes_that_bless_at_once_lose_nothing() {
    let folder = Folder::with(&[("a.tasm", &copy("i8"))]);
    std::thread::scope(|scope| {
        for cycles in 1..=8 {
            let folder = &folder;
            scope.spawn(move || {
                folder.exits(0, &format!("test . --bless --set core.startup={cycles}"))
            });
        }
    });
    assert_eq!(suites(&folder, "a.tasm.golden").len(), 8);
}
