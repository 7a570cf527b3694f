//! Fits a plan's buffers into the scratchpads. This is the `pipeline` pass too: a buffer that two
//! units share gets a second copy wherever there is room for one.

use std::cmp::Reverse;

use tensim_isa::Memory;

use super::plan::{Plan, Slot};

/// Bytes of each memory, in the order of [`Memory::ALL`].
pub type Room = [u64; Memory::ALL.len()];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    pub memory: Memory,
    pub copies: u64,
    /// Of one copy.
    pub bytes: u64,
}

/// The memory that is too small, and what the buffers would take of it.
#[derive(Clone, Copy, Debug)]
pub struct Overflow {
    pub memory: Memory,
    pub bytes: u64,
    pub room: u64,
}

/// Fills `buffers` with one entry for each slot, given the length of each span.
pub fn fit(
    plan: &Plan,
    lens: &[u64],
    room: &Room,
    pipeline: bool,
    buffers: &mut Vec<Buffer>,
) -> Result<(), Overflow> {
    let sized = |slot: &Slot| Buffer {
        memory: Memory::NBin,
        copies: if pipeline && slot.can_overlap() { 2 } else { 1 },
        bytes: slot
            .shape
            .iter()
            .fold(slot.dtype.size(), |bytes, &len| bytes.saturating_mul(lens[len])),
    };
    buffers.clear();
    buffers.extend(plan.slots.iter().map(sized));
    loop {
        let Err(overflow) = assign(plan, room, buffers) else { return Ok(()) };
        // The buffer that is refilled least often loses least by waiting for it.
        let doubled = buffers.iter_mut().zip(&plan.slots).filter(|(buffer, slot)| {
            buffer.copies > 1 && slot.places.iter().any(|memory| memory == overflow.memory)
        });
        let cheapest = doubled.min_by_key(|(buffer, slot)| (slot.scope, Reverse(buffer.bytes)));
        cheapest.ok_or(overflow)?.0.copies = 1;
    }
}

/// Places the buffers with the fewest choices first, each where most room is left.
fn assign(plan: &Plan, room: &Room, buffers: &mut [Buffer]) -> Result<(), Overflow> {
    let mut used = Room::default();
    for choices in 1..=Memory::SCRATCHPADS.len() as u32 {
        for (buffer, slot) in buffers.iter_mut().zip(&plan.slots) {
            if slot.places.count() == choices {
                let left = |&at: &Memory| room[at as usize].saturating_sub(used[at as usize]);
                buffer.memory = slot.places.iter().max_by_key(left).unwrap_or(buffer.memory);
                // `place` aligns each buffer to the widest element.
                let bytes = buffer.bytes.saturating_mul(buffer.copies).min(1 << 62);
                let used = &mut used[buffer.memory as usize];
                *used = used.saturating_add(bytes.next_multiple_of(8));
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
