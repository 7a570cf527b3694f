//! Files that a release has stored still open. Those in `tests/stored` are never edited or made
//! again: a new version of a format adds a folder.

use std::fs;

use tensim::sweep::Row;

use super::{Folder, assert_has};

fn version(number: u32) -> Folder {
    let folder = Folder::with(&[]);
    for entry in
        fs::read_dir(format!("{}/tests/stored/{number}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    {
        let entry = entry.unwrap();
        fs::copy(entry.path(), folder.0.path().join(entry.file_name())).unwrap();
    }
    folder
}

#[test]
fn a_program_gives_the_bits_of_its_source() {
    let source = version(1);
    source.exits(0, "run layer.arr --out fresh.npz");
    for folder in [1, 2].map(version) {
        folder.exits(0, "run layer.tbin --check --out stored.npz");
        assert_eq!(folder.bytes("stored.npz"), source.bytes("fresh.npz"));
    }
}

#[test]
fn a_machine_keeps_every_key() {
    let folder = version(1);
    let printed = folder.exits(0, "machines machine.yaml");
    assert_has(&printed.out, &folder.text("machine.yaml").lines().collect::<Vec<_>>());
    assert!(!printed.err.contains("warning"), "{}", printed.err);
}

#[test]
fn a_schedule_still_pins() {
    let printed = version(1).exits(0, "compile layer.arr --schedule schedule.yaml --emit schedule");
    assert_has(&printed.out, &["tile: { m: 3, n: 4, k: 8 }"]);
}

#[test]
fn a_plan_gives_the_same_bits() {
    let folder = version(1);
    folder.exits(0, "run layer.arr --plan plan.json --out fresh.npy");
    assert_eq!(folder.bytes("planned.npy"), folder.bytes("fresh.npy"));
}

#[test]
fn a_golden_still_passes() {
    let folder = version(1);
    fs::remove_file(folder.path("layer.tbin")).unwrap();
    fs::remove_file(folder.path("sweep.csv")).unwrap();
    assert_has(&folder.exits(0, "test . --max-slowdown 1000%").out, &["1 passed"]);
}

#[test]
fn a_golden_of_several_configurations_still_passes() {
    let folder = version(2);
    for flags in ["", "-m tpu-v1 -O0"] {
        folder.exits(0, &format!("test product.arr --max-slowdown 1000% {flags}"));
    }
}

#[test]
fn a_suites_results_keep_their_keys() {
    let folder = version(1);
    let read = || serde_json::from_str::<serde_json::Value>(&folder.text("results.json")).unwrap();
    let stored = read();
    folder.exits(0, "test layer.arr --max-slowdown 1000% --json results.json");
    let fresh = read();
    for (stored, fresh) in [(&stored, &fresh), (&stored["results"][0], &fresh["results"][0])] {
        assert!(stored.as_object().unwrap().keys().all(|key| fresh.get(key).is_some()), "{fresh}");
    }
}

#[test]
fn a_report_still_compares() {
    let folder = version(1);
    folder.exits(0, "run layer.arr --set matrix.rows=2 --json fresh.json");
    let printed = folder.exits(0, "diff report.json fresh.json").out;
    assert_has(&printed, &["matrix.rows", "cycles", "mm²"]);
    assert!(!printed.contains("area.sram"), "{printed}");
}

/// Rows of two versions are never mixed, so a later one may decline to go on. None is ever lost.
#[test]
fn a_sweep_keeps_its_rows() {
    let folder = version(1);
    let (table, journal) = (folder.text("sweep.csv"), folder.text("sweep.csv.journal"));
    let rows = journal.lines().skip(1).map(|line| Row::from_json(line).unwrap().values);
    assert!(rows.eq([["1"], ["2"]]));
    let mut sweep = folder.command("sweep layer.arr --vary dram.channels=1,2 --csv sweep.csv");
    let printed = String::from_utf8(sweep.output().unwrap().stderr).unwrap();
    assert!(printed.contains("2 of 2 points saved") || printed.contains(" was `"), "{printed}");
    assert_eq!(folder.text("sweep.csv"), table);
}

#[test]
fn a_schedule_and_a_plan_for_attention_as_it_was_written_out_still_apply() {
    let folder = version(1);
    let printed =
        folder.exits(0, "compile attention.arr --schedule attention.yaml --emit schedule");
    assert_has(&printed.out, &["format: 2"]);
    assert_has(
        &printed.err,
        &["warning: the program has no layer `y#10`", "these pins are dropped"],
    );
    let printed = folder.exits(0, "compile attention.arr --plan attention.json --emit array");
    assert!(printed.out.contains("attention(q.f16, k.f16, v.bf16"), "{}", printed.out);
}

#[test]
fn a_schedule_for_several_cores_still_pins() {
    let folder = version(2);
    let flags = "-m machine.yaml --schedule schedule.yaml --emit schedule";
    let printed = folder.exits(0, &format!("compile wide.arr {flags}"));
    assert_eq!((printed.out, printed.err), (folder.text("schedule.yaml"), String::new()));
}

#[test]
fn a_report_of_several_cores_still_compares() {
    let folder = version(2);
    folder.exits(0, "run wide.arr -m machine.yaml --set cores=2 --json fresh.json");
    assert_has(&folder.exits(0, "diff report.json fresh.json").out, &["cores", "cycles"]);
}

#[test]
fn a_generation_keeps_its_keys() {
    let folder = version(2);
    folder.exits(0, "generate config.json --prompt-length 2 --new-tokens 2 --json fresh.json");
    let [stored, fresh] = ["generation.json", "fresh.json"]
        .map(|name| serde_json::from_str::<serde_json::Value>(&folder.text(name)).unwrap());
    for (stored, fresh) in [(&stored, &fresh), (&stored["decode"], &fresh["decode"])] {
        assert!(stored.as_object().unwrap().keys().all(|key| fresh.get(key).is_some()), "{fresh}");
    }
}
