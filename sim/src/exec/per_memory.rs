//! Something for each memory that a core can name: one for DRAM, and one for each scratchpad of each core.

use std::ops::{Index, IndexMut};

use tensim_isa::Memory;

/// Indexed by a memory, as the core whose turn it is sees it.
pub struct PerMemory<T> {
    dram: T,
    scratchpads: Vec<[T; Memory::SCRATCHPADS.len()]>,
    core: usize,
}

impl<T> PerMemory<T> {
    pub fn new(cores: usize, make: impl Fn(Memory) -> T) -> Self {
        let scratchpads = (0..cores).map(|_| Memory::SCRATCHPADS.map(&make)).collect();
        Self { dram: make(Memory::Dram), scratchpads, core: 0 }
    }

    pub fn turn_to(&mut self, core: usize) {
        self.core = core;
    }
}

impl<T> Index<Memory> for PerMemory<T> {
    type Output = T;

    #[inline]
    fn index(&self, memory: Memory) -> &T {
        match memory {
            Memory::Dram => &self.dram,
            _ => &self.scratchpads[self.core][memory as usize - 1],
        }
    }
}

impl<T> IndexMut<Memory> for PerMemory<T> {
    #[inline]
    fn index_mut(&mut self, memory: Memory) -> &mut T {
        match memory {
            Memory::Dram => &mut self.dram,
            _ => &mut self.scratchpads[self.core][memory as usize - 1],
        }
    }
}
