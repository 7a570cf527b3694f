//! Golden cases, differential tests, validation and benchmarks for tensim.

pub mod cuda;
pub mod differential;
pub mod doubling;
pub mod dramsim3;
pub mod gemmini;
pub mod layers;
pub mod mixing;
pub mod product;
pub mod random;
pub mod shortcuts;
pub mod stateful;
pub mod tpuv3;
pub mod tpuv6e;
