//! Finds loops that can never end, long before the limit of instructions would.
//!
//! Unless it loads, the core's next step follows from its place and its scalar registers alone. So
//! a state that comes twice comes for ever. As in Brent's method, one state is kept at a time, for
//! twice as long as the one before.

use super::registers::{RegisterFile, Scalars};

/// The jumps that are let pass at first, so that a limit or a trace of a few trips still works.
const GRACE: u64 = 1 << 18;

#[derive(Default)]
pub struct SpinDetector {
    jumps: u64,
    kept: Option<(usize, Scalars)>,
}

impl SpinDetector {
    /// Whether the core has made this very jump before.
    #[inline]
    pub fn repeats(&mut self, pc: usize, registers: &RegisterFile) -> bool {
        let now = registers.scalars();
        if self.kept.as_ref().is_some_and(|(at, then)| *at == pc && then == now) {
            return true;
        }
        self.jumps += 1;
        if self.jumps >= GRACE && self.jumps.is_power_of_two() {
            self.kept = Some((pc, *now));
        }
        false
    }

    /// Memory may hold something else the next time.
    pub fn loaded(&mut self) {
        self.kept = None;
    }
}
