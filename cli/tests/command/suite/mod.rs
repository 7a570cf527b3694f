//! `test`: how it tells wrong, unable to run and slower apart.

#[cfg(unix)]
mod compiler;
mod configurations;
mod verdicts;

use crate::{DENSE, Folder, assert_has, copy};

/// A blessed suite of one compiled case and one in assembly.
fn blessed() -> Folder {
    let folder = Folder::with(&[
        (
            "cases/dense.arr",
            &format!("# TEST: -m slow.yaml\n# TEST: -D m=40 --snapshot array\n{DENSE}"),
        ),
        ("cases/slow.yaml", "extends: typical\ncore: { startup: 100 }\n"),
        ("cases/asm/copy.tasm", &copy("i8")),
        ("cases/asm/part.tasm", "; TEST: --skip\nnot assembly"),
    ]);
    assert_has(&folder.exits(1, "test cases").out, &["dense.arr.golden is missing", "--bless"]);
    assert_has(&folder.exits(0, "test cases --bless").out, &["2 goldens written"]);
    assert_eq!(folder.exits(0, "test cases").out, "3 passed, 1 skipped\n");
    folder
}

#[test]
fn goldens_do_not_depend_on_where_the_command_runs() {
    let folder = blessed();
    folder.write("cases/bad.arr", "# TEST: --error 'z'\noutput y: f32[1]\ny = z\n");
    folder.exits(0, "test cases --bless");
    let mut inside = folder.command("test . --bless");
    let printed = inside.current_dir(folder.path("cases")).output().unwrap().stdout;
    assert_has(&String::from_utf8(printed).unwrap(), &["0 goldens written"]);
}

#[test]
fn a_golden_that_has_lost_its_case_is_reported() {
    let folder = blessed();
    std::fs::remove_file(folder.path("cases/asm/copy.tasm")).unwrap();
    assert_has(&folder.exits(2, "test cases").out, &["copy.tasm has a golden, but is missing"]);
}

#[test]
fn a_slowdown_is_shown_by_layer_unless_it_is_tolerated() {
    let folder = blessed();
    folder.edit("cases/slow.yaml", "100", "110");
    let parts = [
        "dense.arr [-m slow.yaml]: slower",
        "layer y",
        "the machine has changed",
        "(cd cases && tensim run dense.arr -m slow.yaml)",
    ];
    assert_has(&folder.exits(4, "test cases").out, &parts);
    folder.exits(0, "test cases --max-slowdown 10%");
    folder.edit("cases/slow.yaml", "110", "90");
    assert_has(&folder.exits(0, "test cases").out, &["cycles:", "(-"]);
}

#[test]
fn a_wrong_output_is_shown_by_coordinate_and_outranks_the_rest() {
    let folder = blessed();
    folder.edit("cases/slow.yaml", "100", "110");
    folder.write("cases/broken.arr", "y = <\n");
    folder.exits(2, "test cases");
    folder.edit("cases/asm/copy.tasm", "dram[x], (2, 3)", "dram[x], (2, 3), (0, 1)");
    assert_has(
        &folder.exits(1, "test cases --junit r.xml").out,
        &["y[1, 0] is", "but the golden has"],
    );
    let counts = r#"tests="5" failures="2" errors="1" skipped="1""#;
    assert_has(&folder.text("r.xml"), &[counts, "y = &lt;"]);
}

#[test]
fn junit_replaces_no_file_of_the_suite() {
    let folder = blessed();
    folder.refuses("test --junit cases/dense.arr cases/asm", &["it is an array program"]);
    folder.refuses("test cases --junit cases/dense.arr.golden", &["it is a golden"]);
    folder.refuses("test cases --junit cases/slow.yaml", &["it is a machine"]);
    folder.write("more/slow.txt", "extends: typical\n");
    folder.write("more/dense.arr", format!("# TEST: -m slow.txt\n{DENSE}"));
    folder.refuses("test more --junit more/slow.txt", &["reads that file"]);
    folder.exits(0, "test cases");
}

#[cfg(unix)]
#[test]
fn a_link_to_nothing_matters_only_if_it_is_named_as_a_case() {
    let folder = blessed();
    let link = |name| std::os::unix::fs::symlink("gone", folder.path(name)).unwrap();
    link("cases/.#dense.arr");
    link("cases/notes.txt");
    folder.exits(0, "test cases");
    link("cases/lost.arr");
    folder.refuses("test cases", &["lost.arr"]);
}

#[test]
fn the_command_to_reproduce_asks_the_oracle_if_the_test_did() {
    let folder = Folder::with(&[("-huge.arr", "var t: u8[1 << 31]\noutput y: u8\ny = t[0]")]);
    assert_has(&folder.exits(2, "test . --bless").out, &["tensim run ./-huge.arr --check"]);
    folder.refuses("run ./-huge.arr --check", &["too large for the oracle"]);
}

#[test]
fn a_changed_snapshot_is_shown_as_a_diff() {
    let folder = blessed();
    folder.edit("cases/dense.arr.golden", "matmul", "product");
    assert_has(&folder.exits(1, "test cases/dense.arr").out, &["array changed", "@@", "product"]);
}

#[test]
fn blessing_refuses_what_is_wrong() {
    let folder = Folder::with(&[("dense.arr", DENSE)]);
    folder.exits(0, "run dense.arr --random 1 --out other.npz");
    for (flags, code, part) in [
        ("--expect other.npz", 1, "y[0, 0] is"),
        ("--expect other.npz --atol 0.001", 1, "other.npz has"),
        ("--error shape", 1, "no error"),
        ("-D q=1 --error shape", 2, "`param q`"),
        ("--max-instructions 2", 3, "unable to run"),
        ("--snapshots asm", 2, "case.arr:1"),
    ] {
        folder.write("case.arr", format!("# TEST: {flags}\n{DENSE}"));
        assert_has(&folder.exits(code, "test case.arr --bless").out, &[part]);
        assert!(!folder.path("case.arr.golden").exists(), "{flags}");
    }
    folder.write(
        "case.arr",
        format!(
            "# TEST: --expect other.npz --atol 6\n# TEST: --random 1 --expect other.npz\n{DENSE}"
        ),
    );
    folder.exits(0, "test case.arr --bless");
}

#[test]
fn what_is_not_a_suite_is_refused() {
    let folder = blessed();
    folder.write("empty/notes.txt", "");
    folder.refuses("test empty", &["holds no cases"]);
    folder.edit("cases/dense.arr.golden", "format: 1", "format: 99\nnovelty: 1");
    assert_has(&folder.exits(2, "test cases").out, &["dense.arr.golden:1", "format 99"]);
}

#[test]
fn a_comment_that_is_nearly_a_directive_is_an_error() {
    for (name, text) in [
        ("a.arr", format!("# TEST -D m=8\n{DENSE}")),
        ("b.arr", format!("# test: -D m=8\n{DENSE}")),
        ("c.tasm", format!("; Test : -m gemmini\n{}", copy("i8"))),
        ("d.c", "/* TEST: -D N=8 */\n".into()),
    ] {
        let folder = Folder::with(&[(name, &text)]);
        let parts = ["nearly a `TEST:` comment", &format!("{name}:1")];
        assert_has(&folder.exits(2, "test . --bless").out, &parts);
    }
    let folder = Folder::with(&[("a.arr", &format!("# TEST: -O0\n#   -D m=8\n{DENSE}"))]);
    assert_has(&folder.exits(2, "test . --bless").out, &["ends with its line", "a.arr:2"]);
}

#[test]
fn the_command_to_reproduce_fails_as_the_test_did() {
    let folder = blessed();
    folder.write("dense.arr", DENSE);
    folder.exits(0, "run dense.arr --random 1 --out other.npz");
    let reproduces = |code, arguments: &str| {
        let out = folder.exits(code, arguments).out;
        let command = out.lines().find_map(|line| line.trim().strip_prefix("reproduce: ")).unwrap();
        let command = command.trim_start_matches("(cd . && ").trim_end_matches(')');
        folder.exits(code, command.strip_prefix("tensim ").unwrap());
    };
    for (flags, code) in [
        ("--expect other.npz", 1),
        ("--expect absent.npz", 2),
        ("--error shape", 1),
        ("-D q=1 --error shape", 2),
        ("--max-instructions 2", 3),
    ] {
        folder.write("case.arr", format!("# TEST: {flags}\n{DENSE}"));
        reproduces(code, "test case.arr --bless");
    }
    folder.edit("cases/slow.yaml", "100", "200");
    reproduces(4, "test cases --max-slowdown 1%");
    folder.edit("cases/dense.arr.golden", "matmul", "product");
    reproduces(1, "test cases/dense.arr --max-slowdown 900%");
}
