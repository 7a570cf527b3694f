//! The tracks behind the HTML timeline.

use tensim_sim::report::{MAX_SLICES, Slice, Stalls, Track};
use tensim_sim::{Options, Run, simulate};

use super::{Case, machine};

/// Runs without values, and checks that the tracks hold the cycles of the report, each once.
pub fn tracked(case: &Case) -> Run {
    let options = Options { tracks: true, ..Options::default() };
    let run = simulate(&case.program, &case.machine, None, options).unwrap();
    let report = &run.report;
    assert!(!run.tracks.is_empty());
    for (tracks, core) in run.tracks.iter().zip(&report.cores) {
        let units = tracks.units.iter().zip(core.units.values());
        for (track, activity) in units.chain([(&tracks.core, &core.core)]) {
            assert_eq!(total(track, report.cycles), (activity.busy, activity.stalls));
        }
        assert!(total(&tracks.layers, report.cycles).0 <= report.cycles);
    }
    run
}

fn total(track: &Track, cycles: u64) -> (u64, Stalls) {
    let (mut time, mut busy, mut stalls) = (0, 0, Stalls::default());
    for slice in track.slices() {
        assert!(time <= slice.start && slice.start < slice.end && slice.end <= cycles, "{slice:?}");
        (time, busy) = (slice.end, busy + slice.busy);
        stalls += slice.stalls;
    }
    (busy, stalls)
}

#[test]
fn short_instructions_merge_and_a_long_one_stays() {
    let rounds = 5 * MAX_SLICES as u64;
    let text = format!(
        "tensor.f16 t0, nbin[0], (64)
         tensor.f16 t1, nbin[0], (65536)
         fill t1, 0
         again: fill t0, 0
         mult.i64 r3, r1, r1 ; not linear, so every trip is timed
         add.i64 r1, r1, 1
         less.i64 r2, r1, {rounds}
         branch r2, again
         halt"
    );
    let tracks = tracked(&Case::new(&text, machine(&[]))).tracks.remove(0);
    let slices: Vec<_> = tracks.units.iter().flat_map(Track::slices).collect();
    assert!((MAX_SLICES / 2..=MAX_SLICES).contains(&slices.len()));
    assert_eq!(slices.iter().map(|slice| slice.count).sum::<u64>(), rounds + 1);
    assert!(matches!(slices[0], Slice { pc: 2, count: 1, busy: 1024, .. }), "{:?}", slices[0]);
}
