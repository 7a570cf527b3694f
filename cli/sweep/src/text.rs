//! The summary for people: for each workload its points or its front, what failed, and the notes.

use std::collections::BTreeMap;
use std::fmt;

use tensim_isa::machine::Bytes;
use tensim_sim::report::format::{count, percent, printable, table};

use super::{Axis, Row, Table};

/// The rows that a workload has room for.
const SHOWN: usize = 20;
/// The kinds of failure that it has room for.
const REASONS: usize = 3;

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rows, notes): (Vec<_>, _) = (self.rows().collect(), self.notes());
        for (index, rows) in rows.chunk_by(|a, b| a.0.workload == b.0.workload).enumerate() {
            let name = &rows[0].0.workload;
            let notes = notes.iter().filter(|note| note.workload == *name);
            let notes = notes.map(|note| format!("flat: {}\n", note.text)).collect();
            let mut parts = vec![self.points(name, rows), self.failures(rows), notes];
            parts.retain(|part| !part.is_empty());
            write!(f, "{}{}", if index > 0 { "\n" } else { "" }, parts.join("\n"))?;
        }
        Ok(())
    }
}

impl Table {
    fn points(&self, name: &str, rows: &[(&Row, bool)]) -> String {
        let mut shown: Vec<_> = rows.iter().filter(|(row, _)| row.figures().is_some()).collect();
        let (feasible, front) = (shown.len(), rows.iter().filter(|(_, is_on)| *is_on).count());
        let mut title = format!(
            "{}: {} point{}, {} infeasible, {} on the Pareto front (*)\n",
            printable(name),
            count(rows.len() as u64),
            if rows.len() == 1 { "" } else { "s" },
            count((rows.len() - feasible) as u64),
            count(front as u64),
        );
        if feasible == 0 {
            return title;
        }
        if feasible > SHOWN {
            shown.retain(|(_, is_on)| *is_on);
            let seconds = |row: &Row| row.figures().map_or(0.0, |figures| figures.seconds);
            shown.sort_by(|a, b| seconds(a.0).total_cmp(&seconds(b.0)));
            if front > SHOWN {
                shown = (0..SHOWN).map(|at| shown[at * (front - 1) / (SHOWN - 1)]).collect();
            }
            title += &format!("Shown are {} of the front, from the fastest.\n", shown.len());
        }
        let keys = self.sweep.axes().iter().map(Axis::key);
        let results =
            ["cycles", "energy (µJ)", "mm²", "W", "on chip", "utilisation", "bottleneck", ""];
        let mut lines = vec![keys.chain(results).map(printable).collect()];
        lines.extend(shown.into_iter().filter_map(|&(row, is_on)| line(row, is_on)));
        format!("{title}\n{}", table(&lines, usize::MAX))
    }

    /// The first point of each kind of failure. Reasons that differ only in numbers are one kind.
    fn failures(&self, rows: &[(&Row, bool)]) -> String {
        let mut kinds = BTreeMap::<String, Vec<_>>::new();
        for (row, reason) in rows.iter().filter_map(|(row, _)| Some((row, row.reason()?))) {
            kinds.entry(reason.replace(char::is_numeric, "")).or_default().push((row, reason));
        }
        let mut kinds: Vec<_> = kinds.into_values().collect();
        kinds.sort_by_key(|alike| std::cmp::Reverse(alike.len()));
        let describe = |alike: &Vec<(&&Row, &str)>| {
            let (row, reason) = alike[0];
            let values = self.sweep.axes().iter().zip(&row.values);
            let point: Vec<_> = values.map(|(axis, it)| format!("{}={it}", axis.key())).collect();
            let others = match alike.len() {
                1 => String::new(),
                len => format!(" and {} more", count(len as u64 - 1)),
            };
            printable(&format!("infeasible: {}{others}: {reason}", point.join(" "))) + "\n"
        };
        kinds.iter().take(REASONS).map(describe).collect()
    }
}

fn line(row: &Row, is_on_front: bool) -> Option<Vec<String>> {
    let figures = row.figures()?;
    let results = [
        count(figures.cycles),
        format!("{:.3}", figures.energy_pj / 1e6),
        format!("{:.2}", figures.area_mm2),
        format!("{:.2}", figures.power_w),
        Bytes(figures.on_chip_bytes).to_string(),
        percent(figures.matrix_utilization),
        figures.bottleneck.to_string(),
        if is_on_front { "*" } else { "" }.into(),
    ];
    Some(row.values.iter().map(|value| printable(value)).chain(results).collect())
}
