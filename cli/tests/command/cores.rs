//! Several cores, from the command line.

use super::{Folder, assert_has};

/// Each core stores its row of `x` in `t`, and then passes the next row of that on to `y`.
const RELAY: &str = "\
.input x: f32[4, 64]
.output t: f32[4, 64]
.output y: f32[4, 64]
core.id r1
add.i64 r3, r1, 1
rem.i64 r3, r3, 4
mult.i64 r1, r1, 256
mult.i64 r3, r3, 256
tensor.f32 t0, nbin[0], (64)
tensor.f32 t1, dram[x + r1], (64)
loadv.nbin.dram t0, t1
tensor.f32 t2, dram[t + r1], (64)
storev.dram.nbin t2, t0
barrier
tensor.f32 t3, dram[t + r3], (64)
loadv.nbin.dram t0, t3
tensor.f32 t4, dram[y + r1], (64)
storev.dram.nbin t4, t0
";

#[test]
fn a_race_names_both_lines() {
    let folder = Folder::with(&[("relay.tasm", &RELAY.replace("barrier", "sync"))]);
    for threads in [1, 2] {
        let printed =
            folder.exits(3, &format!("run relay.tasm --set cores=4 --threads {threads}")).err;
        let message = "core 0 writes `t[0, 0]` and core 3 reads it";
        assert_has(&printed, &[message, "relay.tasm:16:", "13 | storev", "put a `barrier`"]);
    }
    folder.edit("relay.tasm", "core.id r1", "move.i64 r1, 0");
    assert_has(&folder.exits(3, "run relay.tasm --set cores=2").err, &["`.cores 1`"]);
}

#[test]
fn checks_and_faults_know_one_core_from_another() {
    let folder = Folder::with(&[("relay.tasm", RELAY)]);
    let watched = folder.exits(0, "run relay.tasm --set cores=4 --check --watch y[2,0]").out;
    assert_has(&watched, &["core 2: storev", "4 cores", "barrier"]);
    assert_has(
        &folder.exits(3, "run relay.tasm --set cores=5 --set nbin.size=256").err,
        &["core 4"],
    );
    // What core 0 has loaded is not in the scratchpad of core 1.
    folder.edit(
        "relay.tasm",
        "loadv.nbin.dram t0, t1",
        "branch r1, on\nloadv.nbin.dram t0, t1\non:",
    );
    assert_has(
        &folder.exits(1, "run relay.tasm --set cores=4 --check").err,
        &["nbin[0x0]", "storev.dram.nbin t2"],
    );
}

#[test]
fn a_compiled_program_keeps_its_cores() {
    let folder = Folder::with(&[("dense.arr", include_str!("../../../examples/dense.arr"))]);
    folder.exits(0, "compile dense.arr --set cores=2 --set dram.channels=8 -o two.tbin");
    folder.refuses("run two.tbin", &["needs 2 cores", "--set cores=2"]);
    let [two, four] = [2, 4].map(|cores| folder.report(&format!("two.tbin --set cores={cores}")));
    assert_eq!(two["cycles"], four["cycles"]);
    assert_eq!(four["cores"][3]["executed"], 0);
    let busy = |report: &serde_json::Value| report["units"]["matrix"]["busy"].as_u64().unwrap();
    assert_eq!(busy(&two) / 2, busy(&four));
}

#[test]
fn the_example_in_assembly_gives_the_same_bits_on_any_number_of_cores() {
    let folder = Folder::with(&[("gemm.tasm", include_str!("../../../examples/gemm_cores.tasm"))]);
    let outputs = |cores: u64| {
        folder.exits(0, &format!("run gemm.tasm -D M=320 --set cores={cores} --check --out y.npz"));
        folder.bytes("y.npz")
    };
    let alone = outputs(1);
    assert!([2, 5, 7].into_iter().all(|cores| outputs(cores) == alone));
}
