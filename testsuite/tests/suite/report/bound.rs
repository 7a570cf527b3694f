//! What the report makes of a run: its minimum, its layers and its verdict.

use tensim_isa::DType;
use tensim_isa::program::Workload;
use tensim_sim::report::Report;

use super::{Case, gemm, machine};

fn time(text: &str, overrides: &[&str]) -> Report {
    Case::new(text, machine(overrides)).time()
}

/// Loads each of `places` from a 1,000 × 64 table.
fn loads(places: &[&str]) -> String {
    let load = |place: &&str| {
        let shape = place.split_once("], ").unwrap().1.split_inclusive(')').next().unwrap();
        format!("tensor.f32 t0, {place}\ntensor.f32 t1, nbin[0], {shape}\nloadv.nbin.dram t1, t0\n")
    };
    format!(".input x: f32[1000, 64]\n{}halt", places.iter().map(load).collect::<String>())
}

#[test]
fn the_minimum_counts_each_touched_byte_once() {
    let minimum = |places: &[&str]| time(&loads(places), &[]).dram.minimum_bytes;
    let (first, last) = ("dram[x], (64)", "dram[x + 999 * 256], (64)");
    assert_eq!(minimum(&[first, last, first, last]), 512);
    assert_eq!(minimum(&["dram[x], (3, 64)", "dram[x + 256], (3, 64)"]), 1024);
    assert_eq!(minimum(&["dram[x], (1000), (64)"; 2]), 4000);
    assert_eq!(minimum(&["dram[x], (50, 64), (0, 1)"]), 256);
}

#[test]
fn a_gather_moves_only_the_rows_that_it_picks() {
    let text = ".input table: f32[1000, 64]
                tensor.f32 t0, dram[table], (1000, 64)
                tensor.i32 t1, nbin[0], (3)
                tensor.f32 t2, nbin[64], (3, 64)
                gather t2, t0, t1
                halt";
    let dram = time(text, &[]).dram;
    assert_eq!((dram.read_bytes, dram.minimum_bytes), (768, 768));
}

#[test]
fn scalar_accesses_are_traffic_too() {
    let text = ".input x: f64[1]
                .output y: f64[1]
                load.f64 r1, dram[x]
                store.f64 dram[y], r1
                halt";
    let report = time(text, &["dram={device: ideal, bandwidth: 0.1}"]);
    assert_eq!((report.dram.read_bytes, report.dram.write_bytes), (8, 8));
    assert_eq!(report.lower_bound_cycles, 160);
}

#[test]
fn the_compilers_padding_is_not_work() {
    let mut case = Case::new(&gemm("f16", [64; 3]), machine(&[]));
    let live = 64 * 64 * 48;
    case.program.workload =
        Some(Workload { macs: vec![(DType::F16, live.into())], ..Workload::default() });
    case.program.layers[0].macs = live.into();
    let report = case.time();
    assert_eq!((report.macs, report.lower_bound_cycles), (live, 192));
    assert_eq!(report.matrix_utilization, 192.0 / report.cycles as f64);
}

#[test]
fn layers_are_charged_for_what_they_add() {
    let text = ".layer count
                again: add.i64 r1, r1, 1
                less.i64 r2, r1, 100
                branch r2, again
                .layer long
                tensor.f16 t0, nbin[0], (64000)
                fill t0, 0
                .layer hidden
                tensor.f16 t1, sb[0], (64)
                movev t1, t1
                halt";
    let report = time(text, &[]);
    let layers: Vec<_> = report.layers.iter().map(|layer| (&*layer.name, layer.cycles)).collect();
    assert_eq!(layers, [("count", 300), ("long", 1 + 1000 + 4), ("hidden", 0)]);
}

#[test]
fn the_verdict_states_what_was_measured() {
    let big = gemm("f16", [256; 3]);
    let table = "dram[x], (1000, 64)";
    let ideal = ["dram={device: ideal, bandwidth: 64}"];
    let tile = include_str!("../../../../examples/tile.tasm");
    let cases = [
        (big.clone(), &[][..], "matrix: busy 99%, at 100% of its peak meanwhile"),
        // SB's 128 KiB take twice as long as the product.
        (big.clone(), &["sb.width=4"], "at 50% of its peak meanwhile, held back by sb.width"),
        // Each fold streams 16 rows, and fills and drains for 94 cycles.
        (gemm("f16", [16, 256, 256]), &["matrix.overlap=false"], "at 15% of its peak meanwhile"),
        (
            big.replace("sb[", "nbin[").replace("gemm", "gemmv"),
            &["nbin.width=4KiB", "nbout.width=4KiB"],
            "vector: busy 100%, multiplying for 100% of that",
        ),
        (loads(&[table; 3]), &ideal, "at 100% of its peak meanwhile, moving 3.0× the minimum"),
        (loads(&[table]), &["nbin.width=4"], "moving 1.0× the minimum, held back by nbin.width"),
        (tile.into(), &[ideal[0], "dram.latency=20"], "the minimum; store stalls 63% on data"),
        (format!(".cores 1\n{big}"), &["cores=4"], "; the program uses 1 of 4 cores"),
        ("a: add.i64 r1, r1, 1\nless.i64 r2, r1, 9\nbranch r2, a".into(), &[], "core: busy 100%"),
    ];
    for (text, overrides, facts) in cases {
        let verdict = time(&text, overrides).verdict;
        assert!(verdict.ends_with(facts), "{verdict}");
    }
}
