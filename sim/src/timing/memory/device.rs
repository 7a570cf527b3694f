//! DRAM as transfers see it: one slice after another, in machine cycles.
//!
//! DRAM takes the next slice as soon as its controller has accepted this one. A transfer's last
//! slice keeps its own unit until one access latency before the last data moves, so that the
//! latency of the unit's next transfer hides behind it.

use std::ops::Range;

use tensim_isa::Machine;
use tensim_isa::cost::{Cost, Walk};
use tensim_isa::machine::{DramModel, Part};

use super::caches::Caches;
use super::slices::{Slices, run_weight};
use super::tapes::Tapes;
use super::{LONGEST, scale};
use crate::timing::Detail;
use crate::timing::dram::Controller;

/// Device time stops here, far beyond any real run, so that the models need not fear overflow.
const END_OF_TIME: u64 = 1 << 62;

/// No shortcut is taken before this cycle. In a shorter run, one refresh more or less would be near 1%.
const SHORT_RUN: u64 = 1 << 17;

/// One slice of a transfer.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub walk: &'a Walk,
    pub write: bool,
    /// The bytes in the later slices.
    pub left: u64,
    /// Of the transfer, and of the slice within it.
    pub number: u64,
    pub index: u64,
    /// Whether a unit's work hides it.
    pub is_hidden: bool,
}

impl Request<'_> {
    /// From which it picks rows.
    pub fn seed(&self) -> u64 {
        self.number.wrapping_add(self.index << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}

/// The cycles from a slice's start until DRAM takes another, and what it costs its own unit.
#[derive(Clone, Copy)]
pub(super) struct Times {
    held: u64,
    cost: Cost,
}

/// How a slice was served.
#[derive(Clone, Copy, Default)]
pub(super) struct Service {
    pub start: u64,
    pub cost: Cost,
    /// When its data has moved.
    pub ready: u64,
    pub fetched: u64,
}

pub(super) struct Dram<'a> {
    machine: &'a Machine,
    /// `None` for the ideal device.
    device: Option<Device>,
    /// Not for the detailed model, which is asked for to have every command.
    tapes: Option<Tapes>,
    caches: Caches,
    slice: u64,
    burst: u64,
    /// How many transfers have been simulated, which makes each pick other rows.
    simulated: u64,
    /// When it takes the next slice, and when it is done with all so far.
    pub free: u64,
    pub idle_from: u64,
    /// The cycles for which it has worked, and the last of them.
    pub busy: u64,
    worked_until: u64,
}

struct Device {
    controller: Controller,
    part: Part,
    channels: u64,
    machine_hertz: u64,
    detail: Detail,
}

impl<'a> Dram<'a> {
    pub fn new(machine: &'a Machine, detail: Detail) -> Self {
        let (dram, machine_hertz) = (&machine.dram, machine.clock.0);
        let device = dram.part().and_then(|part| {
            let latency = scale(dram.latency, part.clock().0, machine_hertz).min(u32::MAX.into());
            let controller = Controller::new(dram, latency)?;
            Some(Device { controller, part, channels: dram.channels, machine_hertz, detail })
        });
        let (caches, slice) = (Caches::new(&dram.caches), dram.slice_bytes(machine.clock));
        let burst = device.as_ref().map_or(1, |device| device.part.burst_bytes);
        let (simulated, free, idle_from, busy, worked_until) = Default::default();
        Self {
            machine,
            device,
            tapes: (detail == Detail::Abridged && dram.model == DramModel::Fast)
                .then(Tapes::default),
            caches,
            slice,
            burst,
            simulated,
            free,
            idle_from,
            busy,
            worked_until,
        }
    }

    pub fn next_number(&self) -> u64 {
        self.simulated + 1
    }

    pub fn slices(&self, walk: &Walk) -> Slices {
        Slices::new(walk, self.slice, self.burst)
    }

    /// What a walk takes at the peak rate.
    pub fn least_cycles(&self, walk: &Walk) -> u64 {
        self.at_peak(walk.runs().saturating_mul(run_weight(walk, self.burst)))
    }

    fn at_peak(&self, bytes: u64) -> u64 {
        let Some(device @ Device { part, channels, .. }) = &self.device else {
            return self.ideal_cycles(bytes);
        };
        device.machine_cycles((bytes / self.burst).saturating_mul(part.burst_cycles) / channels)
    }

    /// Serves a slice that comes at `time`.
    pub fn serve(&mut self, request: Request, time: u64) -> Service {
        let Request { walk, write, left, .. } = request;
        let start = time.max(self.free);
        self.simulated = self.simulated.max(request.number);
        let times = match &mut self.device {
            None => {
                let misses = self.caches.transfer(walk, write, request.seed());
                // Slices together take just as long as the whole would.
                let moving = self.ideal_cycles(left + walk.bytes()) - self.ideal_cycles(left);
                Times::ideal(moving.saturating_add(misses))
            }
            Some(device) => {
                let mut simulate =
                    || device.simulate(walk, write, request.seed(), start, left == 0);
                match &mut self.tapes {
                    Some(tapes) => {
                        let request = Request {
                            is_hidden: request.is_hidden && start >= SHORT_RUN,
                            ..request
                        };
                        tapes.time(request, start <= self.idle_from, simulate)
                    }
                    None => simulate(),
                }
            }
        };
        let service = self.book(start, times, walk.bytes());
        Service { fetched: if write { 0 } else { service.fetched }, ..service }
    }

    /// Reads the lines that a slice has missed. It may be the last of its transfer.
    pub fn fetch(&mut self, lines: &[Range<u64>], time: u64, is_last: bool) -> Service {
        let (start, bytes) = (time.max(self.free), lines.iter().map(|it| it.end - it.start).sum());
        let times = match &mut self.device {
            None => {
                let misses: u64 = lines.iter().map(|it| self.caches.read(it.clone())).sum();
                Times::ideal(self.ideal_cycles(bytes).saturating_add(misses))
            }
            Some(device) => device.fetch(lines, start),
        };
        let service = self.book(start, times, bytes);
        let busy = if is_last { service.cost.busy } else { times.held };
        Service { cost: Cost { busy, latency: service.ready - start - busy }, ..service }
    }

    fn ideal_cycles(&self, bytes: u64) -> u64 {
        self.machine.dram.bandwidth.map_or(0, |it| it.cycles_for(bytes, self.machine.clock))
    }

    fn book(&mut self, start: u64, Times { held, cost }: Times, bytes: u64) -> Service {
        let end = start.saturating_add(cost.busy);
        // A short transfer keeps its unit for no time, but still takes the bus.
        let since = start.max(self.worked_until);
        let moved = since.saturating_add(self.at_peak(bytes)).min(end.saturating_add(cost.latency));
        self.worked_until = since.max(end).max(moved);
        self.busy += self.worked_until - since;
        (self.free, self.idle_from) = (start.saturating_add(held), self.idle_from.max(end));
        let latency = cost.latency.saturating_add(self.machine.dram.latency);
        Service {
            start,
            cost: Cost { latency, ..cost },
            ready: end.saturating_add(latency),
            fetched: bytes,
        }
    }
}

impl Times {
    fn ideal(busy: u64) -> Self {
        Self { held: busy, cost: Cost { busy, latency: 0 } }
    }
}

impl Device {
    fn machine_cycles(&self, device_cycles: u64) -> u64 {
        scale(device_cycles, self.machine_hertz, self.part.clock().0)
    }

    fn simulate(
        &mut self,
        walk: &Walk,
        write: bool,
        seed: u64,
        start: u64,
        is_last: bool,
    ) -> Times {
        let walk = walk.bridging(self.part.burst_bytes - 1);
        let begin = self.begin(start);
        let bytes = self.request(
            &walk,
            write,
            seed,
            if start < SHORT_RUN { Detail::Full } else { self.detail },
        );
        let Times { held, cost } = self.end(begin, start, is_last.then_some(write));
        if bytes >= walk.bytes() {
            return Times { held, cost };
        }
        let busy = scale(cost.busy, walk.bytes(), bytes.max(1));
        Times { held: busy, cost: Cost { busy, ..cost } }
    }

    fn fetch(&mut self, lines: &[Range<u64>], start: u64) -> Times {
        let (begin, shift) = (self.begin(start), self.part.burst_bytes.ilog2());
        for bytes in lines {
            self.controller.request(bytes.start >> shift..((bytes.end - 1) >> shift) + 1, false);
        }
        self.end(begin, start, Some(false))
    }

    /// Returns the device's time.
    fn begin(&mut self, start: u64) -> u64 {
        let begin = scale(start, self.part.clock().0, self.machine_hertz).min(END_OF_TIME);
        self.controller.begin(begin);
        begin
    }

    /// The times of what has been offered since `begin`. If that `finishes` a read or a write, they
    /// include its data. If not, its requests may wait in the controller for those of the next slice.
    fn end(&mut self, begin: u64, start: u64, finishes: Option<bool>) -> Times {
        let accepted = self.controller.accepted();
        let (free, done) = finishes.map_or((accepted, accepted), |write| {
            let Part { trp, trcd, cl, cwl, burst_cycles, .. } = self.part;
            let access = 1 + trp + trcd + if write { cwl } else { cl } + burst_cycles;
            let done = self.controller.finish();
            (done.saturating_sub(access).max(accepted), done)
        });
        let began = self.machine_cycles(begin);
        // Rounding up to the device's clock is no reason to keep DRAM.
        let [held, busy] = [accepted, free].map(|time| match self.machine_cycles(time) {
            time if time == began => 0,
            time => time - start.min(began),
        });
        let latency = self.machine_cycles(done) - start.min(began) - busy;
        Times { held, cost: Cost { busy, latency } }
    }

    /// Offers the bursts of a walk, each once, and returns the bytes covered.
    fn request(&mut self, walk: &Walk, write: bool, seed: u64, detail: Detail) -> u64 {
        let shift = self.part.burst_bytes.ilog2();
        let run = walk.run.min(LONGEST << shift);
        let (mut bursts, mut bytes, mut previous) = (0, 0, None);
        let runs = walk.starts(seed).map_while(|start| {
            (bursts < LONGEST).then_some(())?;
            let (first, last) = (start >> shift, (start + run - 1) >> shift);
            let shared = u64::from(previous.replace(last) == Some(first));
            (bursts, bytes) = (bursts + last + 1 - first, bytes + run);
            Some(first + shared..last + 1)
        });
        match detail {
            Detail::Abridged => self.controller.request_bundled(runs, write),
            Detail::Full => runs.for_each(|bursts| self.controller.request(bursts, write)),
        }
        bytes
    }
}
