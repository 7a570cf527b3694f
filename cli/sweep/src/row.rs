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
    /// With the error that a run of the point gives.
    Infeasible(String),
}

/// The part of a report that a table needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    pub cycles: u64,
    pub seconds: f64,
    pub energy_pj: f64,
    /// The sizes of the scratchpads, used or not.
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
        Self {
            cycles: report.cycles,
            seconds: report.seconds,
            energy_pj: report.energy_pj.total,
            on_chip_bytes: report.scratchpads.values().map(|each| each.size_bytes).sum(),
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
