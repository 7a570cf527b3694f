//! When things happen: turns the executed instructions into a stream of [`Event`]s.
//!
//! Nothing steps a clock, and all arithmetic is on integers. `docs/timing.md` states the rules.

mod cache;
mod dma;
pub mod dram;
mod event;
mod hazard;
mod shortcut;
mod timeline;
mod units;

pub use event::{Blocker, Cause, CoreStall, Event, Execution};
pub use timeline::Timeline;

/// Rises whenever a change to the model changes cycle counts. Goldens record it.
pub const VERSION: u32 = 2;
