//! Fits a plan's buffers into the scratchpads. This is the `pipeline` pass too: a buffer that two
//! units share gets a second copy wherever there is room for one.

use std::cmp::Reverse;

use tensim_isa::Memory;

use crate::tile::Room;
use crate::tile::plan::{Buffer, Buffers, KernelPlan, Lens, Slot};

/// The memory that is too small, and what the buffers would take of it.
#[derive(Clone, Copy, Debug)]
pub struct Overflow {
    pub memory: Memory,
    pub bytes: u64,
    pub room: u64,
}

/// Fills `buffers` with one entry for each slot, given the length of each span.
pub fn fit(
    plan: &KernelPlan,
    lens: &Lens,
    room: &Room,
    pipeline: bool,
    buffers: &mut Buffers,
) -> Result<(), Overflow> {
    let sized = |slot: &Slot| Buffer {
        memory: Memory::NBin,
        copies: if pipeline && slot.can_overlap() { 2 } else { 1 },
        bytes: slot
            .dtype
            .bytes_for(slot.shape.iter().map(|&len| lens[len]).fold(1, u64::saturating_mul)),
    };
    buffers.clear();
    plan.slots.values().for_each(|slot| _ = buffers.push(sized(slot)));
    loop {
        let Err(overflow) = assign(plan, room, buffers) else { return Ok(()) };
        // The buffer that is refilled least often loses least by waiting for it.
        let doubled = buffers
            .values_mut()
            .zip(plan.slots.values())
            .filter(|(buffer, slot)| buffer.copies > 1 && slot.places.contains(overflow.memory));
        let cheapest = doubled.min_by_key(|(buffer, slot)| (slot.scope, Reverse(buffer.bytes)));
        cheapest.ok_or(overflow)?.0.copies = 1;
    }
}

/// MemorySet the buffers with the fewest choices first, each where most room is left.
fn assign(plan: &KernelPlan, room: &Room, buffers: &mut Buffers) -> Result<(), Overflow> {
    let mut used = Room::default();
    for choices in 1..=Memory::SCRATCHPADS.len() as u32 {
        for (buffer, slot) in buffers.values_mut().zip(plan.slots.values()) {
            if slot.places.count() == choices {
                let left = |&at: &Memory| room[at as usize].saturating_sub(used[at as usize]);
                buffer.memory = slot.places.iter().max_by_key(left).unwrap_or(buffer.memory);
                let bytes = buffer.bytes.saturating_mul(buffer.copies).min(1 << 62);
                let used = &mut used[buffer.memory as usize];
                *used = used.saturating_add(bytes.next_multiple_of(buffer.memory.alignment()));
            }
        }
    }
    match Memory::SCRATCHPADS.into_iter().find(|&at| used[at as usize] > room[at as usize]) {
        Some(memory) => {
            Err(Overflow { memory, bytes: used[memory as usize], room: room[memory as usize] })
        }
        None => Ok(()),
    }
}
