//! Whether a unit that computes hides the transfers: it is always at work, and the loads wait for it.

use tensim_isa::{Machine, Unit};

use super::units::Units;

const COMPUTING: [Unit; 3] = [Unit::Matrix, Unit::Vector, Unit::Convert];
/// A unit is judged on so many cycles at a time. It may have idled for one part in so many of them, and
/// must have held up the loads or the scalar core for one part in so many.
const WINDOW: u64 = 1 << 14;
const IDLE: u64 = 64;
const HELD: u64 = 4;

#[derive(Default)]
pub(super) struct Cover {
    /// When the window began.
    since: u64,
    units: [Record; COMPUTING.len()],
}

/// Of one unit, when the window began.
#[derive(Clone, Copy, Default)]
struct Record {
    idled: u64,
    held: u64,
    /// Whether it hid the transfers throughout the window before.
    has_hidden: bool,
}

impl Cover {
    /// `None` where a transfer's times matter beyond its own core, or to a cache.
    pub fn new(machine: &Machine, cores: usize) -> Option<Self> {
        (cores == 1 && machine.l2.is_none()).then(Self::default)
    }

    pub fn hides(&mut self, units: &Units, now: u64) -> bool {
        let (lasted, mut hides) = (now.saturating_sub(self.since), false);
        for (unit, record) in COMPUTING.into_iter().zip(&mut self.units) {
            let (idled, held) = (units.idled(unit, now), units.held_by(unit));
            let is_busy = idled.saturating_sub(record.idled) <= lasted.max(WINDOW) / IDLE;
            if lasted >= WINDOW {
                let has_hidden = is_busy && held - record.held >= lasted / HELD;
                (self.since, *record) = (now, Record { idled, held, has_hidden });
            }
            hides |= record.has_hidden && is_busy;
        }
        hides
    }
}
