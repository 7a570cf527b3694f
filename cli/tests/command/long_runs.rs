//! Runs that are too long to time one instruction at a time, or too large to hold.

use super::Folder;

const ROWS: &str =
    "Layer, M, N, K\nfirst, 512, 512, 512\nsecond, 512, 256, 512\nthird, 512, 512, 512\n";

#[test]
fn a_topology_of_billions_of_instructions_is_timed() {
    let rows = String::from_iter((0..8).map(|row| format!("row{row}, 262144, 16384, 4096\n")));
    let folder = Folder::with(&[("net.csv", &format!("Layer, M, N, K\n{rows}"))]);
    let small = ["nbin", "sb", "nbout"].map(|it| format!("--set {it}.size=16KiB")).join(" ");
    let report = folder.report(&format!("net.csv --set dram.device=ideal {small}"));
    assert!(report["instructions"]["executed"].as_u64().unwrap() > 2_000_000_000);
    assert!(report["extrapolated_share"].as_f64().unwrap() > 0.99);
    assert_eq!(report["dram"]["write_bytes"], 8u64 * 262_144 * 16_384);
}

#[test]
fn full_timing_extrapolates_nothing() {
    let text = "tensor.f32 t0, nbin[0], (64)\nagain: fill t0, 0\nadd.i64 r1, r1, 1\nblt.i64 r1, 50000, again";
    let folder = Folder::with(&[("loop.tasm", text)]);
    let [abridged, full] =
        ["", "--full-timing"].map(|it| folder.report(&format!("loop.tasm {it}")));
    assert!(
        abridged["extrapolated_share"].as_f64() > Some(0.9) && full["extrapolated_share"] == 0.0
    );
    assert_eq!(abridged["cycles"], full["cycles"]);
    assert!(folder.exits(0, "run loop.tasm").out.contains("\nextrapolated  9"));
}

#[test]
fn rows_of_a_topology_take_turns_in_a_small_dram() {
    let folder = Folder::with(&[("net.csv", ROWS)]);
    for cores in [1, 4] {
        let [large, small] = ["1GiB", "1MiB"].map(|size| {
            folder.report(&format!("net.csv --set cores={cores} --set dram.size={size}"))
        });
        assert_eq!((&small["dram"], &small["macs"]), (&large["dram"], &large["macs"]));
    }
    folder.refuses("run net.csv --set dram.size=1MiB --check", &["can only be timed", "dram.size"]);
    folder.refuses("run net.csv --set dram.size=512KiB", &["dram is too small", "first."]);
}

#[test]
fn timing_never_reads_a_binarys_constants() {
    let folder = Folder::with(&[(
        "c.arr",
        "const c: i32[4] = [5, 6, 7, 9]; input x: i32[4]; output y: i32[4] = x * c",
    )]);
    folder.exits(0, "compile c.arr -o c.tbin");
    let (sound, mut bytes) = (folder.report("c.tbin"), folder.bytes("c.tbin"));
    *bytes.last_mut().unwrap() ^= 1;
    folder.write("c.tbin", bytes);
    assert_eq!(folder.report("c.tbin --timing-only"), sound);
    folder.refuses("run c.tbin", &["checksum"]);
}
