//! Fits a plan's buffers into the scratchpads. This is the `pipeline` pass too: a buffer that units
//! or stages share gets further copies wherever there is room for them.

use std::cmp::Reverse;

use tensim_isa::{Memory, MemorySet};

use crate::tile::plan::{Buffer, Buffers, KernelPlan, Lens, Slot};
use crate::tile::{Effort, Room, Setting};

/// The memory that is too small, and what the buffers would take of it.
#[derive(Clone, Copy, Debug)]
pub struct Overflow {
    pub memory: Memory,
    pub bytes: u64,
    pub room: u64,
}

/// Where a buffer goes that has a choice.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Placement {
    /// Apart from its [partner](Slot::partner).
    #[default]
    Apart,
    /// In this memory, which is wider than another. The largest buffer that may lie there must, and
    /// the others do if they still fit.
    Within(Memory),
    /// Where most room is left, which is also what the others fall back on.
    Roomiest,
}

impl Placement {
    /// Those that a search tries.
    pub fn all(&Setting { machine, effort, .. }: &Setting) -> impl Iterator<Item = Self> {
        let width = |memory| machine.scratchpad(memory).map(|it| it.width.0);
        let narrowest = Memory::SCRATCHPADS.into_iter().filter_map(width).min();
        let is_tried = move |&it: &Memory| effort > Effort::Quick && width(it) > narrowest;
        let wider = Memory::SCRATCHPADS.into_iter().filter(is_tried);
        [Self::Apart].into_iter().chain(wider.map(Self::Within))
    }
}

/// Fills `buffers` with one entry for each slot, given the length of each span.
pub fn fit(
    plan: &KernelPlan,
    lens: &Lens,
    room: &Room,
    (pipeline, placement): (bool, Placement),
    buffers: &mut Buffers,
) -> Result<(), Overflow> {
    let sized = |slot: &Slot| Buffer {
        memory: Memory::NBin,
        copies: if pipeline { slot.useful_copies() } else { 1 },
        bytes: slot
            .dtype
            .bytes_for(slot.shape.iter().map(|&len| lens[len]).fold(1, u64::saturating_mul)),
    };
    buffers.clear();
    plan.slots.values().for_each(|slot| _ = buffers.push(sized(slot)));
    let is_choosy =
        placement != Placement::Apart || plan.slots.values().any(|it| it.partner.is_some());
    // Most tiles that do not fit are far too large, so that is found out before copies are given up.
    for memory in Memory::SCRATCHPADS {
        let bound = buffers
            .values()
            .zip(plan.slots.values())
            .filter(|it| it.1.places == MemorySet::of(&[memory]));
        let (bytes, room) =
            (bound.fold(0, |sum, it| it.0.bytes.saturating_add(sum)), room[memory as usize]);
        if bytes > room {
            buffers.values_mut().for_each(|buffer| buffer.copies = 1);
            break;
        }
    }
    loop {
        let Err(overflow) = assign(plan, room, buffers, Placement::Roomiest) else {
            if is_choosy && assign(plan, room, buffers, placement).is_err() {
                assign(plan, room, buffers, Placement::Roomiest)?;
            }
            return keeps_to(placement, plan, room, buffers);
        };
        // A third copy gains least. Then the buffer that is refilled least often loses least by
        // waiting for it.
        let copied = buffers
            .values_mut()
            .zip(plan.slots.values())
            .filter(|(buffer, slot)| buffer.copies > 1 && slot.places.contains(overflow.memory));
        let cheapest = copied.min_by_key(|(buffer, slot)| {
            (buffer.copies <= slot.stages.max(2), slot.scope, Reverse(buffer.bytes))
        });
        cheapest.ok_or(overflow)?.0.copies -= 1;
    }
}

/// Otherwise a climb would settle on large tiles in a narrow memory, and never see the wide one.
fn keeps_to(
    placement: Placement,
    plan: &KernelPlan,
    room: &Room,
    buffers: &Buffers,
) -> Result<(), Overflow> {
    let Placement::Within(memory) = placement else { return Ok(()) };
    let may_move = |slot: &Slot| slot.places.contains(memory) && slot.places.count() > 1;
    let movable = buffers.values().zip(plan.slots.values()).filter(|it| may_move(it.1));
    match movable.map(|it| it.0).max_by_key(|it| (it.bytes, it.memory == memory)) {
        Some(largest) if largest.memory != memory => {
            let bytes = largest.bytes.saturating_mul(largest.copies);
            Err(Overflow { memory, bytes, room: room[memory as usize] })
        }
        _ => Ok(()),
    }
}

/// Places the buffers with the fewest choices first.
fn assign(
    plan: &KernelPlan,
    room: &Room,
    buffers: &mut Buffers,
    placement: Placement,
) -> Result<(), Overflow> {
    let mut used = Room::default();
    for choices in 1..=Memory::SCRATCHPADS.len() as u32 {
        for (id, slot) in plan.slots.iter().filter(|it| it.1.places.count() == choices) {
            let is_placed =
                |partner: &_| (plan.slots[*partner].places.count(), *partner) < (choices, id);
            let taken = slot.partner.filter(is_placed).map(|partner| buffers[partner].memory);
            let buffer = &mut buffers[id];
            let bytes = buffer.bytes.saturating_mul(buffer.copies).min(1 << 62);
            let merit = |&at: &Memory| {
                let left = room[at as usize].saturating_sub(used[at as usize]);
                let is_wanted = match placement {
                    Placement::Apart => Some(at) != taken,
                    Placement::Within(memory) => at == memory && bytes <= left,
                    Placement::Roomiest => true,
                };
                (is_wanted, left)
            };
            buffer.memory = slot.places.iter().max_by_key(merit).unwrap_or(buffer.memory);
            let used = &mut used[buffer.memory as usize];
            *used = used.saturating_add(bytes.next_multiple_of(buffer.memory.alignment()));
        }
    }
    match Memory::SCRATCHPADS.into_iter().find(|&at| used[at as usize] > room[at as usize]) {
        Some(memory) => {
            Err(Overflow { memory, bytes: used[memory as usize], room: room[memory as usize] })
        }
        None => Ok(()),
    }
}
