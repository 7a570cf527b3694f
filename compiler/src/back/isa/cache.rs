//! A register file as a cache of values.
//!
//! A slot can take a new value at some point in the code unless it is locked, is pinned, or is used
//! by code that follows that point. A loop pins what it uses but does not set, since its next trip
//! will read it again.

use super::code::Code;

struct Slot<V> {
    value: Option<V>,
    /// The depth of the scope that set it.
    depth: usize,
    /// The latest time at which it is read or written.
    used: u64,
    /// The depth of the loop that needs it kept.
    pinned: Option<usize>,
    /// How many instructions under construction read it.
    locks: u32,
    /// Whether a variable lives in it.
    held: bool,
}

pub(super) struct Cache<V> {
    slots: Vec<Slot<V>>,
    /// The most slots that may be pinned at once.
    budget: usize,
}

impl<V: PartialEq> Cache<V> {
    pub fn new(size: usize, budget: usize) -> Self {
        let empty =
            |_| Slot { value: None, depth: 0, used: 0, pinned: None, locks: 0, held: false };
        Self { slots: (0..size).map(empty).collect(), budget }
    }

    fn may_pin(&self) -> bool {
        let kept = self.slots.iter().filter(|s| !s.held && (s.pinned.is_some() || s.locks > 0));
        kept.count() < self.budget
    }

    /// Locks the slot that holds `value`, if there is one that can be kept.
    pub fn find(&mut self, value: &V, code: &Code) -> Option<u8> {
        let index = self.slots.iter().position(|slot| slot.value.as_ref() == Some(value))?;
        let slot = &self.slots[index];
        if slot.pinned.is_none() && code.loop_inside(slot.depth).is_some() && !self.may_pin() {
            self.slots[index].value = None;
            return None;
        }
        self.slots[index].locks += 1;
        Some(index as u8)
    }

    /// Locks a slot for `value`, which the caller sets at its [depth](Self::depth): outside as many
    /// loops as possible, but no further out than `least`.
    pub fn claim(&mut self, value: Option<V>, least: usize, code: &Code) -> u8 {
        let loops = std::iter::successors(code.loop_inside(least), |&at| code.loop_inside(at));
        let hoisted = loops.map(|inner| inner - 1).take_while(|_| self.may_pin());
        let mut depths = hoisted.chain([code.depth()]);
        let found = depths.find_map(|depth| Some((self.victim(code.time(depth))?, depth)));
        let (index, depth) = found.expect("the budget leaves enough slots for one instruction");
        let used = code.time(depth);
        self.slots[index] = Slot { value, depth, used, pinned: None, locks: 1, held: false };
        index as u8
    }

    /// The first empty slot that can be written at `time`, or else the one longest unused.
    fn victim(&self, time: u64) -> Option<usize> {
        let free = |s: &Slot<V>| !s.held && s.locks == 0 && s.pinned.is_none() && s.used <= time;
        let free = self.slots.iter().enumerate().filter(|slot| free(slot.1));
        free.min_by_key(|(_, slot)| slot.value.as_ref().map(|_| slot.used)).map(|slot| slot.0)
    }

    pub fn depth(&self, index: u8) -> usize {
        self.slots[usize::from(index)].depth
    }

    /// Locks a variable's slot, as one that changes in the scope at `depth`.
    pub fn lock(&mut self, index: u8, depth: usize) {
        let slot = &mut self.slots[usize::from(index)];
        (slot.depth, slot.locks) = (depth, slot.locks + 1);
    }

    /// Gives up a lock, for an instruction that reads the slot at `depth`.
    pub fn read(&mut self, index: u8, depth: usize, code: &Code) {
        let slot = &mut self.slots[usize::from(index)];
        slot.locks -= 1;
        slot.used = slot.used.max(code.time(depth));
        let around = code.loop_inside(slot.depth).filter(|&inner| inner <= depth && !slot.held);
        slot.pinned = slot.pinned.or(around);
    }

    /// Takes a slot out of the cache, for a variable.
    pub fn hold(&mut self, code: &Code) -> u8 {
        let index = self.claim(None, code.depth(), code);
        let slot = &mut self.slots[usize::from(index)];
        (slot.held, slot.locks) = (true, 0);
        index
    }

    pub fn release(&mut self, index: u8, code: &Code) {
        let slot = &mut self.slots[usize::from(index)];
        (slot.held, slot.used) = (false, code.time(code.depth()));
    }

    /// Forgets what the scope at `depth` set and pinned.
    pub fn close(&mut self, depth: usize) {
        for slot in &mut self.slots {
            slot.value.take_if(|_| slot.depth >= depth);
            slot.pinned.take_if(|pinned| *pinned >= depth);
        }
    }
}
