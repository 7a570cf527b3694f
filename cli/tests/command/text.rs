//! Text reads the same however an editor has saved it.

use super::{DENSE, Folder};

const CONFIG: &str = include_str!("../../../testsuite/cases/scalesim/small.cfg");

/// `FILE` in `arguments` stands for the file.
fn reads_alike(name: &str, text: &str, arguments: &str) {
    let folder = Folder::with(&[("dense.arr", DENSE), (name, text)]);
    let arguments = arguments.replace("FILE", name);
    let plain = folder.report(&arguments);
    // YAML forbids indenting with tabs.
    let blank = if name.ends_with("yaml") { [": ", ":\t"] } else { [" ", "\t"] };
    for saved in [
        format!("\u{feff}{text}"),
        text.replace('\n', "\r\n"),
        text.replace(blank[0], blank[1]),
        text.trim_end().into(),
    ] {
        assert_ne!(saved, text);
        folder.write(name, &saved);
        assert_eq!(folder.report(&arguments), plain, "{saved:?}");
    }
}

#[test]
fn sources() {
    reads_alike("a.arr", include_str!("../../../examples/dense.arr"), "FILE");
    reads_alike("a.tasm", include_str!("../../../examples/gemm.tasm"), "FILE");
    reads_alike("a.tir", include_str!("../../../examples/alias.tir"), "FILE");
    reads_alike("a.csv", "Layer, M, N, K,\nfirst, 4, 5, 6,\n", "FILE");
}

#[test]
#[ignore = "needs gcc and isl"]
fn c() {
    reads_alike("a.c", include_str!("../../../examples/diffusion.c"), "FILE -D n=8 -D steps=2");
}

#[test]
fn settings() {
    reads_alike("a.yaml", "extends: typical\nmatrix:\n  rows: 2\n", "dense.arr -m FILE");
    reads_alike("a.cfg", CONFIG, "dense.arr -m FILE");
    let schedule = "format: 1\nlayers:\n  y:\n    tile: { m: 2 }\n";
    reads_alike("a.yaml", schedule, "dense.arr --schedule FILE");
}

#[test]
fn bytes_that_are_not_utf8_pass_only_in_comments() {
    let folder = Folder::with(&[("dense.arr", DENSE)]);
    let latin1 = |text: &str| text.chars().map(|it| it as u8).collect::<Vec<_>>();
    let plain = folder.report("dense.arr");
    folder.write("dense.arr", latin1(&format!("# déjà vu\n{DENSE}")));
    assert_eq!(folder.report("dense.arr"), plain);
    for (name, text, arguments) in [
        ("a.arr", "output y: f32[1]\ninput \"é\": f32[1]\n", "a.arr"),
        ("a.tasm", "halt\n.input \"é\": f32[1]\n", "a.tasm"),
        ("a.yaml", "extends: typical\nname: é\n", "dense.arr -m a.yaml"),
    ] {
        folder.write(name, latin1(text));
        folder.refuses(
            &format!("run {arguments}"),
            &[&format!("{name}:2:"), "save the file as UTF-8"],
        );
    }
}
