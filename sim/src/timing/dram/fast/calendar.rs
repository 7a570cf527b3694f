//! A resource that requests book in the order they arrive, but may use in another.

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
    #[inline]
    pub fn skip_to(&mut self, time: u64) {
        if let Some(past) = time.checked_sub(self.start.saturating_add(self.length)) {
            self.start += (past / self.period + 1) * self.period;
        }
    }
}

/// The times already booked: in order, and with gaps between them.
#[derive(Clone, Default)]
pub(super) struct Calendar {
    booked: Vec<Range<u64>>,
    /// How many of them are forgotten. They are removed in batches.
    past: usize,
}

impl Calendar {
    /// Drops the past, which no booking can use any more.
    #[inline]
    pub fn forget(&mut self, now: u64) {
        if self.booked.last().is_none_or(|last| last.end < now) {
            self.past = 0;
            return self.booked.clear();
        }
        while self.booked[self.past].end < now {
            self.past += 1;
        }
        if self.past >= 16 {
            self.booked.drain(..std::mem::take(&mut self.past));
        }
    }

    /// Books the first `cycles` free cycles from `time` on that no refresh takes, and returns the
    /// interval from the first to the last.
    #[inline(always)]
    pub fn book(&mut self, time: u64, cycles: u64, refresh: Refresh) -> Range<u64> {
        // Most bookings come after all the others, and before the next refresh.
        let last = self.booked[self.past..].last_mut();
        let (start, end) = last.as_ref().map_or((0, 0), |last| (last.start, last.end));
        let wanted = time.max(end)..time.max(end) + cycles;
        if start > time || wanted.end > refresh.start || cycles == 0 {
            return self.book_in_gaps(time, cycles, refresh);
        }
        match last {
            Some(last) if end >= time => last.end = wanted.end,
            _ => self.booked.push(wanted.clone()),
        }
        wanted
    }

    fn book_in_gaps(&mut self, mut time: u64, mut cycles: u64, mut refresh: Refresh) -> Range<u64> {
        let (booked, mut first) = (&mut self.booked, u64::MAX);
        let mut next = booked.len();
        while next > self.past && booked[next - 1].start > time {
            next -= 1;
        }
        while cycles > 0 {
            while booked.get(next).is_some_and(|booked| booked.start <= time) {
                next += 1;
            }
            let before = (next > self.past).then(|| booked[next - 1].end);
            time = time.max(before.unwrap_or(0));
            refresh.skip_to(time);
            if time >= refresh.start {
                time = refresh.start + refresh.length;
                continue;
            }
            let limit = booked.get(next).map_or(u64::MAX, |booked| booked.start);
            let end = (time + cycles).min(limit).min(refresh.start);
            match (before == Some(time), end == limit) {
                (true, true) => booked[next - 1].end = booked.remove(next).end,
                (true, false) => booked[next - 1].end = end,
                (false, true) => booked[next].start = time,
                (false, false) => booked.insert(next, time..end),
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
