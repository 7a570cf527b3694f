//! What a transfer costs in DRAM, in closed form.
//!
//! For the ideal device without caches this is the timing model's own formula. For a real one it estimates the
//! fast model: the time is that of the busiest resource, and how many channels, groups and banks
//! share the work follows from the addresses of the requests in flight.

use super::{Cost, Picks, Walk};
use crate::instr::OperandRole;
use crate::machine::{Dram, Part};
use crate::{Descriptor, Machine, Memory, Op};

/// The cycles for which one transfer of `tensor` occupies DRAM, in a stream of such tiles, and the
/// further cycles that a lone one takes. The tiles are taken to be as aligned as this one's
/// address, runs and pitches allow.
pub fn estimate(machine: &Machine, tensor: &Descriptor, write: bool) -> Cost {
    estimate_walk(machine, &Walk::new(tensor), write)
}

/// As [`estimate`], for picked rows too.
pub fn estimate_walk(machine: &Machine, walk: &Walk, write: bool) -> Cost {
    let Cost { busy, latency } = estimate_device(machine, walk, write);
    Cost { busy: busy.max(engine_cycles(&machine.dram, walk)).max(1), latency }
}

/// The part of [`estimate_walk`] that other cores wait for, which leaves out the core's own engine.
pub fn estimate_device(machine: &Machine, walk: &Walk, write: bool) -> Cost {
    let dram = &machine.dram;
    let (busy, latency) = match dram.part() {
        Some(part) if walk.bytes() > 0 => {
            let scale = machine.clock.0 as f64 / part.clock().0 as f64;
            let data = part.burst_cycles + if write { part.cwl } else { part.cl };
            let answer = dram.latency as f64 / scale + if write { 1.0 } else { 1.0 + data as f64 };
            let walk = walk.bridging(part.burst_bytes - 1);
            let busy =
                Stream::new(dram, &part, &walk).cycles(&part, write, dram.outstanding, answer);
            ((busy * scale).ceil() as u64, ((part.trp + part.trcd + data) as f64 * scale) as u64)
        }
        _ => (ideal_cycles(machine, walk).saturating_add(miss_cycles(dram, walk, write)), 0),
    };
    Cost { busy, latency: latency + dram.latency }
}

/// Tiles stream through DRAM's caches, so each line is taken to miss the first, and only that one.
fn miss_cycles(dram: &Dram, walk: &Walk, write: bool) -> u64 {
    let Some(cache) = dram.caches.first().filter(|_| walk.bytes() > 0) else { return 0 };
    let walk = walk.bridging(cache.line.0 - 1);
    let lines = blocks_per_run(&walk, cache.line.0) * walk.runs() as f64;
    (lines * if write { cache.write_miss } else { cache.read_miss } as f64) as u64
}

/// How many aligned blocks of `size` bytes a run touches, in the mean.
fn blocks_per_run(walk: &Walk, size: u64) -> f64 {
    let table = walk.picks.map(|picks| picks.table);
    let starts = walk.loops.iter().chain(&table).fold(walk.address, |all, it| all | it.pitch);
    let alignment = 1 << (starts | walk.run | size).trailing_zeros();
    (walk.run + size - alignment) as f64 / size as f64
}

/// How long a transfer occupies the ideal device.
pub fn ideal_cycles(machine: &Machine, walk: &Walk) -> u64 {
    machine.dram.bandwidth.map_or(0, |bandwidth| bandwidth.cycles_for(walk.bytes(), machine.clock))
}

/// The scratchpad whose own link carries a transfer, if it has one, and for how long.
pub fn link_cycles(machine: &Machine, op: &Op, walk: &Walk) -> Option<(Memory, u64)> {
    let memory = op.find(OperandRole::Lane)?.tensor.memory;
    Some((memory, machine.dram.links.get(&memory)?.cycles_for(walk.bytes(), machine.clock)))
}

/// How long the DMA engine's own width makes it take, whatever the device.
pub fn engine_cycles(dram: &Dram, walk: &Walk) -> u64 {
    dram.width.map_or(0, |width| walk.runs().saturating_mul(walk.run.div_ceil(width.0)))
}

/// The commands of one transfer, and how many of each resource work on them at a time.
struct Stream {
    bursts: f64,
    activations: f64,
    /// The times that a request meets a closed row. Activations of one stripe count as one.
    misses: f64,
    is_one_stripe: bool,
    channels: f64,
    ranks: f64,
    groups: f64,
    banks: f64,
}

impl Stream {
    fn new(dram: &Dram, part: &Part, walk: &Walk) -> Self {
        let table = walk.picks.map(|picks| picks.table);
        let per_run = blocks_per_run(walk, part.burst_bytes);
        let bursts = per_run * walk.runs() as f64;

        let [channel, rank, group, bank, column] = Field::all(dram, part);
        let values = |field: Field, window: f64| {
            let along = (window.min(per_run) - 1.0) * part.burst_bytes as f64;
            field.values(walk, along, window / per_run)
        };
        // The banks that consecutive bursts alternate between hold a stripe in one row each.
        let lane = Field { step: part.burst_bytes, radix: column.step / part.burst_bytes };
        let lanes = values(lane, bursts);
        let stripe = column.step * column.radix;
        let activations = activations(walk, per_run, lanes, stripe as f64);
        let misses = activations / lanes.min(per_run);

        let most = dram.outstanding.map_or(bursts, |most| bursts.min(most as f64));
        let window = |channels: f64| most.min((part.queue + part.bank_queue) as f64 * channels);
        let window = window(values(channel, window(dram.channels as f64)));
        // The fields of a lane move together, so jointly they take fewer values than their product.
        let (mut low, mut high, most_low) = (1.0, 1.0, values(lane, window));
        // With three channels, the fields are no digits of a pitch, and seem to take more values
        // together than there are places for runs to start at.
        let period = part.row_bytes
            * [channel, rank, group, bank].map(|it| it.radix).iter().product::<u64>();
        let starts: f64 =
            walk.loops.iter().chain(&table).map(|each| places(period, each.pitch)).product();
        let most = if dram.channels.is_power_of_two() { most } else { most.min(starts * per_run) };
        let [channels, ranks, groups, banks] = [channel, rank, group, bank].map(|field| {
            *(if field.step < column.step { &mut low } else { &mut high }) *= values(field, window);
            (most_low.min(low) * high).min(most)
        });
        let is_one_stripe = walk.picks.is_none() && walk.reach(walk.loops.len()) <= stripe;
        Self { bursts, activations, misses, is_one_stripe, channels, ranks, groups, banks }
    }

    /// In the device's cycles. A request is outstanding for `answer` cycles after it is issued.
    fn cycles(&self, part: &Part, write: bool, outstanding: Option<u64>, answer: f64) -> f64 {
        let pace = part.burst_cycles.max(part.tccd_s) as f64;
        let group_pace = part.burst_cycles.max(part.tccd_l) as f64;
        let closing = if write { part.cwl + part.burst_cycles + part.twr } else { part.trtp };
        let columns = (self.bursts / self.activations - 1.0).max(0.0) * group_pace;
        let open = ((part.trcd + closing) as f64 + columns).max(part.tras as f64);
        // A transfer within one stripe leaves its banks to recover while the next is served.
        let reopenings = if self.is_one_stripe { 0.0 } else { self.activations / self.banks };
        let bounds = [
            self.bursts * pace / self.channels,
            self.bursts * group_pace / self.groups,
            self.activations * part.tfaw.max(4 * part.trrd_s) as f64 / 4.0 / self.ranks,
            reopenings * (open + part.trp as f64),
            outstanding.map_or(0.0, |most| {
                let rounds = self.bursts / most as f64;
                rounds * (answer + 1.0) + rounds.min(self.misses) * (part.trp + part.trcd) as f64
            }),
        ];
        // While one rank refreshes, the others go on with the requests that they have.
        let refresh = if part.trfc > 0 { part.trp + part.trfc + part.trcd } else { 0 };
        let lost = refresh as f64 / part.trefi as f64 * self.channels / self.ranks;
        bounds.into_iter().fold(0.0, f64::max) / (1.0 - lost)
    }
}

/// A digit of the address, which goes up by one every `step` bytes.
#[derive(Clone, Copy, Default)]
struct Field {
    step: u64,
    radix: u64,
}

impl Field {
    /// The channel, rank, group, bank and column.
    fn all(dram: &Dram, part: &Part) -> [Self; 5] {
        let (mut fields, mut step) = ([Self::default(); 5], part.burst_bytes);
        for name in dram.mapping.ascending() {
            let radix = name.radix(part, dram.channels);
            fields[name as usize] = Self { step, radix };
            step *= radix;
        }
        fields
    }

    /// How many of its values occur, on average, among `runs` consecutive runs whose bursts start
    /// over `along` bytes.
    fn values(self, walk: &Walk, along: f64, mut runs: f64) -> f64 {
        let (period, step) = (self.step * self.radix, self.step as f64);
        // A pitch moves between so many places in the period, each time by so many values.
        let moves = |pitch: u64| {
            let offset =
                if period.is_power_of_two() { pitch & (period - 1) } else { pitch % period };
            (places(period, offset), offset.min(period - offset) as f64 / step)
        };
        let mut values = 1.0 + along.max(0.0) / step;
        let mut repeat = |count: u64, (places, stride): (f64, f64)| {
            let count = runs.clamp(1.0, count.max(1) as f64);
            values = (values + (count - 1.0) * stride.min(values)).min(values * places);
            runs /= count;
        };
        walk.loops.iter().for_each(|each| repeat(each.count, moves(each.pitch)));
        if let Some(Picks { count, table }) = walk.picks {
            let spanned = table.pitch as f64 * table.count as f64 / step;
            repeat(count, (moves(table.pitch).0.min(1.0 + spanned), spanned));
        }
        values.min(self.radix as f64)
    }
}

/// How many places within a period the multiples of a pitch reach.
fn places(period: u64, pitch: u64) -> f64 {
    let odd = period >> period.trailing_zeros();
    let places = period >> pitch.trailing_zeros().min(period.trailing_zeros());
    (if odd > 1 && pitch.is_multiple_of(odd) { places / odd } else { places }) as f64
}

/// The rows opened: no more than the runs open one by one, nor than the stripes in reach hold.
fn activations(walk: &Walk, per_run: f64, lanes: f64, stripe: f64) -> f64 {
    let in_reach = |loops| lanes * (walk.reach(loops) as f64 / stripe).max(1.0);
    let mut rows = per_run.min(in_reach(0));
    for (index, each) in walk.loops.iter().enumerate() {
        rows = (rows * each.count as f64).min(in_reach(index + 1));
    }
    rows * walk.picks.map_or(1.0, |picks| picks.count as f64)
}
