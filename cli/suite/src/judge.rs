//! Compares what a run gave with its golden record.

use std::cmp::Reverse;

use super::golden::{Record, Timing};
use super::observe::Observation;
use super::verdict::{Remark, Verdict};

/// How many of the layers that slowed down are listed.
const MAX_LAYERS: usize = 5;
/// How many lines of a diff are shown.
const MAX_DIFF: usize = 40;

/// Every difference. `max_slowdown` is a percentage.
pub fn judge(observed: &Observation, golden: &Record, max_slowdown: f64) -> Vec<Remark> {
    let actual = &observed.record;
    let mut wrong = outputs(observed, golden);
    if actual.exit_code != golden.exit_code {
        wrong.push(format!("the exit code is {}, but was {}", actual.exit_code, golden.exit_code));
    }
    wrong.extend(diff("diagnostics", &golden.diagnostics, &actual.diagnostics));
    for (name, text) in &actual.snapshots {
        wrong.extend(diff(name, golden.snapshots.get(name).map_or("", String::as_str), text));
    }
    let mut remarks: Vec<_> = wrong.into_iter().map(|text| Remark(Verdict::Wrong, text)).collect();
    if let (Some(actual), Some(golden)) = (&actual.timing, &golden.timing) {
        remarks.extend(timing(actual, golden, max_slowdown));
    }
    if !remarks.is_empty() && actual.flags != golden.flags {
        remarks.push(Remark(Verdict::Passed, format!("it was blessed with `{}`", golden.flags)));
    }
    remarks
}

fn outputs(observed: &Observation, golden: &Record) -> Vec<String> {
    let gone = golden.outputs.keys().filter(|name| !observed.outputs.contains_key(*name));
    let mut wrong: Vec<_> =
        gone.map(|name| format!("the golden's output `{name}` is gone")).collect();
    let changed =
        observed.outputs.iter().filter_map(|(name, tensor)| match golden.outputs.get(name) {
            Some(_) if observed.excused.contains(name) => None,
            Some(digest) => digest.mismatch(name, &tensor.0),
            None => Some(format!("the golden has no output `{name}`")),
        });
    wrong.extend(changed);
    wrong
}

fn diff(what: &str, golden: &str, actual: &str) -> Option<String> {
    (golden != actual).then(|| {
        let diff = similar::TextDiff::from_lines(golden, actual).unified_diff().to_string();
        let mut lines: Vec<_> = diff.lines().take(MAX_DIFF + 1).collect();
        if let Some(cut) = lines.get_mut(MAX_DIFF) {
            *cut = "...";
        }
        format!("{what} changed:\n{}", lines.join("\n"))
    })
}

fn timing(actual: &Timing, golden: &Timing, max_slowdown: f64) -> Option<Remark> {
    let mut lines = Vec::new();
    if actual.cycles != golden.cycles {
        lines.push(change("cycles", golden.cycles, actual.cycles));
    }
    let rise = actual.cycles.saturating_sub(golden.cycles);
    let slower = rise as f64 * 100.0 > golden.cycles as f64 * max_slowdown;
    if slower {
        let before = |name| golden.layers.get(name).copied().unwrap_or(0);
        let mut layers: Vec<_> =
            actual.layers.iter().filter(|&(name, &now)| now > before(name)).collect();
        layers.sort_by_key(|&(name, now)| Reverse(now - before(name)));
        let describe = |(name, &now)| change(&format!("  layer {name}"), before(name), now);
        lines.extend(layers.into_iter().take(MAX_LAYERS).map(describe));
    }
    for (what, before, now) in [
        ("DRAM bytes read", golden.dram_read_bytes, actual.dram_read_bytes),
        ("DRAM bytes written", golden.dram_write_bytes, actual.dram_write_bytes),
    ] {
        lines.extend((before != now).then(|| change(what, before, now)));
    }
    if lines.is_empty() {
        return None;
    }
    if actual.machine != golden.machine {
        lines.push(format!("the machine has changed: {} -> {}", golden.machine, actual.machine));
    }
    if actual.model != golden.model {
        lines.push(format!("the timing model has changed: {} -> {}", golden.model, actual.model));
    }
    Some(Remark(if slower { Verdict::Slower } else { Verdict::Passed }, lines.join("\n")))
}

fn change(what: &str, before: u64, now: u64) -> String {
    if before == 0 {
        return format!("{what}: 0 -> {now}");
    }
    format!("{what}: {before} -> {now} ({:+.1}%)", (now as f64 / before as f64 - 1.0) * 100.0)
}
