//! When things happen: turns the executed instructions into a stream of [`Event`]s.

pub mod dram;
mod event;

pub use event::{Blocker, Cause, CoreStall, Event, Execution};

/// Rises whenever a change to the model changes cycle counts. Goldens record it.
pub const VERSION: u32 = 1;
