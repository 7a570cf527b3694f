//! The fast model: one step for each run of bursts in one row of one bank.
//!
//! Runs are placed in the order in which they arrive, and never moved. What a controller gains by
//! reordering comes from letting a run use the gaps that earlier ones left.

mod bundle;
mod calendar;
mod channel;
mod slots;

use std::ops::Range;

use super::address::div_rem;
use super::{AddressMap, Rules};
use bundle::Bundle;
use channel::{Channel, Run};
use slots::{Pool, Times};

pub(super) struct Fast {
    rules: Rules,
    map: AddressMap,
    channels: Vec<Channel>,
    /// The channels that the present stripe has reached.
    reached: Vec<usize>,
    outstanding: Option<Pool>,
    bundle: Option<Bundle>,
    /// When the last request was taken.
    pub now: u64,
    /// Whether reads have been seen in this batch, so that writes must wait their turn.
    reading: bool,
}

impl Fast {
    pub fn new(rules: Rules, map: AddressMap) -> Self {
        let channels = vec![Channel::new(&rules); map.channels];
        let outstanding = rules.outstanding.map(Pool::new);
        let (bundle, reached) = (Bundle::new(map.lanes), Vec::new());
        Self { rules, map, channels, reached, outstanding, bundle, now: 0, reading: false }
    }

    pub fn begin(&mut self, time: u64) {
        self.now = self.now.max(time);
    }

    pub fn request(&mut self, mut bursts: Range<u64>, write: bool) {
        self.reading |= !write;
        let most = self.rules.outstanding.unwrap_or(u64::MAX);
        while !bursts.is_empty() {
            let in_stripe = self.map.stripe - div_rem(bursts.start, self.map.stripe).1;
            let count = (bursts.end - bursts.start).min(in_stripe).min(most);
            // With many channels most runs are one burst, and knowing so folds half the work away.
            match count <= self.map.lanes {
                true => self.request_in_stripe::<true>(bursts.start, count, write),
                false => self.request_in_stripe::<false>(bursts.start, count, write),
            }
            bursts.start += count;
        }
    }

    /// As [`Self::request`] for each run, but those that share a stripe take one step together.
    pub fn request_bundled(&mut self, runs: impl Iterator<Item = Range<u64>>, write: bool) {
        self.reading |= !write;
        // Under a cap, and among buffered writes, each burst's own place in the order matters.
        let is_ordered = self.outstanding.is_some() || write && self.reading;
        let Some(mut bundle) = self.bundle.take_if(|_| !is_ordered) else {
            return runs.for_each(|bursts| self.request(bursts, write));
        };
        let mut stripe = 0..0;
        for mut bursts in runs {
            while !bursts.is_empty() {
                if !stripe.contains(&bursts.start) {
                    self.serve_bundle(&mut bundle, stripe.start, write);
                    let start = bursts.start - div_rem(bursts.start, self.map.stripe).1;
                    stripe = start..start + self.map.stripe;
                }
                let run = bursts.start..bursts.end.min(stripe.end);
                if bundle.add(&run, self.rules.bank_queue) {
                    bursts.start = run.end;
                } else {
                    self.serve_bundle(&mut bundle, stripe.start, write);
                }
            }
        }
        self.serve_bundle(&mut bundle, stripe.start, write);
        self.bundle = Some(bundle);
    }

    /// How other runs fall into the gaps on a bus, and into its queue, depends on each burst. So a bundle
    /// goes as one only if it is wide enough to fill the buses, and deep enough to fill the queues twice.
    fn serve_bundle(&mut self, bundle: &mut Bundle, stripe: u64, write: bool) {
        let least = 2 * self.map.channels as u64;
        let has_short_runs = bundle.bursts <= 2 * self.map.lanes * bundle.runs.len() as u64;
        if has_short_runs && bundle.width() >= least && bundle.bursts >= least * self.rules.queue {
            self.serve_lanes(stripe, bundle.counts(), write);
        } else {
            bundle.runs.iter().for_each(|run| self.request(run.clone(), write));
        }
        bundle.clear();
    }

    fn serve_lanes(&mut self, stripe: u64, counts: impl Iterator<Item = (u64, u64)>, write: bool) {
        let now = self.now;
        for (lane, count) in counts {
            let (at, offered) =
                (self.map.locate(stripe + lane), Times { first: now, last: now, count });
            if self.channels[at.channel].join_bundle(&self.rules, Run { at, write, offered }) {
                self.reached.push(at.channel);
            }
        }
        let rooms = self.reached.iter().map(|&it| self.channels[it].room_for_bundle(write));
        let entered = rooms.fold(now, u64::max);
        for channel in self.reached.drain(..) {
            self.now = self.now.max(self.channels[channel].end_bundle(&self.rules, write, entered));
        }
    }

    /// The bursts take turns between the stripe's banks, so their runs all arrive together.
    fn request_in_stripe<const SINGLES: bool>(&mut self, burst: u64, count: u64, write: bool) {
        let room = |ahead| self.outstanding.as_ref().map_or(0, |pool| pool.room_for(ahead));
        let first = self.now.max(room(0));
        let offered = Times { first, last: first.max(room(count - 1)), count };
        let (each, extra) = div_rem(count, self.map.lanes);
        let mut issued = Times::NONE;
        let is_buffered = write && self.reading && self.outstanding.is_none();
        self.now = offered.last;
        for lane in 0..count.min(self.map.lanes) {
            let at = self.map.locate(burst + lane);
            let count = if SINGLES { 1 } else { each + u64::from(lane < extra) };
            let first = offered.at(lane);
            let last = offered.at(lane + (count - 1) * self.map.lanes);
            let run = Run { at, write, offered: Times { first, last, count } };
            let channel = &mut self.channels[at.channel];
            if is_buffered {
                self.now = self.now.max(channel.buffer(&self.rules, run));
            } else {
                issued.merge(channel.serve(&self.rules, run));
                if channel.is_only_arrival(count) {
                    self.reached.push(at.channel);
                }
            }
        }
        for channel in self.reached.drain(..) {
            self.now = self.now.max(self.channels[channel].accept(write));
        }
        if let Some(pool) = &mut self.outstanding {
            pool.take(issued, self.rules.column_to_answer(write));
        }
    }

    pub fn finish(&mut self) -> u64 {
        let mut done = self.now;
        self.reading = false;
        for channel in &mut self.channels {
            channel.drain(&self.rules, self.now);
            done = done.max(channel.done);
        }
        done
    }
}
