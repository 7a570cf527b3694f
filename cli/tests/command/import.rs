//! Array programs in several files.

use super::{Folder, assert_has};

const MAIN: &str = "\
import \"lib/layers.arr\"
import \"lib/../lib/sizes.inc\"
input x: f32[n]; output y: f32[n]
for i in 0..2 { y += double(x) }
y *= n
";

fn project() -> Folder {
    let padding = "#".repeat(200);
    Folder::with(&[
        ("app/main.arr", MAIN),
        ("app/lib/layers.arr", "import \"sizes.inc\"\nfn double(x) = x * 2\n"),
        ("app/lib/sizes.inc", &format!("{padding}\nparam n = 4\n")),
    ])
}

#[test]
fn a_file_is_found_beside_its_importer_and_read_once() {
    let printed = project().exits(0, "compile app/main.arr -D n=7 --emit array");
    assert_has(&printed.out, &["input x: f32[7]", "x * f32(2"]);
}

#[test]
fn errors_are_shown_in_their_own_file() {
    for (from, to, parts) in [
        ("x * 2", "x * * 2", &["expected an expression", "app/lib/layers.arr:2:"][..]),
        ("x * 2", "x * two", &["unknown name `two`", "layers.arr:2:", "main.arr:4:", "this call"]),
        ("sizes.inc", "size.inc", &["cannot read app/lib/size.inc", "layers.arr:1:8"]),
        ("sizes.inc", "../main.arr", &["main.arr imports itself", "through this import"]),
        ("sizes.inc", "layers.arr", &["layers.arr imports itself"]),
        ("fn double", "let x = 1; fn double", &["`x` is defined twice", "layers.arr:2:"]),
    ] {
        let folder = project();
        folder.edit("app/lib/layers.arr", from, to);
        assert_has(&folder.exits(2, "run app/main.arr --timing-only").err, parts);
    }
}

#[test]
fn imports_nest_only_so_deep() {
    let folder = Folder::with(&[]);
    (0..70).for_each(|n| folder.write(&format!("{n}.arr"), format!("import \"{}.arr\"", n + 1)));
    assert_has(&folder.exits(2, "run 0.arr").err, &["imports nest more than 64 deep"]);
}

#[test]
fn no_output_replaces_an_imported_file() {
    let folder = project();
    let before = folder.text("app/lib/sizes.inc");
    folder.exits(2, "compile app/main.arr --emit array -o app/lib/sizes.inc");
    assert_eq!(folder.text("app/lib/sizes.inc"), before);
}

#[test]
fn a_sweep_notices_a_change_in_an_imported_file() {
    let folder = project();
    let table = |first| format!("param n = 4; const c: i8[300] = [{first}{}]", ", 0".repeat(299));
    let sweep = "sweep app/main.arr --vary vector.lanes=8,16 --csv out.csv";
    folder.write("app/lib/sizes.inc", table(0));
    folder.exits(0, sweep);
    folder.exits(0, sweep);
    folder.write("app/lib/sizes.inc", table(1));
    assert_has(&folder.exits(2, sweep).err, &["--restart"]);
}
