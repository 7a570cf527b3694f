//! Spares the DRAM model the transfers that nothing waits for.
//!
//! While one of a core's units is at work all the time, DRAM's exact times cannot change the run's
//! length. A slice then takes its times from earlier slices of its shape. They come as they were, and
//! not as their mean, so that a stall which refresh would cause still shows.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::device::{Request, Times};

/// A tape plays once it has so many times, and keeps the last so many.
const SHORTEST: usize = 8;
const LONGEST: usize = 64;
/// It plays so many times for each that has been simulated.
const PLAYS: usize = 16;
/// The most tapes, which keeps memory flat.
const MOST: usize = 1 << 12;

#[derive(Default)]
struct Tape {
    times: Vec<Times>,
    recorded: usize,
    played: usize,
}

#[derive(Default)]
pub(super) struct Tapes(FxHashMap<u64, Tape>);

impl Tapes {
    /// The times of a slice, which may find DRAM still at work: from a tape, or else from `simulate`.
    pub fn time(
        &mut self,
        request: Request,
        is_queued: bool,
        simulate: impl FnOnce() -> Times,
    ) -> Times {
        let Request { walk, write, left, is_hidden, .. } = request;
        if self.0.len() == MOST {
            self.0.clear();
        }
        let shape = (write, left == 0, is_queued, walk.run, &walk.loops, walk.picks);
        let Tape { times, recorded, played } =
            self.0.entry(FxBuildHasher.hash_one(shape)).or_default();
        if is_hidden && *recorded >= SHORTEST && *played < PLAYS * *recorded {
            *played += 1;
            return times[*played % times.len()];
        }
        let new = simulate();
        match times.get_mut(*recorded % LONGEST) {
            Some(oldest) => *oldest = new,
            None => times.push(new),
        }
        *recorded += 1;
        new
    }
}
