//! Golden cases, differential tests, validation and benchmarks for tensim.

pub mod differential;
pub mod dramsim3;
pub mod gemmini;
pub mod layers;
pub mod mixing;
mod product;
pub mod random;
pub mod stateful;
pub mod tpuv3;
