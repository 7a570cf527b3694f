//! Runs a program: `exec` gives its values, `timing` its events, and `report` folds them.
//! `extrapolate` spares the timing what repeats.
//!
//! Internal to tensim: use the `tensim` crate.

pub mod exec;
mod extrapolate;
mod progress;
pub mod report;
mod simulate;
mod step;
pub mod timing;

pub use progress::Progress;
pub use simulate::{Error, Options, Run, compute, simulate};
pub use step::Step;
