//! Past a limit, or on a failing host, the command stops at once and leaves nothing half done.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use super::{DENSE, Folder, assert_has};

const DEEP: usize = 100_000;
const HEAD: &str = "input x: f32[4]\noutput y: f32[4]\n";

impl Folder {
    /// Runs with 2 GiB of data, 20 seconds of CPU, and whatever else `setup` tells the shell.
    #[track_caller]
    fn stops(&self, setup: &str, arguments: &str, code: i32, cause: &str) {
        let line = format!("ulimit -d 2097152; ulimit -t 20; {setup} exec \"$0\" {arguments}");
        let mut shell = Command::new("sh");
        shell.args(["-c", &line, env!("CARGO_BIN_EXE_tensim")]).current_dir(&self.0);
        let output = shell.env("RAYON_NUM_THREADS", "2").output().unwrap();
        let printed = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(code), "tensim {arguments}\n{printed}");
        assert_has(&printed, &[cause]);
    }
}

#[track_caller]
fn is_refused(name: &str, text: &str, cause: &str) {
    let folder = Folder::with(&[(name, text), ("dense.arr", DENSE)]);
    let flag = if name.ends_with("yaml") { "dense.arr -m" } else { "" };
    folder.stops("", &format!("run {flag} {name}"), 2, cause);
}

fn bracketed(inside: &str) -> String {
    format!("{}{inside}{}", "(".repeat(DEEP), ")".repeat(DEEP))
}

/// Forty definitions, each of which uses the one before twice.
fn doubling(define: fn(usize, usize) -> String) -> String {
    (0..40).map(|before| define(before + 1, before)).collect()
}

fn scop(body: &str) -> String {
    format!("void f(double a[9]) {{\n#pragma scop\n{body}\n#pragma endscop\n}}\n")
}

#[test]
fn nesting() {
    let loops: String = (0..70).map(|depth| format!("for i{depth} in 0..2 {{\n")).collect();
    for (name, text) in [
        ("a.arr", format!("{HEAD}y = {}", bracketed("x"))),
        ("a.arr", format!("{HEAD}y = {}x", "-".repeat(DEEP))),
        ("a.arr", format!("{HEAD}{loops}y = y + x\n{}", "}\n".repeat(70))),
        ("a.tasm", format!("move.i64 r1, 1{}", "+1".repeat(DEEP))),
        ("a.tir", format!("output y: f32[{}]", bracketed("1"))),
        ("a.yaml", format!("nbin: {}", "[".repeat(DEEP))),
    ] {
        is_refused(name, &text, "nest more than");
    }
}

#[test]
fn expansion() {
    let calls = doubling(|new, old| format!("fn f{new}(a) = f{old}(f{old}(a))\n"));
    is_refused("a.arr", &format!("{HEAD}fn f0(a) = a + a\n{calls}y = f40(x)"), "expand to more");
    let macros = doubling(|new, old| format!(".macro m{new}\nm{old}\nm{old}\n.endm\n"));
    is_refused("a.tasm", &format!(".macro m0\nsync\n.endm\n{macros}m40"), "expand to more");
    let procs = doubling(|new, old| format!("proc p{new}() {{ p{old}(); p{old}() }}\n"));
    let first = "buffer a: f32[4] in nbin\nproc p0() { loadv a, x }\n";
    is_refused("a.tir", &format!("{HEAD}{first}{procs}p40()"), "expand to more");
    let anchors = doubling(|new, old| format!("k{new}: &a{new} [*a{old}, *a{old}]\n"));
    is_refused("a.yaml", &format!("k0: &a0 1\n{anchors}"), "repetition limit");
}

#[test]
fn includes() {
    is_refused("a.tasm", ".include \"a.tasm\"", "includes itself");
    is_refused("a.tasm", ".include \"/dev/zero\"", "not a regular file");
    is_refused("a.yaml", "extends: a.yaml", "extends itself");
}

#[test]
#[ignore = "needs gcc and isl"]
fn the_c_preprocessor() {
    is_refused("a.c", &scop(&format!("a[0] = {};", bracketed("1"))), "nested more than");
    let macros = doubling(|new, old| format!("#define X{new} X{old} + X{old}\n"));
    let long = "a_name_that_is_long_enough_to_fill_the_text_soon";
    let text = format!("#define X0 {long}\n{macros}{}", scop("a[0] = X40;"));
    is_refused("a.c", &text, "expand to more");
    is_refused("a.c", "#include \"a.c\"\n#include \"a.c\"\n", "nested");
}

#[test]
fn tensors() {
    is_refused("a.arr", "input x: f32[1, 1, 1, 1, 1, 1, 1, 1, 1]", "more than the 8 allowed");
    is_refused("a.arr", "input x: f32[1000000000, 1000000000]", "2^48 elements");
    is_refused("a.csv", "Layer,M,N,K,\na,100000000,100000000,100000000,", "2^48 multiply-adds");
    is_refused("a.tasm", ".input x: f32[3000000000]\nhalt", "no memory for input `x`");
    is_refused("a.tasm", ".output y: f32[3000000000]\nhalt", "cannot allocate");
}

#[test]
fn files_and_archives() {
    let folder = Folder::with(&[("dense.arr", DENSE)]);
    std::fs::File::create(folder.path("huge.arr")).unwrap().set_len(3 << 30).unwrap();
    folder.stops("", "run huge.arr", 2, "longer than the limit");
    std::os::unix::fs::symlink("/dev/zero", folder.path("endless.npz")).unwrap();
    folder.stops("", "run dense.arr --in endless.npz", 2, "longer than the limit");

    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(vec![]));
    zip.start_file("x.npy", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(&[0; 1000]).unwrap();
    let mut archive = zip.finish().unwrap().into_inner();
    let entry = archive.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
    archive[entry + 24..entry + 28].copy_from_slice(&(3u32 << 30).to_le_bytes());
    folder.write("bomb.npz", archive);
    folder.stops("", "run dense.arr --in bomb.npz --random 0", 2, "past the limit of 1 GiB");
}

#[test]
fn executed_instructions() {
    let body = "tensor.f32 t0, nbin[0], (4)\nagain: fill t0, 0\n";
    let folder = Folder::with(&[
        ("stuck.tasm", &format!("{body}less.i64 r2, r1, 4\nbranch r2, again")),
        ("counts.tasm", &format!("{body}add.i64 r1, r1, 1\nbranch r1, again")),
    ]);
    folder.stops("", "run stuck.tasm", 3, "this loop never ends");
    folder.stops("", "run counts.tasm --max-instructions 2000000", 3, "limit of 2000000");
}

#[test]
fn a_loop_that_counts_in_memory_is_not_endless() {
    let count = "load.i64 r1, nbin[0]\nadd.i64 r1, r1, 1\nstore.i64 nbin[0], r1";
    let text = format!("again: {count}\nless.i64 r1, r1, 300000\nbranch r1, again");
    let report = Folder::with(&[("a.tasm", &text)]).report("a.tasm");
    assert_eq!(report["instructions"]["executed"], 5 * 300_000);
}

#[test]
fn a_full_disk_leaves_the_old_file() {
    let folder = Folder::with(&[("dense.arr", DENSE), ("old", "old"), ("old.npz", "old")]);
    for (flag, old) in
        [("--json", "old"), ("--html", "old"), ("--trace", "old"), ("--out", "old.npz")]
    {
        let arguments = format!("run dense.arr -D m=500 {flag} {old}");
        folder.stops("trap '' XFSZ; ulimit -f 1;", &arguments, 2, &format!("cannot write {old}"));
        assert_eq!(folder.text(old), "old");
    }
    folder.stops("", "run dense.arr >/dev/full", 2, "cannot write the standard output");
    assert_eq!(folder.names(), ["dense.arr", "old", "old.npz"]);
}

#[test]
fn a_killed_run_leaves_no_file() {
    let folder = Folder::with(&[("a.tasm", "again: add.i64 r1, r1, 1\nbranch r1, again")]);
    let mut command = folder.command("run a.tasm --log --trace trace.json --json report.json");
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(folder.names(), ["a.tasm"]);
}
