//! Fits a plan's buffers into the scratchpads. This is the `pipeline` pass too: a buffer that units
//! or stages share gets further copies wherever there is room for them.

use std::cmp::Reverse;

use tensim_isa::Memory;

use super::outline::{Claim, Outline};
use crate::tile::plan::{Buffer, Buffers, Lens, Slot};
use crate::tile::{Effort, Room, Setting};

/// Of a buffer in any scratchpad.
const ALIGNMENT: u64 = Memory::NBin.alignment();

/// The memory that is too small, and what the buffers would take of it.
#[derive(Clone, Copy, Debug)]
pub struct Overflow {
    pub memory: Memory,
    pub bytes: u64,
    pub room: u64,
}

/// An [`Overflow`] without its room, which fits in registers.
type Full = (Memory, u64);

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
    outline: &Outline,
    lens: &Lens,
    room: &Room,
    (pipeline, placement): (bool, Placement),
    buffers: &mut Buffers,
) -> Result<(), Overflow> {
    let slots = &outline.plan.slots;
    // What the buffers that have no choice take of each memory, with one copy each.
    let mut least = Room::default();
    buffers.clear();
    for (slot, claim) in slots.values().zip(outline.claims.values()) {
        let elements = slot.shape.iter().map(|&len| lens[len]).fold(1, u64::saturating_mul);
        let bytes = slot.dtype.bytes_for(elements);
        if let Some(memory) = claim.only {
            least[memory as usize] = least[memory as usize].saturating_add(bytes);
        }
        let copies = if pipeline { claim.copies } else { 1 };
        buffers.push(Buffer { memory: claim.only.unwrap_or(Memory::NBin), copies, bytes });
    }
    // Most tiles that do not fit are far too large, so that is found out before copies are given up.
    if Memory::SCRATCHPADS.iter().any(|&at| least[at as usize] > room[at as usize]) {
        buffers.values_mut().for_each(|buffer| buffer.copies = 1);
    }
    let overflow = |(memory, bytes)| Overflow { memory, bytes, room: room[memory as usize] };
    loop {
        let Err(full @ (memory, _)) = assign(outline, room, buffers, Placement::Roomiest) else {
            let is_choosy = placement != Placement::Apart || outline.has_partners;
            if is_choosy && assign(outline, room, buffers, placement).is_err() {
                assign(outline, room, buffers, Placement::Roomiest).map_err(overflow)?;
            }
            return keeps_to(placement, outline, buffers).map_err(overflow);
        };
        // A third copy gains least. Then the buffer that is refilled least often loses least by
        // waiting for it.
        let copied = buffers
            .values_mut()
            .zip(slots.values())
            .filter(|(buffer, slot)| buffer.copies > 1 && slot.places.contains(memory));
        let cheapest = copied.min_by_key(|(buffer, slot)| {
            (buffer.copies <= slot.stages.max(2), slot.scope, Reverse(buffer.bytes))
        });
        cheapest.ok_or_else(|| overflow(full))?.0.copies -= 1;
    }
}

/// Otherwise a climb would settle on large tiles in a narrow memory, and never see the wide one.
fn keeps_to(placement: Placement, outline: &Outline, buffers: &Buffers) -> Result<(), Full> {
    let Placement::Within(memory) = placement else { return Ok(()) };
    let may_move = |slot: &Slot| slot.places.contains(memory) && slot.places.count() > 1;
    let movable = buffers.values().zip(outline.plan.slots.values()).filter(|it| may_move(it.1));
    match movable.map(|it| it.0).max_by_key(|it| (it.bytes, it.memory == memory)) {
        Some(largest) if largest.memory != memory => {
            Err((memory, largest.bytes.saturating_mul(largest.copies)))
        }
        _ => Ok(()),
    }
}

/// Gives each buffer the memory that it likes best, given those that were placed before it.
fn assign(
    outline: &Outline,
    room: &Room,
    buffers: &mut Buffers,
    placement: Placement,
) -> Result<(), Full> {
    let mut used = Room::default();
    for &id in &outline.placing {
        let Claim { only, shuns, .. } = outline.claims[id];
        let bytes = buffers[id].bytes.saturating_mul(buffers[id].copies).min(1 << 62);
        let memory = only.unwrap_or_else(|| {
            let (places, taken) =
                (outline.plan.slots[id].places, shuns.map(|it| buffers[it].memory));
            let merit = |at: Memory| {
                let left = room[at as usize].saturating_sub(used[at as usize]);
                let is_wanted = match placement {
                    Placement::Apart => Some(at) != taken,
                    Placement::Within(memory) => at == memory && bytes <= left,
                    Placement::Roomiest => true,
                };
                (is_wanted, left)
            };
            let mut best = (Memory::NBin, (false, 0));
            for at in Memory::SCRATCHPADS {
                if places.contains(at) && merit(at) >= best.1 {
                    best = (at, merit(at));
                }
            }
            best.0
        });
        buffers[id].memory = memory;
        let used = &mut used[memory as usize];
        *used = used.saturating_add(bytes.next_multiple_of(ALIGNMENT));
    }
    let full = Memory::SCRATCHPADS.into_iter().find(|&at| used[at as usize] > room[at as usize]);
    full.map_or(Ok(()), |memory| Err((memory, used[memory as usize])))
}
