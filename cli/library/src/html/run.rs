//! The page of a run.

use serde_json::{Value, json};
use tensim_isa::cost::peak_macs;
use tensim_isa::{DType, Unit};
use tensim_sim::report::{Group, Layer, Profile, StallColumns, Tracks};

use super::Page;
use super::listing::{Listing, listings};
use super::timeline::Timeline;
use crate::{Program, Report};

const PAGE: Page = Page {
    body: include_str!("page/run.html"),
    scripts: &[
        include_str!("page/timeline.js"),
        include_str!("page/roofline.js"),
        include_str!("page/run.js"),
    ],
};

/// What the page shows beyond the figures. It holds nothing of the program, whose weights a
/// report must not keep alive.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RunContext {
    name: String,
    /// Those that were multiplied.
    types: Vec<DType>,
    timeline: Option<Timeline>,
    listings: Vec<Listing>,
}

impl RunContext {
    pub fn new(
        program: &Program,
        types: Vec<DType>,
        record: Option<(&[Tracks], &Profile)>,
    ) -> Self {
        Self {
            name: program.source.0.name.clone(),
            types,
            timeline: record.map(|(tracks, _)| Timeline::new(program, tracks)),
            listings: record.map_or(vec![], |(_, profile)| listings(program, profile)),
        }
    }
}

impl Report {
    /// What `--html` writes: a whole page that needs no network. It has the timeline and the source
    /// if the run was [recorded](crate::RunOptions::record).
    pub fn to_html(&self) -> String {
        let Self(report, context) = self;
        let machine = &report.machine;
        let mut figures = json!(report);
        figures["profile"] = Value::Null;
        let peak = |&dtype| (dtype, peak_macs(machine, Unit::Matrix, dtype) * machine.cores as f64);
        let activities = report.cores.iter().flat_map(|it| it.units.values().chain([&it.core]));
        let stalls = StallColumns::of(activities.map(|it| it.stalls));
        PAGE.fill(json!({
            "name": context.name,
            "report": figures,
            "machine": report.machine_line(),
            "bound_by": report.bounds.largest().1,
            "busiest": Vec::from_iter(report.layers.iter().map(Layer::busiest)),
            "busiest_blocks": Vec::from_iter(report.blocks.iter().map(Group::busiest)),
            "busiest_kinds": Vec::from_iter(report.kinds.iter().map(Group::busiest)),
            "stalls": Vec::from_iter(stalls.names()),
            "peaks": {
                "matrix": Vec::from_iter(context.types.iter().map(peak)),
                "vector": machine.vector.lanes * machine.cores,
                "dram": machine.peak_bytes_per_cycle(),
            },
            "timeline": context.timeline,
            "listings": context.listings,
        }))
    }
}
