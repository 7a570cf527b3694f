//! The page of a sweep.

use serde_json::{Value, json};
use tensim_library::html::Page;

use crate::{Axis, Row, Table, pareto};

const PAGE: Page = Page { body: include_str!("sweep.html"), scripts: &[include_str!("sweep.js")] };

/// The points of each kind (on a front, behind one, infeasible) that a page has room for.
const ROOM: usize = 2000;

impl Table {
    /// What `sweep --html` writes: a whole page that needs no network.
    pub fn to_html(&self) -> String {
        let rivals = pareto::fronts(&self.sweep, &self.rows);
        let room = ROOM.div_ceil(rivals.len().max(1));
        let group = |rivals: &Vec<(usize, bool)>| {
            let row = |&(point, is_on): &(usize, _)| Some((self.rows[point].as_ref()?, is_on));
            let rows: Vec<_> = rivals.iter().filter_map(row).collect();
            let (front, behind): (Vec<_>, Vec<_>) = rows.iter().partition(|(_, is_on)| *is_on);
            let shown = thinned(&front, room).chain(thinned(&behind, room));
            json!({
                "workload": rows[0].0.workload,
                "count": rows.len(),
                "front": front.len(),
                "points": Value::from_iter(shown.filter_map(|&(row, is_on)| point(row, is_on))),
            })
        };
        let failed: Vec<_> = self.rows().filter(|(row, _)| row.reason().is_some()).collect();
        let failure = |(row, _): &(&Row, _)| json!({ "workload": row.workload, "values": row.values, "reason": row.reason() });
        let notes = self.notes().into_iter().map(|note| [note.workload, note.text]);
        PAGE.fill(json!({
            "workloads": Value::from_iter(self.sweep.workloads()),
            "machine": self.sweep.spec.machine.name(),
            "keys": Value::from_iter(self.sweep.axes().iter().map(Axis::key)),
            "groups": Value::from_iter(thinned(&rivals, ROOM).map(group)),
            "infeasible": failed.len(),
            "failures": Value::from_iter(thinned(&failed, ROOM).map(failure)),
            "notes": Vec::from_iter(notes),
        }))
    }
}

fn point(row: &Row, is_on_front: bool) -> Option<Value> {
    let figures = row.figures()?;
    Some(json!({
        "values": row.values,
        "pareto": is_on_front,
        "cycles": figures.cycles,
        "seconds": figures.seconds,
        "energy": figures.energy_pj,
        "area": figures.area_mm2,
        "power": figures.power_w,
        "bytes": figures.on_chip_bytes,
        "utilisation": figures.matrix_utilization,
        "bottleneck": figures.bottleneck,
    }))
}

/// At most `room` of `all`, evenly spaced.
fn thinned<T>(all: &[T], room: usize) -> impl Iterator<Item = &T> {
    let kept = all.len().min(room);
    (0..kept).map(move |index| &all[index * all.len() / kept])
}
