//! When things happen: turns the executed instructions into a stream of [`Event`]s.
//!
//! Each `core` issues to its `units`. What they share, which is `memory` and the `ports` of a
//! scratchpad, goes by the `agenda`. Nothing steps a clock, and all arithmetic is on integers.
//! `docs/timing.md` states the rules.

mod agenda;
mod core;
mod cover;
pub mod dram;
mod event;
mod hazard;
mod job;
mod memory;
mod ports;
mod timeline;
mod units;

pub use event::{Blocker, Cause, CoreStall, Event, Execution, Listener, Traffic};
pub use memory::Usage;
pub use timeline::Timeline;

/// Rises whenever a change to the model changes cycle counts. Goldens record it.
pub const VERSION: u32 = 4;

/// Whether a run takes the shortcuts that change its cycles by less than 1%.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Detail {
    /// DRAM takes a tile's rows in bundles and replays hidden transfers, and what repeats is extrapolated.
    #[default]
    Abridged,
    /// Every burst and every instruction is timed.
    Full,
}
