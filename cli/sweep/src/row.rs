//! What came of one point. Journals hold its JSON, so the field names never change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tensim_isa::Memory;
use tensim_library::{Error, Result};
use tensim_sim::report::{Bottleneck, DramTraffic, Occupancy, Report};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub workload: String,
    /// One for each axis, as typed.
    pub values: Vec<String>,
    #[serde(flatten)]
    pub outcome: Outcome,
    pub(super) fingerprint: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Ran(Figures),
    /// With the error that a run of the point gives, or the limit that it is over.
    Infeasible(String),
}

/// The part of a report that a table needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    pub cycles: u64,
    pub seconds: f64,
    pub energy_pj: f64,
    /// This and `power_w` are 0 in the journal of a release that had neither.
    #[serde(default)]
    pub area_mm2: f64,
    #[serde(default)]
    pub power_w: f64,
    /// The sizes of every core's scratchpads and of the L2, used or not.
    pub on_chip_bytes: u64,
    pub macs: u64,
    pub matrix_utilization: f64,
    pub bottleneck: Bottleneck,
    pub verdict: String,
    pub dram: DramTraffic,
    pub scratchpads: BTreeMap<Memory, Occupancy>,
}

impl Figures {
    pub(super) fn of(report: Report) -> Self {
        let machine = &report.machine;
        let in_a_core: u64 = machine.scratchpads().map(|(_, it)| it.size.0).sum();
        let l2 = machine.l2.as_ref().map_or(0, |l2| l2.size.0);
        Self {
            cycles: report.cycles,
            seconds: report.seconds,
            energy_pj: report.energy_pj.total,
            area_mm2: report.area_mm2,
            power_w: report.power_w,
            on_chip_bytes: machine.cores * in_a_core + l2,
            macs: report.macs,
            matrix_utilization: report.matrix_utilization,
            bottleneck: report.bottleneck,
            verdict: report.verdict,
            dram: report.dram,
            scratchpads: report.scratchpads,
        }
    }
}

impl Row {
    /// `None` for an infeasible point.
    pub fn figures(&self) -> Option<&Figures> {
        match &self.outcome {
            Outcome::Ran(figures) => Some(figures),
            Outcome::Infeasible(_) => None,
        }
    }

    /// Why the point is infeasible, if it is.
    pub fn reason(&self) -> Option<&str> {
        match &self.outcome {
            Outcome::Ran(_) => None,
            Outcome::Infeasible(reason) => Some(reason),
        }
    }

    /// One line, without its end.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("every key of a row is a string")
    }

    pub fn from_json(text: &str) -> Result<Self> {
        serde_json::from_str(text)
            .map_err(|cause| Error::input(format!("this is no row of a sweep: {cause}")))
    }
}
