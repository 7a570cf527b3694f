//! Bounded queues, reduced to the times at which their places fall free.

use std::collections::VecDeque;

/// Evenly spaced times, one for each of `count` bursts.
#[derive(Clone, Copy)]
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

    pub fn at(self, index: u64) -> u64 {
        if index == 0 {
            return self.first;
        }
        self.first + (self.last - self.first) * index / (self.count - 1)
    }
}

/// Places are taken and given up in turn.
#[derive(Clone)]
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

    /// Passes bursts through the queue that leave it at `times`, and returns when the last found
    /// room. Only the last few stay on record, so a long run costs no more than a short one.
    pub fn pass(&mut self, times: Times) -> u64 {
        let skipped = times.count.saturating_sub(self.free_at.len() as u64);
        let mut room = 0;
        for index in skipped..times.count {
            room = std::mem::replace(&mut self.free_at[self.next], times.at(index));
            self.next = if self.next + 1 == self.free_at.len() { 0 } else { self.next + 1 };
        }
        if skipped > 0 { times.at(skipped - 1) } else { room }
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
        for time in (0..times.count).map(|index| times.at(index) + delay) {
            self.0.insert(self.0.partition_point(|&earlier| earlier <= time), time);
        }
    }
}
