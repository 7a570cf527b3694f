//! The cycle report, as the library offers it.

use std::fmt;

use crate::html::RunContext;
use crate::{FailedTrial, Program, Trial};

/// What a run cost. It displays as the command prints it.
///
/// The main figures have methods, and [`Report::to_json`] has all the rest.
#[derive(Clone, Debug, PartialEq)]
pub struct Report(#[doc(hidden)] pub tensim_sim::report::Report, pub(crate) RunContext);

impl Report {
    /// From cycle 0 until the last instruction retires.
    pub fn cycles(&self) -> u64 {
        self.0.cycles
    }

    /// What no schedule could beat.
    pub fn lower_bound_cycles(&self) -> u64 {
        self.0.lower_bound_cycles
    }

    /// The multiply-adds that the source asks for; for assembly, those executed.
    pub fn macs(&self) -> u64 {
        self.0.macs
    }

    /// From 0 to 1.
    pub fn matrix_utilization(&self) -> f64 {
        self.0.matrix_utilization
    }

    pub fn dram_read_bytes(&self) -> u64 {
        self.0.dram.read_bytes
    }

    pub fn dram_write_bytes(&self) -> u64 {
        self.0.dram.write_bytes
    }

    /// An estimate of the total, in picojoules.
    pub fn energy_pj(&self) -> f64 {
        self.0.energy_pj.total
    }

    /// An estimate of the machine's area, in square millimetres.
    pub fn area_mm2(&self) -> f64 {
        self.0.area_mm2
    }

    /// An estimate of the mean power over the run, in watts.
    pub fn power_w(&self) -> f64 {
        self.0.power_w
    }

    /// What [`Program::what_if`] measured, the fastest first. Empty after any other run.
    pub fn what_if(&self) -> &[Trial] {
        self.0.what_if.as_deref().unwrap_or_default()
    }

    /// What it tried, but could not measure.
    pub fn what_if_failed(&self) -> &[FailedTrial] {
        &self.0.what_if_failed
    }

    /// What `--json` writes.
    pub fn to_json(&self) -> String {
        self.0.to_json()
    }

    /// The table by source line, if the run of `program` was profiled.
    #[doc(hidden)]
    pub fn profile(&self, program: &Program) -> String {
        let line = |file: &str, line| program.line(file, line).map(String::from);
        self.0.profile.as_ref().map_or(String::new(), |profile| profile.to_text(&line))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.to_text())
    }
}

/// As [`Report::to_json`] writes it.
impl serde::Serialize for Report {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}
