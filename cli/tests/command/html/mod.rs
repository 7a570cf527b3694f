//! `--html`: what the pages hold. `drawn` opens them in a browser.

#[cfg(unix)]
mod browser;
#[cfg(unix)]
mod drawn;

use serde_json::{Value, json};
use tensim::{Inputs, Machine, Program, RunOptions};

use super::{DENSE, Folder};

const TILE: &str = include_str!("../../../../examples/tile.tasm");

/// Markup for the document, for plotly.js and for the template.
const HOSTILE: &str = "</script><!--<img src=x onerror=alert(1)><a href='x'>&lt;%{y}{data}";

/// Three layers, of which the second is the longest and has a hostile name.
fn layers(rounds: u32) -> String {
    format!(
        r#".input x: f16[64, 64]
        tensor.f16 t0, dram[x], (64, 64)
        tensor.f16 t1, nbin[0], (64, 64)
        tensor.f16 t2, sb[0], (64, 64)
        tensor.f32 t3, nbout[0], (64, 64)
.layer first
        loadv.sb.dram t2, t0
.layer "{HOSTILE}"
again:  loadv.nbin.dram t1, t0
        gemm t3, t1, t2  ; {HOSTILE}
        add.i64 r1, r1, 1
        less.i64 r2, r1, {rounds}
        branch r2, again
.layer last
        gemm t3, t1, t2
        halt
"#
    )
}

/// What the page's script reads.
fn data(page: &str) -> Value {
    let (_, rest) = page.split_once(r#"type="application/json">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

#[test]
fn the_page_has_the_figures_of_the_json_and_changes_no_other_report() {
    let folder = Folder::with(&[("dense.arr", DENSE)]);
    let report = folder.report("dense.arr --html page.html");
    assert_eq!(report, folder.report("dense.arr"));
    let page = data(&folder.text("page.html"));
    for (key, value) in report.as_object().unwrap() {
        assert_eq!(page["report"][key], *value);
    }
    assert_eq!(page["peaks"], json!({ "matrix": [["f16", 1024.0]], "vector": 64, "dram": 51.2 }));
    let rows = page["listings"][0]["rows"].as_array().unwrap();
    assert!(rows.iter().map(|row| row["text"].as_str().unwrap()).eq(DENSE.lines()));
    assert!(rows[0]["cost"].is_null() && rows[4]["cost"]["critical"].as_u64() > Some(0));

    assert_eq!(folder.exits(0, "run dense.arr --html -").out, folder.text("page.html"));
    folder.refuses("run dense.arr --html dense.arr", &["it is an array program"]);
    folder.refuses("run dense.arr --html a --json a", &["two outputs"]);
    folder.exits(3, "run dense.arr --html fault.html --max-instructions 2");
    assert_eq!(folder.names(), ["dense.arr", "page.html"]);
}

#[test]
fn the_library_records_only_when_asked() {
    let (program, machine) = (Program::assemble("tile.tasm", TILE).unwrap(), Machine::default());
    let mut options = RunOptions::default();
    let [plain, recorded] = [false, true].map(|record| {
        options.record = record;
        program.run(&machine, &Inputs::new().random(0), &options).unwrap().report
    });
    assert_eq!(plain.to_json(), recorded.to_json());
    let [plain, recorded] = [plain, recorded].map(|report| data(&report.to_html()));
    assert!(plain["timeline"].is_null() && plain["listings"] == json!([]));
    assert!(recorded["timeline"].is_object() && recorded["listings"][0]["file"] == "tile.tasm");
}

#[test]
fn a_long_run_of_a_long_file_makes_a_small_page() {
    let filler = "add.i64 r3, r3, 1\n".repeat(5000);
    let folder = Folder::with(&[("long.tasm", &(filler + &layers(50_000)))]);
    folder.exits(0, "run long.tasm --timing-only --set dram.device=ideal --html page.html");
    let page = folder.text("page.html");
    assert!(page.len() < 4_000_000, "{}", page.len());
    let listing = &data(&page)["listings"][0];
    assert!(listing["abridged"] == true && listing["rows"].to_string().contains("gemm t3"));
}

#[test]
fn names_never_enter_the_markup() {
    let source = layers(2).replace("first", "\"a\u{202e}b\"");
    let folder = Folder::with(&[("layers.tasm", &source)]);
    folder.exits(0, "run layers.tasm --html page.html");
    let page = folder.text("page.html");
    assert!(!page.contains("<img") && !page.contains('\u{202e}'));
    assert_eq!(data(&page)["report"]["layers"][2]["name"], HOSTILE);
}
