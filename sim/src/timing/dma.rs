//! DRAM as the load unit, the store unit and the core see it: one transfer at a time.
//!
//! A transfer gives DRAM up one access latency before its last data moves, so the next one's
//! latency hides behind it. This is also where machine cycles become the device's, and back.

use tensim_isa::Machine;
use tensim_isa::cost::{Cost, Walk, dram::ideal_cycles};
use tensim_isa::instr::Access;
use tensim_isa::machine::{DramModel, Part};

use super::cache::Caches;
use super::dram::{Controller, Stripes};
use super::shortcut::{Shortcut, Transfer};

/// A transfer of more bursts than this is timed from its first ones.
pub(super) const LONGEST: u64 = 1 << 20;
/// Device time stops here, far beyond any real run, so that the models need not fear overflow.
const END_OF_TIME: u64 = 1 << 62;

pub(super) struct Dma {
    machine: Machine,
    /// `None` for the ideal device.
    device: Option<Device>,
    shortcut: Option<Shortcut>,
    caches: Caches,
    /// How many transfers have been simulated, which makes each pick other rows.
    simulated: u64,
}

struct Device {
    controller: Controller,
    part: Part,
    machine_hertz: u64,
}

/// ⌈`value` × `times` / `over`⌉, saturating.
pub(super) fn scale(value: u64, times: u64, over: u64) -> u64 {
    let product = u128::from(value) * u128::from(times);
    product.div_ceil(over.into()).try_into().unwrap_or(u64::MAX)
}

impl Dma {
    pub fn new(machine: &Machine, takes_shortcut: bool) -> Self {
        let (dram, machine_hertz) = (&machine.dram, machine.clock.0);
        let device = dram.part().and_then(|part| {
            let latency = scale(dram.latency, part.clock().0, machine_hertz).min(u32::MAX.into());
            let controller = Controller::new(dram, latency)?;
            Some(Device { controller, part, machine_hertz })
        });
        let abridged = device.as_ref().filter(|_| takes_shortcut && dram.model == DramModel::Fast);
        let shortcut = abridged.map(|device @ Device { part, .. }| {
            let refresh = device.machine_cycles(part.trefi);
            Shortcut::new(Stripes::new(part, dram), part.burst_bytes, refresh)
        });
        let caches = Caches::new(&dram.caches);
        Self { machine: machine.clone(), device, shortcut, caches, simulated: 0 }
    }

    /// How long a transfer keeps DRAM, and how much later it is complete.
    pub fn transfer(&mut self, pc: usize, walk: &Walk, access: Access, start: u64) -> Cost {
        let number = self.simulated + 1;
        access.passes().iter().fold(Cost::default(), |before, &write| {
            let start = start.saturating_add(before.busy).saturating_add(before.latency);
            before.then(self.pass(Transfer { pc, walk, write, start }, number))
        })
    }

    fn pass(&mut self, transfer: Transfer, number: u64) -> Cost {
        let Transfer { walk, write, start, .. } = transfer;
        let mut seed = || {
            self.simulated = number;
            number.wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        let cost = match (&mut self.device, &mut self.shortcut) {
            (None, _) => {
                let misses = self.caches.transfer(walk, write, seed());
                Cost { busy: ideal_cycles(&self.machine, walk).saturating_add(misses), latency: 0 }
            }
            (Some(device), None) => device.simulate(walk, write, start, seed()),
            (Some(device), Some(shortcut)) => {
                shortcut.time(transfer, || device.simulate(walk, write, start, seed()))
            }
        };
        Cost { latency: cost.latency.saturating_add(self.machine.dram.latency), ..cost }
    }
}

impl Device {
    fn machine_cycles(&self, device_cycles: u64) -> u64 {
        scale(device_cycles, self.machine_hertz, self.part.clock().0)
    }

    fn simulate(&mut self, walk: &Walk, write: bool, start: u64, seed: u64) -> Cost {
        let begin = scale(start, self.part.clock().0, self.machine_hertz).min(END_OF_TIME);
        let walk = walk.bridging(self.part.burst_bytes - 1);
        self.controller.begin(begin);
        let bytes = self.request(&walk, write, seed);
        let served = self.controller.finish();
        let Part { trp, trcd, cl, cwl, burst_cycles, .. } = self.part;
        let access = 1 + trp + trcd + if write { cwl } else { cl } + burst_cycles;
        let free = served.done.saturating_sub(access).max(served.accepted);
        let [free, done] = [free, served.done].map(|time| self.machine_cycles(time));
        // Rounding up to the device's clock is no reason to keep DRAM.
        let began = self.machine_cycles(begin);
        let busy = if free == began { 0 } else { free - start.min(began) };
        let latency = done - start.min(began) - busy;
        Cost { busy: scale(busy, walk.bytes(), bytes.max(1)), latency }
    }

    /// Offers the bursts of a walk, each once, and returns the bytes covered.
    fn request(&mut self, walk: &Walk, write: bool, seed: u64) -> u64 {
        let shift = self.part.burst_bytes.ilog2();
        let run = walk.run.min(LONGEST << shift);
        let (mut bursts, mut bytes, mut previous) = (0, 0, None);
        for start in walk.starts(seed) {
            let (first, last) = (start >> shift, (start + run - 1) >> shift);
            let shared = u64::from(previous.replace(last) == Some(first));
            self.controller.request(first + shared..last + 1, write);
            (bursts, bytes) = (bursts + last + 1 - first, bytes + run);
            if bursts >= LONGEST {
                break;
            }
        }
        bytes
    }
}
