//! The cost of many decode steps, from a few of them.
//!
//! A step's cost is nearly linear in `past`. So a stretch is timed at its ends and in its middle, and
//! is halved again for as long as the middle lies off the line between the ends.

use std::ops::RangeInclusive;

use crate::Result;

/// How far from the line a middle may lie, as a share of its cost.
const TOLERANCE: f64 = 0.005;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub seconds: f64,
    pub picojoules: f64,
}

impl Cost {
    fn add(&mut self, other: Self, times: f64) {
        self.seconds += other.seconds * times;
        self.picojoules += other.picojoules * times;
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Total {
    pub cost: Cost,
    /// How many steps were run.
    pub timed: u64,
}

/// Runs the step at some `past`. It is also told how many steps are accounted for.
pub type Step<'a> = &'a mut dyn FnMut(u64, u64) -> Result<Cost>;

/// The first, the last and the middle one of `steps` are always run. With `every_step` all are, in order.
pub fn estimate(steps: RangeInclusive<u64>, every_step: bool, step: Step) -> Result<Total> {
    let (first, last) = (*steps.start(), *steps.end());
    let mut sum = Sum { step, total: Total::default(), done: 0 };
    if every_step || first == last {
        steps.into_iter().try_for_each(|past| sum.time(past).map(drop))?;
    } else {
        let (first, last) = (sum.time(first)?, sum.time(last)?);
        sum.between(first, last)?;
    }
    Ok(sum.total)
}

/// A step that has been run: its `past`, and its cost.
type Timed = (u64, Cost);

struct Sum<'a> {
    step: Step<'a>,
    total: Total,
    done: u64,
}

impl Sum<'_> {
    fn time(&mut self, past: u64) -> Result<Timed> {
        let cost = (self.step)(past, self.done)?;
        self.total.cost.add(cost, 1.0);
        self.total.timed += 1;
        self.done += 1;
        Ok((past, cost))
    }

    /// Accounts for the steps between two others.
    fn between(&mut self, low: Timed, high: Timed) -> Result<()> {
        if high.0 - low.0 < 2 {
            return Ok(());
        }
        let middle = self.time(low.0.midpoint(high.0))?;
        let along = (middle.0 - low.0) as f64 / (high.0 - low.0) as f64;
        let is_near = |part: fn(Cost) -> f64| {
            let line = part(low.1) + along * (part(high.1) - part(low.1));
            (line - part(middle.1)).abs() <= TOLERANCE * part(middle.1)
        };
        let is_straight = is_near(|cost| cost.seconds) && is_near(|cost| cost.picojoules);
        for (low, high) in [(low, middle), (middle, high)] {
            if is_straight {
                let inner = high.0 - low.0 - 1;
                self.total.cost.add(low.1, inner as f64 / 2.0);
                self.total.cost.add(high.1, inner as f64 / 2.0);
                self.done += inner;
            } else {
                self.between(low, high)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The estimate over the true total, and how many steps it took.
    fn judge(steps: RangeInclusive<u64>, seconds: fn(u64) -> u64) -> (f64, u64) {
        let cost = |past| Cost { seconds: seconds(past) as f64, picojoules: 1.0 };
        let total = estimate(steps.clone(), false, &mut |past, _| Ok(cost(past))).unwrap();
        assert_eq!(total.cost.picojoules, steps.clone().count() as f64);
        (total.cost.seconds / steps.map(seconds).sum::<u64>() as f64, total.timed)
    }

    #[test]
    fn a_line_takes_three_steps() {
        assert_eq!(judge(10..=999, |past| 500 + 3 * past), (1.0, 3));
        assert_eq!([5..=5, 5..=6].map(|steps| judge(steps, |past| past)), [(1.0, 1), (1.0, 2)]);
    }

    #[test]
    fn a_window_and_key_blocks_are_followed() {
        let window = |past: u64| 500 + 3 * past.min(300);
        for seconds in [window, |past: u64| 500 + 192 * past.div_ceil(64)] {
            let (ratio, timed) = judge(10..=999, seconds);
            assert!((ratio - 1.0).abs() < 0.01 && timed < 200, "{ratio} from {timed} steps");
        }
    }
}
