//! `--compiler`: tensim itself and a few shell scripts stand in for a user's compiler.

use crate::{DENSE, Folder, Printed, assert_has, copy};

const SAME: &str = "input x: f16[2, 3]\noutput y: f16[2, 3]\ny = x\n";

#[track_caller]
fn test(folder: &Folder, code: i32, compiler: &str, flags: &str) -> Printed {
    let compiler =
        compiler.replace("TENSIM", &shlex::try_quote(env!("CARGO_BIN_EXE_tensim")).unwrap());
    folder.exits(
        code,
        &format!("test cases --compiler {} {flags}", shlex::try_quote(&compiler).unwrap()),
    )
}

#[test]
fn a_compiler_gets_the_machine_and_the_defines_and_may_write_any_kind() {
    let case = format!("# TEST: -D m=300\n# TEST: --error shape\n{DENSE}");
    let folder = Folder::with(&[("cases/it's $(a) {out}; b.arr", &case)]);
    for output in ["{out}", "{out}.tir", "{out}.tbin", "{out} --emit tensor", "{out} --emit bin"] {
        let compiler = format!("TENSIM compile {{in}} -m {{machine}} {{defines}} -o {output}");
        let out = test(&folder, 0, &compiler, "-m typical -m tpu-v1 --set nbin.size=1KiB").out;
        assert_has(&out, &["`--error` tests tensim's own compiler", "2 passed, 2 skipped"]);
    }
    assert_has(&test(&folder, 2, "TENSIM compile {in} -o {out}", "").out, &["add `{defines}`"]);
    assert_eq!(folder.names(), ["cases"]);
}

#[test]
fn the_case_is_the_oracle() {
    let folder = Folder::with(&[("cases/a.arr", SAME), ("made.tasm", &copy("f16"))]);
    let compiler = r#"sh -c 'cat made.tasm > "$2"' sh {in} {out}"#;
    test(&folder, 0, compiler, "");
    folder.edit("made.tasm", "dram[x], (2, 3)", "dram[x], (2, 3), (0, 1)");
    let out = test(&folder, 1, compiler, "--keep kept").out;
    assert_has(&out, &["y[1, 0] is", "but cases/a.arr has", "files are in"]);
    let kept = std::fs::read_dir(folder.path("kept")).unwrap().next().unwrap().unwrap().path();
    assert!(kept.join("a.tasm").exists());
    folder
        .exits(1, out.lines().find_map(|it| it.trim().strip_prefix("reproduce: tensim ")).unwrap());
    test(&folder, 0, compiler, "--atol 2");
    folder.write("cases/a.arr", format!("# TEST: --atol 2\n{SAME}"));
    test(&folder, 0, compiler, "--atol 0");
}

#[test]
fn a_compilers_cycles_are_guarded_beside_tensims_own() {
    let folder = Folder::with(&[("cases/a.arr", &DENSE.replace("m = 5", "m = 4000"))]);
    let [good, poor] = ["", "-O0"].map(|it| format!("TENSIM compile {{in}} -o {{out}} {it}"));
    folder.exits(0, "test cases --bless");
    test(&folder, 0, &good, "--bless");
    test(&folder, 0, &poor, "--bless --compiler-name poor");
    test(&folder, 0, &poor, "--compiler-name poor");
    test(&folder, 4, &poor, "");
    folder.exits(0, "test cases");
}

#[test]
fn a_compiler_that_gives_no_program_gets_a_verdict() {
    let folder =
        Folder::with(&[("cases/a.arr", SAME), ("other.tasm", &copy("f16").replace('x', "z"))]);
    for (script, parts) in [
        ("echo out of registers >&2; exit 7", ["exit status: 7", "out of registers"]),
        ("echo done", ["wrote nothing", "done"]),
        (": > \"$2\"", ["wrote nothing", "{out}"]),
        ("echo gemn t0 > \"$2\"", ["cannot be used", "--> a.tasm:1"]),
        ("cp other.tasm \"$2\"", ["cannot be used", "has the input `x`"]),
        ("yes", ["stopped after printing", "..."]),
    ] {
        folder.write("cc.sh", script);
        let out = test(&folder, 1, "sh cc.sh {in} {out}", "").out;
        assert_has(&out, &[parts[0], parts[1], "1 not compiled"]);
    }
    folder.write("cases/a.arr", format!("# TEST: --xfail soon --xfail-on compiler\n{SAME}"));
    test(&folder, 0, "false {in} {out}", "");
    assert_has(&test(&folder, 2, "./absent {in} {out}", "").out, &["cannot run the compiler"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_compiler_that_hangs_is_stopped_with_what_it_started() {
    let folder =
        Folder::with(&[("cases/a.arr", SAME), ("cc.sh", "sleep 100 & echo $! > pid; wait")]);
    let out = test(&folder, 1, "sh cc.sh {in} {out}", "--compiler-timeout 2").out;
    assert_has(&out, &["stopped after 2 s"]);
    let stat = format!("/proc/{}/stat", folder.text("pid").trim());
    let has_ended = |_| {
        std::thread::sleep(std::time::Duration::from_millis(20));
        !std::fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z"))
    };
    assert!((0..500).any(has_ended));
}

#[test]
fn a_command_that_cannot_work_is_refused() {
    let folder = Folder::with(&[("cases/a.arr", SAME)]);
    for (compiler, part) in [
        ("", "lacks `{in}`"),
        ("cc {in}", "lacks `{out}`"),
        ("cc {in} > {out}", "no shell"),
        ("sh -c 'cc {in} -o {out}'", "read as code"),
        ("cc {input} {out}", "`{input}` is unknown"),
        ("cc {in} {out} -D{defines}", "a word of its own"),
        ("{in} {out}", "a program's name"),
        ("cc '{in} {out}", "not closed"),
    ] {
        assert_has(&test(&folder, 2, compiler, "").err, &[part]);
    }
    folder.refuses("test cases --rtol 1", &["--compiler"]);
    folder.write("cases/a.arr", format!("# TEST: --compiler 'true {{in}} {{out}}'\n{SAME}"));
    assert_has(&folder.exits(2, "test cases").out, &["unexpected argument '--compiler'"]);
}
