//! `--what-if`: each row is a run of its own, and there are few of them.

use serde_json::Value;
use tensim::{Inputs, Machine, RunOptions, Source};

use super::{Folder, assert_has};

const LAYER: &str = "\
param m = 96
input  x: f32[m, 128]
input  w: f32[128, 64]
output y: f16[m, 64]
y = convert(exp(matmul(x, w) / 64), f16, round = even)
";

const TILE: &str = include_str!("../../../examples/tile.tasm");

fn rows(report: &Value) -> &[Value] {
    report["what_if"].as_array().unwrap()
}

fn set(row: &Value) -> Vec<&str> {
    row["set"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect()
}

fn tries(report: &Value, key: &str) -> bool {
    rows(report).iter().flat_map(set).any(|it| it.starts_with(key))
}

/// The report of `run --what-if`, once its table is found to be true, in order and short.
#[track_caller]
fn measured(folder: &Folder, flags: &str) -> Value {
    let report = folder.report(&format!("{flags} --what-if"));
    for row in rows(&report) {
        let alone = folder.report(&format!("{flags} --set {}", set(row).join(" --set ")));
        let own = [&alone["cycles"], &alone["area_mm2"], &alone["energy_pj"]["total"]];
        assert_eq!([&row["cycles"], &row["area_mm2"], &row["energy_pj"]], own, "{flags}: {row}");
    }
    assert!(rows(&report).is_sorted_by_key(|row| row["cycles"].as_u64()));
    let failed = report["what_if_failed"].as_array().map_or(0, Vec::len);
    assert!((1..=10).contains(&(rows(&report).len() + failed)), "{flags}");
    report
}

#[test]
fn rows_are_separate_runs_on_machines_of_every_shape() {
    let folder = Folder::with(&[("layer.arr", LAYER)]);
    for preset in ["typical", "diannao", "gemmini", "tpu-v1", "tpu-v3", "tensor-core", "mesh-64"] {
        measured(&folder, &format!("layer.arr -m {preset} --timing-only"));
    }
}

#[test]
fn rows_keep_the_flags_of_the_run() {
    let folder = Folder::with(&[("layer.arr", LAYER)]);
    folder.exits(0, "compile layer.arr --set nbin.size=8KiB --emit schedule -o pins.yaml");
    for flags in [
        "--precision i8 -D m=40",
        "--schedule pins.yaml --timing-only",
        "-O0 --set dram.device=ideal --set dram.bandwidth=10.5 --set dram.links.sb=3",
        "-m nvdla --set sb.size=16KiB --set nbin.width=2 --timing-only",
    ] {
        measured(&folder, &format!("layer.arr {flags}"));
    }
}

#[test]
fn every_kind_of_source_has_a_table() {
    let topology = "Layer, M, N, K,\nfc, 64, 48, 200,\n";
    let append = include_str!("../../../examples/append.tir");
    let files =
        [("layer.arr", LAYER), ("tile.tasm", TILE), ("fc.csv", topology), ("a.tir", append)];
    let folder = Folder::with(&files);
    folder.exits(0, "compile layer.arr");
    measured(&folder, "fc.csv");
    measured(&folder, "a.tir --arg past=700");
    for program in ["tile.tasm", "layer.tbin"] {
        // Their tiles are fixed, and they know of one core.
        let report = measured(&folder, program);
        assert!(
            tries(&report, "matrix.") && !tries(&report, "nbin.size") && !tries(&report, "cores")
        );
    }
}

#[test]
fn idle_units_and_absent_limits_are_not_tried() {
    let folder = Folder::with(&[("tile.tasm", TILE), ("halt.tasm", "halt")]);
    let report = measured(&folder, "tile.tasm --set dram.device=ideal");
    assert!(["vector.", "convert.", "dram.", "noc.", "l2."].iter().all(|key| !tries(&report, key)));
    assert!(rows(&folder.report("halt.tasm --what-if")).is_empty());
    assert_has(&folder.exits(0, "run halt.tasm --what-if").out, &["nothing that can be doubled"]);
}

#[test]
fn two_saturated_resources_are_tried_together() {
    // Loads and products run side by side, and each takes 2,048 cycles.
    let text = ".input x: i8[131072]
                tensor.i8 t0, dram[x], (131072)
                tensor.i8 t1, nbin[131072], (131072)
                loadv.nbin.dram t1, t0
                tensor.f16 t2, nbin[0], (128, 128)
                tensor.f16 t3, sb[0], (128, 128)
                tensor.f32 t4, nbout[0], (128, 128)
                gemm t4, t2, t3";
    let folder = Folder::with(&[("both.tasm", text)]);
    let report = measured(&folder, "both.tasm --set dram.device=ideal --set dram.bandwidth=64");
    for row in rows(&report) {
        let has = |key| set(row).iter().any(|it| it.starts_with(key));
        let is_both = has("matrix.") && has("dram.bandwidth=128B/cycle");
        assert_eq!(row["speedup"].as_f64() > Some(1.5), is_both, "{row}");
    }
    assert!(rows(&report)[0]["speedup"].as_f64() > Some(1.5));
}

#[test]
fn a_path_that_depends_on_values_is_followed() {
    let text = ".input n: u8[1]
                       load.u8 r1, dram[n]
                       add.i64 r1, r1, 1
                       tensor.f32 t0, nbin[0], (4096)
                again: expv t0, t0
                       sub.i64 r1, r1, 1
                       branch r1, again";
    let folder = Folder::with(&[("loop.tasm", text)]);
    let [a, b] = [1, 2].map(|seed| measured(&folder, &format!("loop.tasm --random {seed}")));
    assert_eq!(set(&rows(&a)[0])[0], "vector.lanes=128");
    assert_ne!(rows(&a)[0]["cycles"], rows(&b)[0]["cycles"]);
}

#[test]
fn a_trial_that_fails_is_listed_with_its_cause() {
    // Right for one core, and a race on two.
    let racy = ".output y: f32[64]
                core.count r1
                tensor.f32 t0, nbout[0], (64)
                tensor.f32 t1, dram[y], (64)
                fill t0, 1
                storev.dram.nbout t1, t0";
    let folder = Folder::with(&[("racy.tasm", racy), ("tile.tasm", TILE)]);
    for (flags, key, cause) in [
        ("racy.tasm", "cores=2", "core 1"),
        ("tile.tasm --set dram.channels=256", "dram.channels=512", "between 1 and 256"),
    ] {
        let report = measured(&folder, flags);
        let failed = &report["what_if_failed"][0];
        assert!(set(failed) == [key] && !tries(&report, key), "{failed}");
        assert_has(failed["reason"].as_str().unwrap(), &[cause]);
        let text = folder.exits(0, &format!("run {flags} --what-if")).out;
        assert_has(&text, &[&format!("no result for {key}: "), cause]);
    }
}

#[test]
fn the_table_changes_nothing_else_and_does_not_depend_on_threads() {
    let folder = Folder::with(&[("layer.arr", LAYER)]);
    let mut report = folder.report("layer.arr --what-if --threads 1");
    assert_eq!(report, folder.report("layer.arr --what-if --threads 3 --timing-only"));
    let best = set(&rows(&report)[0]).join(" ");
    assert_has(&folder.exits(0, "run layer.arr --what-if").out, &["speed-up", &best]);
    report.as_object_mut().unwrap().remove("what_if");
    assert_eq!(report, folder.report("layer.arr"));
}

#[test]
fn the_library_compiles_again_only_for_the_programs_own_machine() {
    let source = Source::from_text("layer.arr", LAYER, &Default::default()).unwrap();
    let (own, inputs) = (Machine::default(), Inputs::new().random(0));
    let compile = |machine: &Machine| source.compile(machine, &Default::default()).unwrap();
    let (program, options) = (compile(&own), RunOptions::default());
    for (machine, is_own) in [(own.with(&["dram.channels=1"]).unwrap(), false), (own, true)] {
        let run = program.what_if(&machine, &inputs, &options).unwrap();
        assert!(run.outputs.contains_key("y") && !run.report.what_if().is_empty());
        for trial in run.report.what_if() {
            let changed = machine.with(&trial.set).unwrap();
            let program = if is_own { compile(&changed) } else { program.clone() };
            let alone = program.run(&changed, &inputs, &options).unwrap();
            assert_eq!(trial.cycles, alone.report.cycles());
        }
    }
}
