//! Whether a unit that computes has so much work that it hides the transfers.

use tensim_isa::{Machine, Unit};

use super::units::Units;

const COMPUTING: [Unit; 3] = [Unit::Matrix, Unit::Vector, Unit::Convert];
/// A unit is judged on so many cycles at a time, and may have idled for one part in so many.
const WINDOW: u64 = 1 << 14;
const IDLE: u64 = 64;

#[derive(Default)]
pub(super) struct Cover {
    /// When the window began, and how long each unit had idled by then.
    since: u64,
    idled: [u64; COMPUTING.len()],
    /// Which units were at work throughout the window before.
    were_busy: [bool; COMPUTING.len()],
}

impl Cover {
    /// `None` where a transfer's times matter beyond its own core, or to a cache.
    pub fn new(machine: &Machine, cores: usize) -> Option<Self> {
        (cores == 1 && machine.l2.is_none()).then(Self::default)
    }

    pub fn hides(&mut self, units: &Units, now: u64) -> bool {
        let idled = COMPUTING.map(|unit| units.idled(unit, now));
        let more: [u64; _] = std::array::from_fn(|it| idled[it].saturating_sub(self.idled[it]));
        let lasted = now.saturating_sub(self.since);
        let are_busy = more.map(|more| more <= lasted.max(WINDOW) / IDLE);
        if lasted >= WINDOW {
            *self = Self { since: now, idled, were_busy: are_busy };
        }
        self.were_busy.into_iter().zip(are_busy).any(|(was, is)| was && is)
    }
}
