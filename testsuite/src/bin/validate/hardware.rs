//! The subcommands that hold a preset against times measured on its hardware.

use std::error::Error;
use std::path::PathBuf;
use std::slice;

use clap::Args;
use serde::de::DeserializeOwned;
use tensim_isa::Machine;
use tensim_testsuite::{differential, gemmini, product, tpuv3, tpuv6e};

use crate::fit;
use crate::table::{self, Columns};

#[derive(Args)]
pub struct Comparison {
    file: PathBuf,
    /// Override a key of the machine
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Print instead which of these values fit best, and their cross-validated error. Values
    /// that hold commas are separated by `;`
    #[arg(long, value_name = "KEY=V1,V2,...")]
    fit: Vec<String>,
}

impl Comparison {
    pub fn run<M: Measurement>(self) -> Result<(), String> {
        let machine = M::machine(&self.set)?;
        if !self.fit.is_empty() {
            return fit::print::<M>(&self.file, &machine, &self.fit);
        }
        table::extend(&self.file, M::COLUMNS, |case: M| {
            Ok(case.times(&machine, slice::from_ref(&machine))?.map(|times| times[0]))
        })
    }
}

/// A time on each of some machines, or `None` for a row that is not modelled.
type Times = Result<Option<Vec<u64>>, Box<dyn Error>>;

/// The input columns of a row of measurements.
pub trait Measurement: DeserializeOwned {
    /// What the rows share that cross-validation leaves out together.
    type Family: Ord;
    const FAMILIES: &str;
    const COLUMNS: Columns;

    fn machine(overrides: &[String]) -> Result<Machine, String>;

    fn family(&self) -> Self::Family;

    /// `machines` are `base` with other constants.
    fn times(&self, base: &Machine, machines: &[Machine]) -> Times;
}

impl Measurement for gemmini::Case {
    type Family = [u64; 8];
    const FAMILIES: &str = "layers";
    const COLUMNS: Columns = Columns::in_cycles("op");

    fn machine(overrides: &[String]) -> Result<Machine, String> {
        gemmini::machine(overrides)
    }

    fn family(&self) -> Self::Family {
        self.layer()
    }

    /// The tiling is pinned, so one compilation serves all.
    fn times(&self, base: &Machine, machines: &[Machine]) -> Times {
        let program = self.compile(base)?;
        machines.iter().map(|machine| product::cycles(&program, machine).map(Some)).collect()
    }
}

impl Measurement for tpuv3::Case {
    type Family = String;
    const FAMILIES: &str = "operators";
    const COLUMNS: Columns = Columns::in_cycles("workload");

    fn machine(overrides: &[String]) -> Result<Machine, String> {
        differential::machine("tpu-v3", overrides)
    }

    fn family(&self) -> Self::Family {
        self.operator().to_owned()
    }

    fn times(&self, _: &Machine, machines: &[Machine]) -> Times {
        machines.iter().map(|machine| self.predict(machine)).collect()
    }
}

impl Measurement for tpuv6e::Case {
    type Family = [u64; 2];
    const FAMILIES: &str = "weight shapes";
    const COLUMNS: Columns = Columns { input: "k", predicted: "predicted_ns" };

    fn machine(overrides: &[String]) -> Result<Machine, String> {
        differential::machine("tpu-v6e", overrides)
    }

    fn family(&self) -> Self::Family {
        self.weights()
    }

    fn times(&self, _: &Machine, machines: &[Machine]) -> Times {
        machines.iter().map(|machine| self.predict(machine).map(Some)).collect()
    }
}
