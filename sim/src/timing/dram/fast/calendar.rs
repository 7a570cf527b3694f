//! A resource that requests book in the order they arrive, but may use in another.

use std::collections::VecDeque;
use std::ops::Range;

/// The times at which a rank is closed for refresh: `length` cycles in every `period`.
#[derive(Clone, Copy)]
pub(super) struct Refresh {
    /// The start of one such time, no later than any that still matters.
    pub start: u64,
    pub length: u64,
    pub period: u64,
}

impl Refresh {
    pub const NEVER: Self = Self { start: u64::MAX, length: 0, period: 1 };

    /// Moves on to the first refresh that ends after `time`.
    pub fn skip_to(&mut self, time: u64) {
        if let Some(past) = time.checked_sub(self.start.saturating_add(self.length)) {
            self.start += (past / self.period + 1) * self.period;
        }
    }
}

/// The times already booked: in order, and with gaps between them.
#[derive(Clone, Default)]
pub(super) struct Calendar(VecDeque<Range<u64>>);

impl Calendar {
    /// Drops the past, which no booking can use any more.
    pub fn forget(&mut self, now: u64) {
        while self.0.front().is_some_and(|booked| booked.end < now) {
            self.0.pop_front();
        }
    }

    /// Books the first `cycles` free cycles from `time` on that no refresh takes, and returns the
    /// interval from the first to the last.
    pub fn book(&mut self, mut time: u64, mut cycles: u64, mut refresh: Refresh) -> Range<u64> {
        let mut first = u64::MAX;
        let mut next = self.0.len();
        while next > 0 && self.0[next - 1].start > time {
            next -= 1;
        }
        while cycles > 0 {
            while self.0.get(next).is_some_and(|booked| booked.start <= time) {
                next += 1;
            }
            let before = next.checked_sub(1);
            time = before.map_or(time, |before| time.max(self.0[before].end));
            refresh.skip_to(time);
            if time >= refresh.start {
                time = refresh.start + refresh.length;
                continue;
            }
            let limit = self.0.get(next).map_or(u64::MAX, |booked| booked.start);
            let end = (time + cycles).min(limit).min(refresh.start);
            let joined = if end == limit { self.0.remove(next) } else { None };
            let booked = time..joined.map_or(end, |joined| joined.end);
            match before.map(|before| &mut self.0[before]).filter(|before| before.end == time) {
                Some(before) => before.end = booked.end,
                None => self.0.insert(next, booked),
            }
            first = first.min(time);
            cycles -= end - time;
            time = end;
        }
        first..time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bookings_take_the_first_free_cycles() {
        let mut rng = fastrand::Rng::with_seed(1);
        let refresh = Refresh { start: 40, length: 10, period: 100 };
        for _ in 0..200 {
            let mut calendar = Calendar::default();
            let mut free: Vec<u64> = (0..2000).filter(|t| !(40..50).contains(&(t % 100))).collect();
            for _ in 0..30 {
                let (time, cycles) = (rng.u64(..400), rng.usize(1..20));
                let at = free.partition_point(|&cycle| cycle < time);
                let taken: Vec<_> = free.drain(at..at + cycles).collect();
                let expected = taken[0]..taken[cycles - 1] + 1;
                assert_eq!(calendar.book(time, cycles as u64, refresh), expected);
            }
        }
    }
}
