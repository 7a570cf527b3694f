//! What must hold of the report of any program on any machine.

use std::fmt::Write;

use fastrand::Rng;
use tensim_isa::Machine;
use tensim_sim::report::{Report, Shared};

use super::{Case, machine};

fn random_machine(rng: &mut Rng) -> Machine {
    let mut keys = Vec::new();
    let mut pick = |key: &str, values: &[&str]| {
        let value = values[rng.usize(..values.len())];
        keys.push(format!("{key}={value}"));
        value.to_owned()
    };
    for memory in ["nbin", "sb", "nbout"] {
        pick(&format!("{memory}.width"), &["1", "24", "256", "1 MiB"]);
    }
    for unit in ["load", "store", "matrix", "vector", "convert"] {
        pick(&format!("{unit}.queue"), &["1", "2", "32"]);
        pick(&format!("{unit}.latency"), &["0", "0", "40"]);
        pick(&format!("{unit}.startup"), &["0", "0", "5"]);
    }
    for key in ["matrix.rows", "matrix.cols", "vector.lanes", "convert.lanes"] {
        pick(key, &["1", "2", "5", "32"]);
    }
    pick("matrix.dataflow", &["ws", "os", "is", "tree"]);
    pick("matrix.overlap", &["true", "false"]);
    pick("matrix.conv", &["flat", "per-tap"]);
    pick("matrix.rate.f16", &["0.1", "1", "3"]);
    pick("core.issue", &["1", "1", "3"]);
    pick("core.startup", &["0", "0", "17"]);
    pick("clock", &["1 GHz", "70 MHz", "5 GHz"]);
    if pick("dram.device", &["ideal", "ideal", "ddr4-3200", "lpddr4", "hbm2"]) == "ideal" {
        pick("dram.bandwidth", &["0.1", "7.6", "1000", "null"]);
    } else {
        pick("dram.model", &["fast", "detailed"]);
    }
    pick("dram.latency", &["0", "90"]);
    pick("dram.slice", &["null", "40"]);
    pick("cores", &["1", "1", "2", "7"]);
    pick("noc", &["null", "{hop: 3}", "{topology: mesh, width: 5, hop: 1}"]);
    pick("l2", &["null", "null", "{size: 2 KiB, ways: 2, line: 32, width: 9, latency: 6}"]);
    pick("nbin.ports", &["null", "1"]);
    pick("process", &["45", "3", "12", "130"]);
    machine(&keys.iter().map(String::as_str).collect::<Vec<_>>())
}

/// A few instructions on tiles that often overlap.
fn random_step(rng: &mut Rng) -> String {
    let [m, n, k] = [(); 3].map(|()| rng.u64(1..24));
    let [a, b, c] = [(); 3].map(|()| 1024 * rng.u64(..4));
    let (ty, sum) = [("f16", "f32"), ("i8", "i32"), ("f32", "f32")][rng.usize(..3)];
    let (tile, acc) = (format!("({m}, {n})"), ["", ".acc"][rng.usize(..2)]);
    let load = |memory| {
        format!(
            "tensor.{ty} t0, {memory}[{a}], {tile}\ntensor.{ty} t1, dram[x + {b}], {tile}\nloadv.{memory}.dram t0, t1"
        )
    };
    let product = |op, memory| {
        format!(
            "tensor.{ty} t0, nbin[{a}], ({m}, {k})\ntensor.{ty} t1, {memory}[{b}], ({k}, {n})\ntensor.{sum} t2, nbout[{c}], {tile}\n{op}{acc} t2, t0, t1"
        )
    };
    match rng.u8(..12) {
        0 | 1 => load("nbin"),
        2 => load("sb"),
        3 | 4 => product("gemm", "sb"),
        5 => product("gemmv", "nbin"),
        6 => format!(
            "tensor.{ty} t0, nbin[{a}], (1, 4, {m}, 5)\ntensor.{ty} t1, sb[{b}], (6, 2, 3, 3)\ntensor.{sum} t2, nbout[{c}], (1, 6, {m}, 5)\nconv{acc} t2, t0, t1, (1, 1), (1, 1, 1, 1), (1, 1), 2"
        ),
        7 => format!(
            "tensor.f32 t0, nbout[{a}], {tile}\ntensor.f32 t1, nbout[{b}], {tile}\nexpv t0, t1"
        ),
        8 => format!(
            "tensor.f16 t0, nbin[{a}], {tile}\ntensor.f32 t1, nbout[{b}], {tile}\nconvert.f16.f32 t0, t1"
        ),
        9 | 10 => format!(
            "tensor.f32 t0, dram[r3 + {a}], {tile}\ntensor.f32 t1, nbout[{b}], {tile}\nstorev.dram.nbout t0, t1"
        ),
        _ => [
            "sync",
            "barrier",
            "load.f32 r9, nbout[0]",
            "load.f32 r9, dram[x]",
            "store.f32 dram[r3], r9",
        ][rng.usize(..5)]
        .into(),
    }
}

fn random_program(rng: &mut Rng) -> String {
    let mut text = String::from(
        ".input x: f32[2048]
         .output y: f32[7, 2048]
         core.id r3
         mult.i64 r3, r3, 8192
         add.i64 r3, r3, y
         move.i64 r1, 0
         again:\n",
    );
    for step in 0..rng.u32(1..20) {
        if rng.u8(..4) == 0 {
            writeln!(text, ".layer layer{step}").unwrap();
        }
        writeln!(text, "{}", random_step(rng)).unwrap();
    }
    text + &format!(
        "add.i64 r1, r1, 1\nless.i64 r2, r1, {}\nbranch r2, again\nhalt\n",
        rng.u8(1..5)
    )
}

pub fn assert_consistent(report: &Report) {
    let cycles = report.cycles;
    assert_eq!(report.cores.len() as u64, report.machine.cores);
    let of_cores = report.cores.iter().flat_map(|it| it.units.values().chain([&it.core]));
    for unit in report.units.values().chain([&report.core]).chain(of_cores) {
        assert_eq!(unit.busy + unit.stalled + unit.idle, cycles);
        assert_eq!(unit.stalls.total(), unit.stalled);
    }
    let Shared { dram_busy, noc_busy, l2_busy, .. } = report.shared;
    assert!([Some(dram_busy), noc_busy, l2_busy].into_iter().all(|busy| busy <= Some(cycles)));
    assert!((0.0..=1.0).contains(&report.matrix_utilization));
    assert!(cycles >= report.lower_bound_cycles);
    assert!(report.dram.read_bytes + report.dram.write_bytes >= report.dram.minimum_bytes);
    for used in report.scratchpads.values() {
        assert!(used.peak_bytes <= used.extent_bytes && used.extent_bytes <= used.size_bytes);
        assert_eq!(used.peak_bytes == 0, used.extent_bytes == 0);
    }

    let layers = || report.layers.iter();
    assert_eq!(layers().map(|layer| layer.cycles).sum::<u64>(), cycles);
    assert_eq!(layers().map(|layer| layer.macs).sum::<u64>(), report.macs);
    assert_eq!(layers().map(|layer| layer.dram.read_bytes).sum::<u64>(), report.dram.read_bytes);
    let energy: f64 = layers().map(|layer| layer.energy_pj).sum();
    let parts = serde_json::to_value(report.energy_pj).unwrap();
    let parts = parts.as_object().unwrap().iter().filter(|(key, _)| *key != "total");
    let by_part = parts.map(|(_, picojoules)| picojoules.as_f64().unwrap()).sum();
    for picojoules in [energy, by_part, report.power_w * report.seconds * 1e12] {
        assert!((picojoules / report.energy_pj.total - 1.0).abs() < 1e-9);
    }

    let profile = report.profile.as_ref().unwrap();
    assert_eq!(profile.critical_path.values().sum::<u64>() + profile.critical_core, cycles);
    let executed: u64 = profile.lines.iter().map(|line| line.executed).sum();
    assert_eq!(executed, report.instructions.executed);
}

#[test]
fn random_programs_on_random_machines_add_up() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let (machine, text) = (random_machine(&mut rng), random_program(&mut rng));
        println!("seed {seed}");
        let case = Case::new(&text, machine);
        let report = case.time();
        assert_consistent(&report);
        assert_eq!(super::tracks::tracked(&case).report.cycles, report.cycles);
        let x: Vec<f32> = (0..2048).map(|_| rng.f32()).collect();
        assert_eq!(case.run(&[&x]).report, report, "{text}");
    }
}
