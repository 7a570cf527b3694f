//! What a run tells its caller as it goes: the trace and the progress.

use std::io::Write;
use std::ops::{ControlFlow, Range};

use serde_json::Value;
use tensim_isa::Unit;
use tensim_sim::report::TraceOptions;
use tensim_sim::{Error, Options, Run, simulate};

use super::{Case, machine};

const GEMM: &str = include_str!("../../../../examples/gemm.tasm");
const ENDLESS: &str = "tensor.f16 t0, nbin[0], (64)\nagain: fill t0, 0\njump again";

pub fn traced(case: &Case, out: &mut dyn Write, window: Range<u64>) -> Result<Run, Error> {
    let options = Options { trace: Some(TraceOptions { out, window }), ..Options::default() };
    simulate(&case.program, &case.machine, None, options)
}

fn parse(trace: &[u8]) -> Vec<Value> {
    serde_json::from_slice::<Value>(trace).unwrap()["traceEvents"].as_array().unwrap().clone()
}

fn events(case: &Case, window: Range<u64>) -> Vec<Value> {
    let mut trace = Vec::new();
    traced(case, &mut trace, window).unwrap();
    parse(&trace)
}

fn interval(event: &Value) -> Option<Range<u64>> {
    let start = event["ts"].as_u64()?;
    Some(start..start + event["dur"].as_u64()?)
}

#[test]
fn each_track_agrees_with_the_report() {
    let case = Case::new(GEMM, machine(&["load.queue=2"]));
    let (report, events) = (case.time(), events(&case, 0..u64::MAX));
    for unit in Unit::ALL {
        let track =
            &events.iter().find(|event| event["args"]["name"] == unit.name()).unwrap()["tid"];
        let on_track = || events.iter().filter(|event| event["tid"] == *track);
        let total = |kind: &str| -> u64 {
            on_track()
                .filter(|event| event["cat"] == kind)
                .filter_map(|event| event["dur"].as_u64())
                .sum()
        };
        assert_eq!(
            (total("busy"), total("stall")),
            (report.units[&unit].busy, report.units[&unit].stalled)
        );
        let slices: Vec<_> = on_track().filter_map(interval).collect();
        assert!(slices.windows(2).all(|pair| pair[0].end <= pair[1].start));
    }
    let depths = events.iter().filter(|event| event["name"] == "load queue");
    assert_eq!(depths.filter_map(|event| event["args"]["value"].as_u64()).max(), Some(2));
}

#[test]
fn a_window_keeps_what_overlaps_it() {
    let case = Case::new(GEMM, machine(&[]));
    let slices = |window| events(&case, window).iter().filter_map(interval).collect::<Vec<_>>();
    let (mut all, some) = (slices(0..u64::MAX), slices(1000..1200));
    assert!(!some.is_empty() && some.len() < all.len());
    all.retain(|slice| slice.start < 1200 && slice.end > 1000);
    assert_eq!(some, all);
}

#[test]
fn names_stay_text() {
    let name = "\"},\n\u{1b}[2J</script>";
    let mut case = Case::new(GEMM, machine(&[]));
    for text in
        [&mut case.program.layers[0].name, &mut case.program.files[0], &mut case.machine.name]
    {
        *text = name.into();
    }
    assert!(events(&case, 0..u64::MAX).iter().any(|event| event["args"]["layer"] == name));
    let report = case.time();
    let profile = report.profile.as_ref().unwrap().to_text(&|_, _| Some(name.into()));
    assert!(
        [report.to_text(), profile]
            .iter()
            .all(|text| !text.contains('\u{1b}') && !text.contains("},\n"))
    );
}

#[test]
fn the_trace_of_a_fault_still_opens() {
    let (case, mut trace) = (Case::new(ENDLESS, machine(&[])), Vec::new());
    let out = Some(TraceOptions { out: &mut trace, window: 0..u64::MAX });
    let options = Options { limit: 21, trace: out, ..Options::default() };
    assert!(matches!(simulate(&case.program, &case.machine, None, options), Err(Error::Exec(_))));
    assert_eq!(parse(&trace).iter().filter(|event| event["name"] == "fill").count(), 10);
}

#[test]
fn a_full_disk_stops_the_run() {
    let result = traced(&Case::new(ENDLESS, machine(&[])), &mut &mut [0; 100][..], 0..u64::MAX);
    assert!(matches!(result, Err(Error::Trace(_))));
}

#[test]
fn progress_can_cancel() {
    let (case, mut seen) = (Case::new(ENDLESS, machine(&[])), Vec::new());
    let mut progress = |progress: tensim_sim::Progress| {
        seen.push(progress.executed);
        if seen.len() < 3 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let options = Options { progress: Some(&mut progress), ..Options::default() };
    assert!(matches!(simulate(&case.program, &case.machine, None, options), Err(Error::Cancelled)));
    assert!(seen.len() == 3 && seen[0] < seen[1] && seen[1] < seen[2]);
}

#[test]
fn a_run_too_long_to_count_is_refused() {
    let text = "tensor.f64 t0, nbin[0], (1 << 24, 1 << 24), (0, 0)
                tensor.f64 t1, sb[0], (1 << 24, 1 << 24), (0, 0)
                tensor.f64 t2, nbout[0], (1 << 20, 1 << 24)
                tensor.f64 t0, nbin[0], (1 << 20, 1 << 24), (0, 0)
                gemm t2, t0, t1
                gemm t2, t0, t1
                sync
                halt";
    let case = Case::new(text, machine(&["nbout.size=1024TiB"]));
    assert!(matches!(traced(&case, &mut Vec::new(), 0..u64::MAX), Err(Error::TooLong)));
}
