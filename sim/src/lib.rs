//! Runs a program: `exec` gives its values, `timing` its events, and `report` folds them.
//!
//! Internal to tensim: use the `tensim` crate.

pub mod exec;
mod step;
pub mod timing;

pub use step::Step;
