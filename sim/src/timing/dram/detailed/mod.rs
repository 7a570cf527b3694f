//! The detailed model: one step for each command, with the controller's queues at their real sizes.
//!
//! No clock ticks. A channel works out which command can go first, and jumps to it.

mod banks;
mod channel;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{AddressMap, Rules};
use channel::{Channel, NEVER};

pub(super) struct Detailed {
    rules: Rules,
    map: AddressMap,
    channels: Vec<Channel>,
    /// When the last request was taken.
    pub now: u64,
    /// The requests that count against the cap, and when those already issued will stop counting.
    outstanding: u64,
    answers: BinaryHeap<Reverse<u64>>,
    /// Whether a batch has begun, and is not finished.
    is_open: bool,
}

impl Detailed {
    pub fn new(rules: Rules, map: AddressMap) -> Self {
        let channels = vec![Channel::new(&rules); map.channels];
        Self {
            rules,
            map,
            channels,
            now: 0,
            outstanding: 0,
            answers: BinaryHeap::new(),
            is_open: false,
        }
    }

    pub fn begin(&mut self, time: u64) {
        self.now = self.now.max(time);
        if !std::mem::replace(&mut self.is_open, true) {
            self.channels.iter_mut().for_each(|channel| channel.begin(self.now));
        }
    }

    pub fn request(&mut self, burst: u64, write: bool) {
        if let Some(most) = self.rules.outstanding {
            while self.outstanding >= most {
                self.await_answer();
            }
            self.outstanding += 1;
        }
        let at = self.map.locate(burst);
        while self.channels[at.channel].next(&self.rules) < self.now {
            self.step(at.channel);
        }
        while self.channels[at.channel].is_full(&self.rules, write) {
            self.now = self.now.max(self.step(at.channel) + 1);
        }
        self.channels[at.channel].accept(at, write, self.now);
    }

    /// Takes one step towards the earliest answer in any channel.
    fn await_answer(&mut self) {
        let times = self.channels.iter_mut().map(|channel| channel.next(&self.rules));
        let (time, index) = times.zip(0..).min().unwrap_or((NEVER, 0));
        match self.answers.peek() {
            Some(&Reverse(answer)) if answer <= time => {
                self.answers.pop();
                self.outstanding -= 1;
                self.now = self.now.max(answer);
            }
            // Only buffered writes are outstanding, too few to drain by themselves.
            _ if time == NEVER => self.channels.iter_mut().for_each(|c| c.flush(self.now)),
            _ => _ = self.step(index),
        }
    }

    /// Lets a channel do the next thing that it can, and returns when it did.
    fn step(&mut self, channel: usize) -> u64 {
        let (time, issued) = self.channels[channel].step(&self.rules);
        if let (Some(write), Some(_)) = (issued, self.rules.outstanding) {
            self.answers.push(Reverse(time + self.rules.column_to_answer(write)));
        }
        time
    }

    pub fn finish(&mut self) -> u64 {
        let mut done = self.now;
        self.is_open = false;
        for index in 0..self.channels.len() {
            while self.channels[index].next(&self.rules) < self.now {
                self.step(index);
            }
            self.channels[index].flush(self.now);
            while self.channels[index].next(&self.rules) != NEVER {
                self.step(index);
            }
            done = done.max(self.channels[index].done);
        }
        done
    }
}
