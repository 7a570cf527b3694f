//! `compile`, `asm`, `disasm` and `machines`.

use crate::{DENSE, Folder, assert_has, copy};

#[test]
fn a_compiled_program_survives_disassembly_and_runs_alike() {
    let folder = Folder::with(&[("dense.arr", DENSE)]);
    folder.exits(0, "compile dense.arr -D m=70");
    folder.write("again.tasm", folder.exits(0, "disasm dense.tbin").out);
    folder.exits(0, "asm again.tasm");
    assert_eq!(folder.bytes("again.tbin"), folder.bytes("dense.tbin"));
    assert_eq!(
        folder.report("dense.tbin --out a.npz"),
        folder.report("dense.arr -D m=70 --out b.npz")
    );
    assert_eq!(folder.bytes("a.npz"), folder.bytes("b.npz"));
}

#[test]
fn stages_are_dumped_and_timed_also_when_a_later_one_fails() {
    let folder = Folder::with(&[("dense.arr", DENSE)]);
    let shown = folder.exits(0, "compile dense.arr --dump prune,pin,tile --time-stages").out;
    assert_has(&shown, &["# after prune\n", "# after tile\nlayer", "# pin did not run", " ms\n"]);
    assert!(!shown.contains("# after lower"), "{shown}");
    assert_eq!(folder.names(), ["dense.arr"]);
    let failed = folder.exits(2, "compile dense.arr --dump all --set dram.size=128");
    assert_has(&failed.out, &["# after rle"]);
    assert_has(&failed.err, &["dram is too small"]);
    assert_has(&folder.exits(2, "compile dense.arr --dump tiles").err, &["fuse-greedy, tile"]);
}

#[test]
fn texts_are_printed_or_chosen_by_extension() {
    let folder = Folder::with(&[("dense.arr", DENSE), ("copy.tasm", &copy("f32"))]);
    for (what, part) in
        [("asm", "gemm"), ("tensor", "gemm"), ("array", "matmul"), ("asdg", "digraph")]
    {
        assert_has(&folder.exits(0, &format!("compile dense.arr --emit {what}")).out, &[part]);
    }
    assert_has(&folder.exits(0, "asm copy.tasm --listing").out, &["storev.dram.nbout t2, t1"]);
    folder.exits(0, "compile dense.arr --explain");
    assert_eq!(folder.names(), ["copy.tasm", "dense.arr"]);
    folder.exits(0, "compile dense.arr -o dense.tasm");
    assert_eq!(folder.text("dense.tasm"), folder.exits(0, "compile dense.arr --emit asm").out);
}

#[test]
fn a_schedule_is_written_pinned_and_blamed() {
    let pins = "layers:\n  y:\n    tile: { m: 2 }\n";
    let folder = Folder::with(&[("dense.arr", DENSE), ("pins.yaml", pins)]);
    folder.exits(0, "compile dense.arr --schedule pins.yaml -o all.yaml");
    assert_has(&folder.text("all.yaml"), &["tile: { m: 2, n: "]);
    folder.exits(0, "run dense.arr --schedule all.yaml --check");
    folder.refuses("run dense.arr --schedule pins.yaml -D m=1", &["pins.yaml:3:13", "not 2"]);
    folder.refuses("compile dense.arr --schedule pins.yaml -o pins.yaml", &["reads that file"]);
    folder.exits(0, "compile dense.arr");
    folder.refuses("run dense.tbin --schedule pins.yaml", &["takes no schedule"]);
}

#[test]
fn no_output_replaces_a_file_that_is_read_on_the_way() {
    let files = [
        ("dense.arr", DENSE),
        ("base.txt", "extends: typical\n"),
        ("mine.yaml", "extends: ./base.txt\n"),
        ("main.tasm", ".const k: u8[2]\n.incbin \"k.bin\"\n.include \"end.inc\"\n"),
        ("empty.inc", ""),
        ("k.bin", "ab"),
        ("end.inc", ".include \"empty.inc\"\nhalt\n"),
    ];
    let folder = Folder::with(&files);
    for command in [
        "run main.tasm --html end.inc",
        "sweep main.tasm --vary dram.channels=1,2 --html k.bin",
        "compile dense.arr -m mine.yaml --emit asm -o base.txt",
        "compile dense.arr --in x=k.bin --emit asm -o k.bin",
        "run dense.arr -m mine.yaml --html base.txt",
        "tune dense.arr --max-error 1 -m mine.yaml --html base.txt",
        "sweep dense.arr --vary m=1,2 -m mine.yaml --html base.txt",
        "asm main.tasm -o empty.inc",
        "run main.tasm --trace empty.inc",
    ] {
        folder.refuses(command, &["reads that file"]);
    }
    folder.refuses("run --json dense.arr main.tasm", &["it is an array program"]);
    folder.refuses("asm main.tasm -o dense.arr", &["it is an array program"]);
    folder.refuses("compile dense.arr --emit tensor -o main.tasm", &["it is assembly"]);
    files.iter().for_each(|(name, text)| assert_eq!(folder.text(name), *text));
}

#[test]
fn an_output_replaces_only_its_own_kind() {
    let folder = Folder::with(&[
        ("dense.arr", DENSE),
        ("mine.yaml", "format: 1\nextends: typical\n"),
        ("mine.cfg", "[general]\n"),
        ("net.csv", "Layer, M, N, K,\nfc, 4, 4, 4,\n"),
        ("notes.json", r#"{"products": []}"#),
    ]);
    let writers = [
        ("compile dense.arr --emit schedule -o", "schedule.yaml"),
        ("run dense.arr --json", "report.json"),
        ("run dense.arr --trace", "trace.json"),
        ("tune dense.arr --max-error 1 -o", "plan.json"),
        ("tune dense.arr --max-error 1 --json", "tuning.json"),
        ("sweep dense.arr --vary m=1,2 --restart --csv", "sweep.csv"),
    ];
    for (command, own) in [writers, writers].concat() {
        folder.exits(0, &format!("{command} {own}"));
    }
    folder.exits(0, "run dense.arr --out y.npz");
    let files: Vec<_> =
        folder.names().into_iter().map(|name| (folder.bytes(&name), name)).collect();
    for (command, own) in writers {
        for (bytes, name) in files.iter().filter(|(_, name)| name != own) {
            folder.refuses(&format!("{command} {name}"), &[&format!("cannot write {name}: it is")]);
            assert_eq!(folder.bytes(name), *bytes);
        }
    }
    folder.refuses("compile dense.arr -o mine.yaml", &["it is a machine"]);
}

#[test]
fn a_file_of_no_known_extension_is_told_by_its_contents() {
    let others = [("machine", "extends: typical\n"), ("a.py", "x = 1\n"), ("a.onnx_data", "\0\0")];
    let folder = Folder::with(&[&[("dense.arr", DENSE), ("empty", "")][..], &others].concat());
    for (command, own) in [
        ("compile dense.arr -o", "empty"),
        ("compile dense.arr --emit schedule -o", "pins"),
        ("run dense.arr --json", "report.out"),
    ] {
        for _ in 0..2 {
            folder.exits(0, &format!("{command} {own}"));
        }
        for (name, text) in others {
            folder.refuses(&format!("{command} {name}"), &["it is a file of another kind"]);
            assert_eq!(folder.text(name), text);
        }
    }
    folder.refuses("compile dense.arr --emit asm -o a.onnx_data", &["another kind"]);
}

#[test]
fn assembly_without_instructions_is_refused() {
    for text in ["", "; to do\n\n", ".output y: f32[2]\n"] {
        let folder = Folder::with(&[("empty.tasm", text)]);
        folder.refuses("run empty.tasm", &["empty.tasm has no instructions"]);
        folder.refuses("asm empty.tasm", &["empty.tasm has no instructions"]);
    }
}

#[test]
fn a_failure_leaves_the_old_output() {
    let folder = Folder::with(&[("bad.tasm", "halt\n  gemn t0, t1, t2\n"), ("bad.tbin", "old")]);
    folder.refuses("asm bad.tasm", &["bad.tasm:2:3", "^^^^", "did you mean `gemm`"]);
    folder.refuses("disasm bad.tbin", &["bad.tbin"]);
    folder.refuses("asm bad.tasm -o bad.tasm", &["it is assembly"]);
    assert_eq!((folder.text("bad.tbin"), folder.names().len()), ("old".into(), 2));
}

#[test]
fn each_command_takes_its_own_kind_of_file() {
    let folder = Folder::with(&[("dense.arr", DENSE), ("copy.tasm", &copy("f32")), ("a.txt", "")]);
    folder.refuses("asm dense.arr", &["dense.arr is an array program, not assembly"]);
    folder.refuses("compile copy.tasm", &["copy.tasm", "`tensim asm`"]);
    folder.refuses("run a.txt", &["a.txt", "`.arr`"]);
    folder.refuses("run absent.arr", &["cannot read absent.arr"]);
}

#[test]
fn a_printed_machine_loads_as_itself() {
    let folder = Folder::with(&[("bad.yaml", "extends: typical\nnbin: { sise: 4 KiB }\n")]);
    assert_has(&folder.exits(0, "machines").out, &["typical", "gemmini"]);
    let text = folder.exits(0, "machines gemmini --set sb.size=3KiB").out;
    folder.write("mine.yaml", &text);
    assert_eq!(folder.exits(0, "machines mine.yaml").out, text);
    assert_has(&text, &["3 KiB"]);
    folder.refuses("machines bad.yaml", &["bad.yaml:2", "did you mean `size`"]);
    folder.refuses("machines tipical", &["did you mean `typical`"]);
}
