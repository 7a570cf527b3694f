//! Bounded queues, reduced to the times at which their places fall free.

use std::collections::VecDeque;

use super::div_rem;

/// Evenly spaced times, one for each of `count` bursts.
#[derive(Clone, Copy, Default)]
pub(super) struct Times {
    pub first: u64,
    pub last: u64,
    pub count: u64,
}

impl Times {
    pub const NONE: Self = Self { first: u64::MAX, last: 0, count: 0 };

    /// Takes in bursts that are interleaved with these.
    pub fn merge(&mut self, other: Self) {
        let (first, last) = (self.first.min(other.first), self.last.max(other.last));
        *self = Self { first, last, count: self.count + other.count };
    }

    #[inline]
    pub fn at(self, index: u64) -> u64 {
        if index == 0 || self.first == self.last {
            return self.first;
        }
        self.first + (self.last - self.first) * index / (self.count - 1)
    }

    /// [`Self::at`] from `index` on, without a division for each.
    #[inline]
    fn from(self, index: u64) -> impl Iterator<Item = u64> {
        let (span, gaps) = (self.last.saturating_sub(self.first), self.count.max(2) - 1);
        let (whole, part) = div_rem(span, gaps);
        let (past, mut carried) = div_rem(span * index, gaps);
        let mut next = self.first + past;
        (index..self.count).map(move |_| {
            let (time, carry) = (next, u64::from(carried + part >= gaps));
            (next, carried) = (next + whole + carry, carried + part - carry * gaps);
            time
        })
    }
}

/// Places are taken and given up in turn.
#[derive(Clone, Default)]
pub(super) struct Slots {
    free_at: Box<[u64]>,
    next: usize,
}

impl Slots {
    pub fn new(places: u64) -> Self {
        Self { free_at: vec![0; places as usize].into(), next: 0 }
    }

    /// When there is room for the burst `ahead` places after the next. It must be within reach.
    pub fn room_for(&self, ahead: u64) -> u64 {
        let index = self.next + ahead as usize;
        self.free_at[index.checked_sub(self.free_at.len()).unwrap_or(index)]
    }

    /// When there has been room for each of the next `count` bursts, as far as they are within reach.
    #[inline]
    pub fn room_for_all(&self, count: u64) -> u64 {
        let (later, next) = self.free_at.split_at(self.next);
        let wrapped = (count as usize).saturating_sub(next.len()).min(later.len());
        let latest = |times: &[u64]| times.iter().copied().fold(0, u64::max);
        latest(&next[..next.len().min(count as usize)]).max(latest(&later[..wrapped]))
    }

    /// When there is room for the next burst.
    pub fn room(&self) -> u64 {
        self.free_at[self.next]
    }

    /// Passes bursts through the queue that leave it at `times`, and returns when the last found
    /// room. Only the last few stay on record, so a long run costs no more than a short one.
    #[inline(always)]
    pub fn pass(&mut self, times: Times) -> u64 {
        match times.count {
            0 => 0,
            1 => self.take(times.first),
            _ => self.pass_many(times),
        }
    }

    fn pass_many(&mut self, times: Times) -> u64 {
        let skipped = times.count.saturating_sub(self.free_at.len() as u64);
        let room = times.from(skipped).fold(0, |_, time| self.take(time));
        if skipped > 0 { times.at(skipped - 1) } else { room }
    }

    /// Holds the next place `until` then, and returns when it fell free.
    #[inline(always)]
    fn take(&mut self, until: u64) -> u64 {
        let room = std::mem::replace(&mut self.free_at[self.next], until);
        self.next = if self.next + 1 == self.free_at.len() { 0 } else { self.next + 1 };
        room
    }
}

/// Places that fall free in any order, and go to the next burst as they do.
pub(super) struct Pool(VecDeque<u64>);

impl Pool {
    pub fn new(places: u64) -> Self {
        Self(vec![0; places as usize].into())
    }

    /// When there is room for the burst `ahead` places after the next. It must be within reach.
    pub fn room_for(&self, ahead: u64) -> u64 {
        self.0[ahead as usize]
    }

    /// Gives the first free places to bursts that hold them until `delay` after `times`.
    pub fn take(&mut self, times: Times, delay: u64) {
        self.0.drain(..times.count as usize);
        for time in times.from(0).map(|time| time + delay) {
            self.0.insert(self.0.partition_point(|&earlier| earlier <= time), time);
        }
    }
}
