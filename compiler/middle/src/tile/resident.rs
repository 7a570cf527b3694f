//! Keeps whole arrays in NBin from the layer that writes them to the last that reads them, where
//! the traffic saved outweighs the room lost.
//!
//! NBin is one core's own, so every layer that uses such an array runs on the first core alone.

use std::ops::Range;

use tensim_isa::Memory;

use super::schedule::Pins;
use super::search::Estimate;
use super::{Layer, Tiled, Tiler, life, users};
use crate::array::Role;
use crate::fusion::Fused;

/// Each layer that an array outlives must be searched again, so only short lives are tried.
const LONGEST_LIFE: usize = 12;

pub fn keep_on_chip(tiled: Tiled, tiler: &mut Tiler) -> Tiled {
    let Tiled { fused, mut layers, mut residents, cores, warnings } = tiled;
    let Fused { program, exposure, .. } = &fused;
    let machine = tiler.setting.machine;
    let alignment = Memory::NBin.alignment();
    let top = machine.size(Memory::NBin) / alignment * alignment;
    let bandwidth = machine.dram.peak_bytes_per_cycle(machine.clock).unwrap_or(f64::INFINITY);
    let mut taken: Vec<Vec<Range<u64>>> = vec![vec![]; layers.len()];
    for (id, users) in users(&layers).iter() {
        let array = &program.arrays[id];
        let bytes = array.dtype.bytes_of(&array.shape).next_multiple_of(alignment);
        let (Some(&first), Some(&last)) = (users.first(), users.last()) else { continue };
        if array.role != Role::Temporary || exposure.zeroed.contains(id) || bytes > top / 8 * 7 {
            continue;
        }
        let life = life(&layers, first, last);
        let before: f64 = layers[life.clone()].iter().map(Layer::score).sum();
        let transfer = bytes as f64 / bandwidth + ROUND_TRIP + machine.dram.latency as f64;
        let at_stake: f64 = users.iter().map(|&at| transfer * layers[at].cluster.trips()).sum();
        let slowdown: f64 = users.iter().map(|&at| slowdown_on_one_core(&layers[at])).sum();
        if life.len() > LONGEST_LIFE || at_stake - slowdown < before * WORTHWHILE {
            continue;
        }
        let Some(address) = highest_gap(taken[life.clone()].concat(), top, bytes) else { continue };

        residents[id] = Some(address);
        let retiled = layers[life.clone()].iter().map(|layer| {
            let mut layer = layer.clone();
            layer.room[Memory::NBin as usize] = layer.room[Memory::NBin as usize].min(address);
            tiler.retile(&layer, program, &residents, &Pins::default()).ok()
        });
        match retiled.collect::<Option<Vec<_>>>() {
            Some(new) if new.iter().map(Layer::score).sum::<f64>() < before => {
                layers[life.clone()].clone_from_slice(&new);
                taken[life].iter_mut().for_each(|taken| taken.push(address..address + bytes));
            }
            _ => residents[id] = None,
        }
    }
    Tiled { fused, layers, residents, cores, warnings }
}

/// About what a real device adds to a transfer, in cycles: enough to tell whether to try.
const ROUND_TRIP: f64 = 50.0;
/// The least share of their layers' time that an array's transfers must take to be worth a search.
const WORTHWHILE: f64 = 0.01;

/// At least how many cycles a layer would lose by leaving its other cores.
fn slowdown_on_one_core(layer: &Layer) -> f64 {
    let Estimate { cycles, busy, cores, .. } = layer.kernel.estimate();
    (busy.compute() * cores as f64 - cycles).max(0.0) * layer.cluster.trips()
}

fn highest_gap(mut taken: Vec<Range<u64>>, mut top: u64, bytes: u64) -> Option<u64> {
    taken.sort_by_key(|range| std::cmp::Reverse(range.end));
    for range in taken {
        if range.end + bytes > top {
            top = top.min(range.start);
        }
    }
    top.checked_sub(bytes)
}
