//! Golden cases, differential tests, validation and benchmarks for tensim.

pub mod differential;
pub mod dramsim3;
pub mod layers;
pub mod random;
