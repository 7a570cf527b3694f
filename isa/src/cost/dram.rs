//! What a transfer costs in DRAM, in closed form.
//!
//! For the ideal device this is the timing model's own formula. For a real one it estimates the
//! fast model: the time is that of the busiest resource, and how many channels, groups and banks
//! share the work follows from the address bits that change among the requests in flight.

use super::{Cost, Walk};
use crate::machine::{AddressField, Dram, Part};
use crate::{Descriptor, Machine};

/// The cycles for which one transfer of `tensor` occupies DRAM, in a stream of such tiles, and the
/// further cycles that a lone one takes. The address is ignored: tiles are taken to be as aligned
/// as their runs and pitches allow.
pub fn estimate(machine: &Machine, tensor: &Descriptor, write: bool) -> Cost {
    estimate_walk(machine, &Walk::new(tensor), write)
}

/// As [`estimate`], for a gather too.
pub fn estimate_walk(machine: &Machine, walk: &Walk, write: bool) -> Cost {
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
        _ => (ideal_cycles(machine, walk), 0),
    };
    Cost { busy: busy.max(engine_cycles(dram, walk)).max(1), latency: latency + dram.latency }
}

/// How long a transfer occupies the ideal device.
pub fn ideal_cycles(machine: &Machine, walk: &Walk) -> u64 {
    machine.dram.bandwidth.map_or(0, |bandwidth| {
        let (bytes, cycles) = bandwidth.ratio(machine.clock);
        let scaled = u128::from(walk.bytes()) * u128::from(cycles);
        scaled.div_ceil(bytes.into()).try_into().unwrap_or(u64::MAX)
    })
}

/// How long the DMA engine's own width makes it take, whatever the device.
pub fn engine_cycles(dram: &Dram, walk: &Walk) -> u64 {
    dram.width.map_or(0, |width| walk.runs().saturating_mul(walk.run.div_ceil(width.0)))
}

/// The commands of one transfer, and how many of each resource work on them at a time.
struct Stream {
    bursts: f64,
    activations: f64,
    channels: f64,
    ranks: f64,
    groups: f64,
    banks: f64,
}

impl Stream {
    fn new(dram: &Dram, part: &Part, walk: &Walk) -> Self {
        let table = walk.picks.map(|picks| picks.table);
        let pitches = walk.loops.iter().chain(&table).fold(0, |all, each| all | each.pitch);
        let alignment = 1 << (pitches | walk.run | part.burst_bytes).trailing_zeros();
        let per_run = (walk.run + part.burst_bytes - alignment) as f64 / part.burst_bytes as f64;
        let bursts = per_run * walk.runs() as f64;

        let in_flight = (part.queue + part.bank_queue) * dram.channels;
        let near = changing_bits(walk, part, per_run, 2 * in_flight);
        let all = changing_bits(walk, part, per_run, u64::MAX);
        let mut spread = [1.0; AddressField::ALL.len()];
        // The banks that consecutive bursts alternate between hold a stripe in one row each.
        let (mut shift, mut lanes, mut stripe) = (part.burst_bytes.ilog2(), 1.0, 0.0);
        let mut lanes_so_far = 1.0;
        for field in dram.mapping.ascending() {
            let radix = field.radix(part, dram.channels);
            let width = radix.trailing_zeros();
            // No power-of-two pitch can avoid the odd factor in a number of channels.
            let values = |bits: u64| {
                ((radix >> width) << ((bits >> shift) & ((1 << width) - 1)).count_ones()) as f64
            };
            spread[field as usize] = values(near);
            if field == AddressField::Column {
                lanes = lanes_so_far;
                stripe = ((1 << shift) * radix) as f64;
            }
            lanes_so_far *= values(all);
            shift += width;
        }
        let share = |field: AddressField, outer: f64| (outer * spread[field as usize]).min(bursts);
        let channels = share(AddressField::Channel, 1.0);
        let ranks = share(AddressField::Rank, channels);
        let groups = share(AddressField::Group, ranks);
        let banks = share(AddressField::Bank, groups);
        let activations = activations(walk, per_run, lanes, stripe);
        Self { bursts, activations, channels, ranks, groups, banks }
    }

    /// In the device's cycles. A request is outstanding for `answer` cycles after it is issued.
    fn cycles(&self, part: &Part, write: bool, outstanding: Option<u64>, answer: f64) -> f64 {
        let pace = part.burst_cycles.max(part.tccd_s) as f64;
        let group_pace = part.burst_cycles.max(part.tccd_l) as f64;
        let closing = if write { part.cwl + part.burst_cycles + part.twr } else { part.trtp };
        let columns = (self.bursts / self.activations - 1.0).max(0.0) * group_pace;
        let open = ((part.trcd + closing) as f64 + columns).max(part.tras as f64);
        let bounds = [
            self.bursts * pace / self.channels,
            self.bursts * group_pace / self.groups,
            self.activations * part.tfaw.max(4 * part.trrd_s) as f64 / 4.0 / self.ranks,
            self.activations * (open + part.trp as f64) / self.banks,
            outstanding.map_or(0.0, |most| {
                let opening = self.activations * (part.trp + part.trcd) as f64;
                (self.bursts * (answer + 1.0) + opening) / most as f64
            }),
        ];
        // While one rank refreshes, the others go on with the requests that they have.
        let refresh = if part.trfc > 0 { part.trp + part.trfc + part.trcd } else { 0 };
        let lost = refresh as f64 / part.trefi as f64 * self.channels / self.ranks;
        bounds.into_iter().fold(0.0, f64::max) / (1.0 - lost)
    }
}

/// The address bits that change within `window` consecutive bursts.
fn changing_bits(walk: &Walk, part: &Part, per_run: f64, window: u64) -> u64 {
    let below = |bytes: u64| bytes.checked_next_power_of_two().map_or(u64::MAX, |bit| bit - 1);
    let run = (per_run * part.burst_bytes as f64) as u64;
    let mut bits = below(run.min(window.saturating_mul(part.burst_bytes)));
    let mut runs = (window as f64 / per_run) as u64;
    for each in &walk.loops {
        if runs > 1 {
            let lowest = (1 << each.pitch.trailing_zeros()) - 1;
            bits |= below(each.pitch.saturating_mul(each.count.min(runs))) & !lowest;
        }
        runs /= each.count;
    }
    if let Some(picks) = walk.picks.filter(|picks| runs > 1 && picks.table.pitch > 0) {
        let lowest = (1 << picks.table.pitch.trailing_zeros()) - 1;
        bits |= below(picks.table.pitch.saturating_mul(picks.table.count)) & !lowest;
    }
    bits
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
