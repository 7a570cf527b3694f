//! `tensim sweep`.

use std::collections::BTreeMap;

use super::{DENSE, Folder, assert_has};

const LAYER: &str = include_str!("../../../examples/dense.arr");
const GRID: &str = "sweep dense.arr --vary nbin.size=4KiB..32KiB:x2 --vary dram.channels=1,2";

pub fn rows(text: &str) -> Vec<BTreeMap<String, String>> {
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

pub fn table(folder: &Folder, command: &str) -> Vec<BTreeMap<String, String>> {
    rows(&folder.exits(0, &format!("{command} --csv -")).out)
}

#[test]
fn each_row_is_a_run_of_its_point() {
    let folder = Folder::with(&[("dense.arr", LAYER)]);
    let vary = "--vary 'sb.size=8 KiB,0.5MiB' --vary m=32,96 --vary precision=source,e4m3";
    let rows = table(&folder, &format!("sweep dense.arr -D k=128 --set dram.channels=1 {vary}"));
    assert_eq!((rows.len(), &*rows[7]["sb.size"]), (8, "0.5MiB"));
    for row in rows {
        let precision = format!("--precision={}", row["precision"]);
        let report = folder.report(&format!(
            "dense.arr -D k=128 -D m={} --set dram.channels=1 --set 'sb.size={}' {}",
            row["m"],
            row["sb.size"],
            precision.replace("--precision=source", ""),
        ));
        assert_eq!(row["cycles"], report["cycles"].to_string());
        assert_eq!(row["energy_pj"], report["energy_pj"]["total"].to_string());
        for key in ["matrix_utilization", "area_mm2", "power_w"] {
            assert_eq!(row[key], report[key].to_string());
        }
        assert_eq!(row["bottleneck"], report["bottleneck"]);
    }
}

#[test]
fn the_front_is_what_nothing_beats() {
    let rows = table(&Folder::with(&[("dense.arr", LAYER)]), GRID);
    let costs = |row: &BTreeMap<_, String>| {
        ["seconds", "energy_pj", "area_mm2"].map(|key| row[key].parse::<f64>().unwrap())
    };
    for row in &rows {
        let beats = |other: [f64; 3]| {
            other != costs(row) && other.iter().zip(costs(row)).all(|(&a, b)| a <= b)
        };
        assert_eq!(row["pareto"], (!rows.iter().map(costs).any(beats)).to_string());
    }
    assert!(rows.iter().any(|row| row["pareto"] == "false"));
}

#[test]
fn an_infeasible_point_is_a_row_and_a_mistake_is_an_error() {
    let folder = Folder::with(&[("dense.arr", DENSE)]);
    let rows = table(&folder, "sweep dense.arr --vary dram.size=8B,1KiB --vary m=-1,4");
    let failed: Vec<_> = rows.iter().map(|row| !row["reason"].is_empty()).collect();
    assert_eq!(failed, [true, true, true, false]);
    assert_eq!(rows[0]["cycles"], "");
    for (flags, parts) in [
        ("--vary nbin.sise=1KiB", &["sise", "size"][..]),
        ("--vary nbin.size=big", &["big"]),
        ("--vary n=1,2", &["cannot vary `n`"]),
        ("--vary m=1 --vary m=2", &["twice"]),
        ("--vary m", &["KEY=V1,V2"]),
        ("--vary precision=f7", &["f7", "e4m3"]),
        ("--vary m=1..2000 --vary dram.channels=1..2000", &["more than"]),
        ("--vary m=1 --max-area 0", &["area must be a positive number"]),
        ("--vary m=1 --max-power nan", &["power must be a positive number"]),
        ("--vary m=1 --max-power 5kg", &["5kg", "500mW"]),
        ("--vary m=1 --csv dense.arr", &["it is an array program"]),
    ] {
        folder.refuses(&format!("sweep dense.arr {flags}"), parts);
    }
    assert_eq!(folder.names(), ["dense.arr"]);
}

#[test]
fn each_name_goes_to_the_workloads_that_have_it() {
    let folder =
        Folder::with(&[("=a.arr", DENSE), ("b.arr", &DENSE.replace("m = 5", "m = 5, q = 1"))]);
    let rows = table(&folder, "sweep =a.arr b.arr -D q=2 --vary m=2,400");
    let names: Vec<_> = rows.iter().map(|row| &row["workload"]).collect();
    assert_eq!(names, ["'=a.arr", "'=a.arr", "b.arr", "b.arr"], "a name must be no formula");
    assert!(rows.iter().all(|row| row["pareto"] == "true"), "more work is no rival");
}

#[test]
fn a_flat_curve_is_explained() {
    let folder = Folder::with(&[("dense.arr", LAYER)]);
    let text = folder.exits(0, "sweep dense.arr --vary sb.size=16KiB..4MiB:x2").out;
    assert_has(&text, &["flat: SB is unused above ", "the bottleneck is matrix"]);
    let text = folder.exits(0, "sweep dense.arr -D m=8 --vary sb.size=1MiB,4MiB").out;
    assert_has(&text, &["each byte already crosses DRAM only once"]);
    let mixed = "sweep dense.arr --vary dram.device=ideal,hbm2 --vary dram.channels=1,2";
    assert!(!folder.exits(0, mixed).out.contains("(at dram.device=ideal"));
}

#[test]
fn a_sweep_resumes_from_any_byte_of_its_journal() {
    let folder = Folder::with(&[("dense.arr", DENSE)]);
    let command = format!("{GRID} --csv out.csv --threads 2");
    folder.exits(0, &command);
    let (whole, journal) = (folder.text("out.csv"), folder.text("out.csv.journal"));
    let header = journal.find('\n').unwrap() + 1;
    for cut in (header..=journal.len()).step_by(389).chain([journal.len() - 1, journal.len()]) {
        folder.write("out.csv.journal", &journal[..cut]);
        folder.write("out.csv", &whole[..whole.len() / 2]);
        let saved = journal[..cut].matches('\n').count() - 1;
        let note = folder.exits(0, &command).err;
        assert_eq!(note.contains(&format!("{saved} of 8 points saved")), saved > 0, "{note}");
        assert_eq!(folder.text("out.csv"), whole);
        assert_eq!(folder.text("out.csv.journal").lines().count(), 1 + 8);
    }
    let wider = folder.exits(0, &command.replace("=1,2", "=1,2,4"));
    assert_has(&wider.err, &["8 of 12 points saved"]);
}

#[test]
fn results_of_another_sweep_are_never_lost_or_mixed_in() {
    let folder = Folder::with(&[("dense.arr", DENSE), ("mine.csv", "a,b\n1,2\n")]);
    folder.refuses(&format!("{GRID} --csv mine.csv"), &["another table than a sweep's"]);
    let command = format!("{GRID} --csv out.csv");
    folder.exits(0, &command);
    let whole = folder.text("out.csv");
    folder.write("copy.csv", &whole);
    folder.refuses(&format!("{GRID} --csv copy.csv"), &["cannot resume", "--restart"]);
    folder.write("mine.yaml", "extends: typical\nclock: 2 GHz\n");
    folder.refuses(&format!("{command} -m mine.yaml"), &["the machine was"]);
    folder.refuses(&command.replace("=1,2", "=1"), &["which this sweep leaves out"]);
    folder.edit("dense.arr", "m = 5", "m = 5000");
    folder.refuses(&command, &["dense.arr has changed"]);
    assert_eq!((folder.text("out.csv"), &*folder.text("mine.csv")), (whole.clone(), "a,b\n1,2\n"));
    folder.exits(0, &format!("{command} --restart"));
    assert_ne!(folder.text("out.csv"), whole);
}
