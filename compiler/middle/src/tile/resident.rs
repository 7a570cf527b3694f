//! Keeps whole arrays in a scratchpad from the first layer that uses them to the last, where the
//! traffic saved outweighs the room lost.
//!
//! A temporary then never lies in DRAM. An input or a result that a loop comes back to is copied in
//! before the loop, and out after it. A scratchpad is one core's own, so every layer that uses such
//! an array runs on the first core alone.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use tensim_isa::instr::OperandRole;
use tensim_isa::{Machine, Memory, Unit};

use super::schedule::Pins;
use super::search::Estimate;
use super::{Effort, Kernel, Layer, Tiled, Tiler, life, users};
use crate::array::{ArrayId, Program, Role};
use crate::fusion::Fused;

/// Each layer that an array outlives must be searched again, so only short lives are tried. A
/// loop's trips repay longer ones.
const LONGEST_LIFE: usize = 12;
const LONGEST_LIFE_IN_LOOPS: usize = 48;
/// About what a real device adds to a transfer, in cycles: enough to tell whether to try.
const ROUND_TRIP: f64 = 50.0;
/// The least share of their layers' time that an array's transfers must take to be worth a search.
const WORTHWHILE: f64 = 0.01;

/// An array that takes no more than this part of NBin nearly always stays there.
const LIKELY_SHARE: u64 = 4;

/// Where each array lies that stays on chip.
pub type Residents = SecondaryMap<ArrayId, Option<Home>>;

#[derive(Clone, Copy, Debug)]
pub struct Home {
    pub memory: Memory,
    pub address: u64,
}

/// What an array must do to live on chip.
pub struct Moves {
    pub is_loaded: bool,
    pub is_stored: bool,
}

impl Moves {
    pub fn of(id: ArrayId, Fused { program, .. }: &Fused) -> Self {
        let role = &program.arrays[id].role;
        let is_given =
            !matches!(role, Role::Temporary | Role::Output) || program.overlaid(id).is_some();
        Self { is_loaded: is_given, is_stored: role.is_result() }
    }
}

/// An array that may be worth keeping.
struct Candidate {
    id: ArrayId,
    bytes: u64,
    life: Range<usize>,
    /// About the cycles that its transfers take now, and those that copying it in and out would take.
    at_stake: f64,
    copying: f64,
    /// To be tried in turn.
    memories: Vec<Memory>,
}

pub fn keep_on_chip(tiled: Tiled, tiler: &mut Tiler) -> Tiled {
    let Tiled { fused, mut layers, mut residents, cores, warnings } = tiled;
    let machine = tiler.setting.machine;
    let users = users(&layers);
    let found =
        users.iter().filter_map(|(id, users)| candidate(id, users, &layers, &fused, machine));
    let mut candidates: Vec<_> = found.collect();
    // The first to choose are those that save most for the room and the time that they take.
    let density = |it: &Candidate| it.at_stake / it.bytes as f64 / it.life.len() as f64;
    candidates.sort_by(|a, b| density(b).total_cmp(&density(a)));

    let mut taken: Vec<Vec<(Memory, Range<u64>)>> = vec![vec![]; layers.len()];
    for Candidate { id, bytes, life, copying, memories, .. } in candidates {
        let before: f64 = layers[life.clone()].iter().map(Layer::score).sum();
        let found = memories.into_iter().find_map(|memory| {
            let others = taken[life.clone()].iter().flatten().filter(|it| it.0 == memory);
            let top = machine.size(memory) / memory.alignment() * memory.alignment();
            let bytes = bytes.next_multiple_of(memory.alignment());
            let address = highest_gap(others.map(|it| it.1.clone()).collect(), top, bytes)?;
            residents[id] = Some(Home { memory, address });
            let (mut after, mut retiled) = (copying, vec![]);
            for mut layer in layers[life.clone()].iter().cloned() {
                layer.room[memory as usize] = layer.room[memory as usize].min(address);
                let (program, pins) = (&fused.program, &Pins::default());
                retiled.push(tiler.retile(&layer, program, &residents, pins, Effort::Quick).ok()?);
                after += retiled[retiled.len() - 1].score();
                (after < before).then_some(())?;
            }
            Some((retiled, (memory, address..address + bytes)))
        });
        match found {
            Some((retiled, place)) => {
                layers[life.clone()].clone_from_slice(&retiled);
                taken[life].iter_mut().for_each(|taken| taken.push(place.clone()));
            }
            None => residents[id] = None,
        }
    }
    Tiled { fused, layers, residents, cores, warnings }
}

fn candidate(
    id: ArrayId,
    users: &[usize],
    layers: &[Layer],
    fused: &Fused,
    machine: &Machine,
) -> Option<Candidate> {
    let (array, life) = (&fused.program.arrays[id], life(layers, *users.first()?, *users.last()?));
    let (bytes, users) = (array.bytes(), || users.iter().map(|&at| &layers[at]));
    let is_in_loop = users().any(|layer| layer.cluster.trips() > 1.0);
    // How much of its inputs and results a run with arguments touches is not known now.
    let is_movable =
        array.role == Role::Temporary || (is_in_loop && fused.program.arguments.is_empty());
    (is_movable && life.len() <= if is_in_loop { LONGEST_LIFE_IN_LOOPS } else { LONGEST_LIFE })
        .then_some(())?;

    let bandwidth = machine.dram.peak_bytes_per_cycle(machine.clock).unwrap_or(f64::INFINITY);
    let transfer = |bytes: u64| bytes as f64 / bandwidth + ROUND_TRIP + machine.dram.latency as f64;
    let moved = |layer: &Layer| {
        let views =
            layer.sites.values().filter_map(|site| site.view.as_ref()).filter(|it| it.array == id);
        views.map(|view| transfer(array.dtype.bytes_for(view.distinct_elements()))).sum::<f64>()
    };
    let at_stake: f64 = users().map(|layer| moved(layer) * layer.cluster.trips()).sum();
    let Moves { is_loaded, is_stored } = Moves::of(id, fused);
    let copying = transfer(bytes) * f64::from(u8::from(is_loaded) + u8::from(is_stored));
    let slowdown: f64 = users().map(slowdown_on_one_core).sum();
    let now: f64 = layers[life.clone()].iter().map(Layer::score).sum();
    (at_stake - copying - slowdown >= now * WORTHWHILE).then_some(())?;

    // Attention's kernel knows only NBin. Zeros are filled in by the vector unit.
    let is_filled = !is_loaded && fused.exposure.zeroed.contains(id);
    let suits = |&memory: &Memory| {
        machine.has(memory)
            && (memory == Memory::NBin || users().all(|it| matches!(it.kernel, Kernel::Nest(_))))
            && (!is_filled || machine.reach(Unit::Vector, OperandRole::Lane).contains(memory))
    };
    let is_weights = |layer: &Layer| {
        layer.cluster.statements.iter().filter_map(|it| it.op.product()).any(|it| it.b.array == id)
    };
    let memories = match is_in_loop && users().all(is_weights) {
        true => [Memory::Sb, Memory::NBin, Memory::NBout],
        false => [Memory::NBin, Memory::NBout, Memory::Sb],
    };
    let memories = memories.into_iter().filter(suits).collect();
    Some(Candidate { id, bytes, life, at_stake, copying, memories })
}

/// The arrays that are small enough to count on, each at an address that means nothing.
pub fn likely_residents(program: &Program, machine: &Machine) -> Residents {
    let mut likely = Residents::new();
    for (id, array) in program.arrays.iter().filter(|_| machine.cores == 1) {
        let is_small = array.bytes() <= machine.size(Memory::NBin) / LIKELY_SHARE;
        if array.role == Role::Temporary && is_small {
            likely[id] = Some(Home { memory: Memory::NBin, address: 0 });
        }
    }
    likely
}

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
