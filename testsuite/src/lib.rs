//! Golden cases, differential tests, validation and benchmarks for tensim.

pub mod dramsim3;
pub mod random;
