//! The kernel that `docs/report.md` works out by hand, in each of the report's forms.

use std::io::Write;

use goldenfile::Mint;
use tensim_isa::Unit;
use tensim_sim::report::Report;

use super::streams::traced;
use super::{Case, machine};

const TILE: &str = include_str!("../../../../examples/tile.tasm");
const DOCS: &str = include_str!("../../../../docs/report.md");
const OVERRIDES: [&str; 3] = ["dram.device=ideal", "dram.bandwidth=64", "dram.latency=20"];

fn tile() -> Case {
    Case::new(TILE, machine(&OVERRIDES))
}

fn profile(report: &Report) -> String {
    let source = |_: &str, line: u32| TILE.lines().nth(line as usize - 1).map(String::from);
    report.profile.as_ref().unwrap().to_text(&source)
}

fn golden(name: &str, text: &[u8]) {
    let mut mint = Mint::new("tests/golden/report");
    mint.new_goldenfile(name).unwrap().write_all(text).unwrap();
}

#[test]
fn the_worked_numbers_hold() {
    let mut report = tile().time();
    report.overrides = OVERRIDES.map(String::from).into();
    assert_eq!(report.cycles, 6 + (64 + 32 + 20) + (64 + 94) + (128 + 20));
    assert_eq!((report.bounds.compute, report.bounds.dram), (64, 224));
    let unit = |unit| (report.units[&unit].busy, report.units[&unit].stalls.data);
    assert_eq!([Unit::Load, Unit::Matrix, Unit::Store].map(unit), [(96, 0), (64, 114), (128, 271)]);
    assert_eq!(report.energy_pj.dram, 14_336.0 * 162.5);
    assert_eq!(report.energy_pj.matrix, 65_536.0 * (1.1 + 0.9));
    assert!(DOCS.contains(&report.to_text()), "docs/report.md should show:\n{}", report.to_text());
}

#[test]
fn every_form_matches_its_golden() {
    let (case, mut trace) = (tile(), Vec::new());
    let report = traced(&case, &mut trace, 0..u64::MAX).unwrap().report;
    golden("tile.json", report.to_json().as_bytes());
    golden("tile.trace.json", &trace);
    golden("tile.profile.txt", profile(&case.time()).as_bytes());
    assert_eq!(
        serde_json::from_str::<Report>(&report.to_json()).unwrap().to_text(),
        report.to_text()
    );
}

#[test]
fn a_long_table_keeps_the_costliest_layers() {
    let layer = |index: u64| {
        let name = format!("/encoder/branch{index}/attention/output/dense/MatMul");
        format!(
            ".layer \"{name}\"\ntensor.f16 t0, nbin[0], ({})\nfill t0, 0\n",
            6400 * (1 + index * 7 % 13)
        )
    };
    let report = Case::new(&((0..13).map(layer).collect::<String>() + "halt"), machine(&[])).time();
    golden("layers.txt", report.to_text().as_bytes());
    assert_eq!(report.to_full_text().matches("MatMul").count(), 13);
}
