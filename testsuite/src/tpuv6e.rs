//! Times the matmuls that PyTorchSim's authors measured on a TPU v6e.
//!
//! Both factors and the result are bf16 in DRAM, and the compiler tiles freely.

use std::error::Error;

use serde::Deserialize;
use tensim_isa::{DType, Machine};

use crate::product;

/// The input columns of one row: m × k by k × n.
#[derive(Debug, Deserialize)]
pub struct Case {
    m: u64,
    k: u64,
    n: u64,
}

impl Case {
    /// The shape of the weights, which rows with other numbers of tokens share.
    pub fn weights(&self) -> [u64; 2] {
        [self.k, self.n]
    }

    /// In nanoseconds.
    pub fn predict(&self, machine: &Machine) -> Result<u64, Box<dyn Error>> {
        let sizes = [self.m, self.k, self.n];
        product::check_sizes(&sizes)?;
        let report = product::matmul(DType::BF16, sizes)?.time(machine, &[])?;
        Ok((report.seconds * 1e9).round() as u64)
    }
}
