//! The timing model's shortcuts against the full model, and what an extrapolation must not overlook.

use rayon::prelude::*;
use tensim_sim::exec::{self, Cause};
use tensim_sim::timing::Detail;
use tensim_sim::{Error, Options, simulate};
use tensim_testsuite::shortcuts::{TOLERANCE, Trial};

use super::random::assert_consistent;
use super::tracks::tracked;
use super::{Case, machine};

/// The share of its cycles that was extrapolated, after checking the report against the full model's.
fn agrees(trial: Trial) -> f64 {
    let (report, error) = trial.compare().unwrap();
    assert!(error.abs() <= TOLERANCE, "off by {error:.4}: {}", trial.case);
    assert_consistent(&report);
    let case = Case { program: trial.program, machine: trial.machine };
    assert_eq!(tracked(&case).report.cycles, report.cycles);
    report.extrapolated_share
}

fn trial(text: &str, keys: &[&str]) -> Trial {
    let Case { program, machine } = Case::new(text, machine(keys));
    Trial { program, machine, case: text.into() }
}

/// `body` for each `r1` from 0 up to `trips`.
fn repeated(body: &str, trips: u64) -> String {
    format!(
        "tensor.f32 t0, nbin[0], (64)
         again: {body}
         add.i64 r1, r1, 1
         blt.i64 r1, {trips}, again
         halt"
    )
}

/// `count` layers of `body`, in which `i` is the layer's number.
fn layers(count: u64, body: &str) -> String {
    format!(
        ".workload bytes = 0\n.rept {count}, i\n.layer like, id = i\nmove.i64 r1, 0\n{body}\n.endr\n"
    )
}

const LONG_PRODUCT: &str = "tensor.f32 t5, nbin[0], (2048, 2048), (1, 1)
                            tensor.f32 t6, sb[0], (2048, 32), (1, 1)
                            tensor.f32 t7, nbout[0], (2048, 32)
                            gemm t7, t5, t6\n";

fn fault(text: &str, detail: Detail, limit: u64) -> Cause {
    let case = Case::new(text, machine(&[]));
    match simulate(
        &case.program,
        &case.machine,
        None,
        Options { detail, limit, ..Options::default() },
    ) {
        Err(Error::Exec(exec::Error::Fault(fault))) => fault.cause,
        other => panic!("{:?}", other.map(|run| run.report.cycles)),
    }
}

#[test]
fn random_programs_on_random_machines_agree_within_one_percent() {
    let shares: Vec<_> =
        (0..60).into_par_iter().map(|it| agrees(Trial::new(it).unwrap())).collect();
    for kind in 0..2 {
        let abridged = shares.iter().skip(kind).step_by(2).filter(|&&share| share > 0.2);
        assert!(abridged.count() >= 5, "{shares:?}");
    }
}

#[test]
fn a_trillion_trips_take_their_closed_form() {
    let trips = 1_000_000_000_000;
    let [short, longer, long] =
        [1000, 1001, trips].map(|it| Case::new(&repeated("fill t0, 0", it), machine(&[])).time());
    assert_eq!(long.cycles, short.cycles + (trips - 1000) * (longer.cycles - short.cycles));
    assert_eq!(long.instructions.executed, 3 * trips + 2);
    assert!(short.extrapolated_share == 0.0 && long.extrapolated_share > 0.999);
}

#[test]
fn one_odd_trip_in_a_long_loop_is_timed() {
    let body = "fill t0, 0
                bne.i64 r1, 77777, usual
                tensor.f32 t1, nbout[0], (65536)
                expv t1, t1
                sync
                usual:";
    assert!(agrees(trial(&repeated(body, 100_000), &["vector.lanes=1"])) > 0.8);
}

#[test]
fn a_loop_under_one_long_instruction_adds_no_cycles() {
    let body = repeated("fill t0, 0", 800_000).replace("nbin[0]", "nbin[65536]");
    assert!(agrees(trial(&(LONG_PRODUCT.to_owned() + &body), &[])) > 0.1);
}

/// For half of the trips, a load has to wait for the store before it.
#[test]
fn streams_that_cross_in_dram_are_noticed() {
    let body = "mult.i64 r2, r1, 64
                tensor.f32 t1, dram[r2], (64)
                tensor.f32 t2, dram[1280000], (2, 32), (320000, 1)
                tensor.f32 t3, sb[0], (2, 32)
                storev.dram.sb t2, t3
                loadv.nbin.dram t0, t1";
    let keys = ["dram.device=ideal", "dram.bandwidth=64", "dram.latency=50"];
    assert!(agrees(trial(&repeated(body, 60_000), &keys)) > 0.1);
}

#[test]
fn a_fault_in_a_late_trip_is_found() {
    let body = "mult.i64 r2, r1, 256
                tensor.f32 t1, dram[x + r2], (64)
                loadv.nbin.dram t0, t1";
    let text = format!(".input x: f32[6400010]\n{}", repeated(body, 200_000));
    let [abridged, full] =
        [Detail::Abridged, Detail::Full].map(|detail| fault(&text, detail, exec::DEFAULT_LIMIT));
    assert!(matches!(abridged, Cause::Overrun { .. }) && abridged == full, "{abridged:?}");
}

#[test]
fn a_lowered_limit_counts_what_is_extrapolated() {
    let (text, limit) = (repeated("fill t0, 0", 100_000), 200_000);
    assert_eq!(fault(&text, Detail::Abridged, limit), Cause::Limit(limit));
}

#[test]
fn values_see_every_trip_and_leave_the_report_as_it_is() {
    let body = "addv t0, t0, 1.0\ntensor.f32 t1, dram[y], (64)\nstorev.dram.nbin t1, t0";
    let case = Case::new(&format!(".output y: f32[64]\n{}", repeated(body, 100_000)), machine(&[]));
    let timed = case.time();
    assert!(timed.extrapolated_share > 0.3);
    for threads in [1, 2] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let run = pool.install(|| case.run(&[]));
        assert!(run.outputs[0].1.bits().all(|bits| bits == u64::from(100_000f32.to_bits())));
        assert_eq!(run.report, timed);
    }
}

#[test]
fn layers_under_one_long_instruction_add_no_cycles() {
    let body = "tensor.f32 t3, nbin[65536], (4096)
                again: addv t3, t3, t3
                add.i64 r1, r1, 1
                blt.i64 r1, 100, again";
    agrees(trial(&format!(".layer long\n{LONG_PRODUCT}{}", layers(80, body)), &[]));
}

/// Loads retire in batches as deep as their queue, so a layer's cycles depend on where it falls in one.
#[test]
fn layers_that_beat_with_a_queue_are_noticed() {
    for loads in [20, 40] {
        let body = format!(
            "again: tensor.f32 t2, dram[r1 + 65536 * i], (64)
             tensor.f32 t0, nbin[r1], (64)
             loadv.nbin.dram t0, t2
             add.i64 r1, r1, 256
             blt.i64 r1, 256 * {loads}, again"
        );
        agrees(trial(&layers(100, &body), &["dram.device=ideal", "dram.latency=1000"]));
    }
}

#[test]
fn a_busy_unit_does_not_hide_loads_that_never_wait_for_it() {
    let body = "mult.i64 r2, r1, 1024
                tensor.f32 t4, dram[r2], (256)
                tensor.f32 t3, nbin[131072], (256)
                loadv.nbin.dram t3, t4";
    agrees(trial(&(LONG_PRODUCT.to_owned() + &repeated(body, 30_000)), &[]));
}

#[test]
fn rows_that_two_loops_read_count_once() {
    let pass = |name: &str, padding: &str| {
        format!(
            "move.i64 r1, 0
             {name}: tensor.f32 t1, dram[x + r1], (16)
             loadv.nbin.dram t0, t1
             {padding}
             add.i64 r1, r1, 1024
             blt.i64 r1, 10240000, {name}\n"
        )
    };
    let head = ".input x: f32[10000, 256]\ntensor.f32 t0, nbin[0], (16)\n";
    let text = [head, &pass("first", "add.i64 r5, r5, 1"), &pass("second", "")].concat();
    let report = Case::new(&text, machine(&["dram.device=ideal"])).time();
    assert!(report.dram.minimum_bytes == 640_000 && report.extrapolated_share > 0.1);
}
