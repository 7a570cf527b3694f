//! Golden cases, differential tests, validation and benchmarks for tensim.
