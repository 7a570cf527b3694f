//! The machine's memories and units, as instructions name them.

use std::fmt;

keywords! {
    pub enum Memory {
        Dram = "dram",
        /// Inputs.
        NBin = "nbin",
        /// Weights.
        Sb = "sb",
        /// Accumulators and results.
        NBout = "nbout",
    }
}

impl Memory {
    pub const SCRATCHPADS: [Self; 3] = [Self::NBin, Self::Sb, Self::NBout];

    /// What the compiler aligns tensors to: a burst in DRAM, and on chip the widest element, so
    /// that any buffer may follow any other.
    pub const fn alignment(self) -> u64 {
        match self {
            Self::Dram => 64,
            Self::NBin | Self::Sb | Self::NBout => 8,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemorySet(u8);

impl MemorySet {
    #[inline]
    pub fn of(memories: &[Memory]) -> Self {
        Self(memories.iter().fold(0, |set, &memory| set | 1 << memory as u8))
    }

    #[inline]
    pub fn contains(self, memory: Memory) -> bool {
        self.0 >> memory as u8 & 1 == 1
    }

    /// The memories that are in both, if any are.
    pub fn meet(self, other: Self) -> Option<Self> {
        Some(Self(self.0 & other.0)).filter(|common| common.0 != 0)
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Memory> {
        Memory::ALL.into_iter().filter(move |&memory| self.contains(memory))
    }

    pub fn count(self) -> u32 {
        self.0.count_ones()
    }
}

/// As in `nbin or nbout`.
impl fmt::Display for MemorySet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.iter().map(Memory::name).collect::<Vec<_>>().join(" or "))
    }
}

keywords! {
    /// A unit with its own queue of tensor instructions.
    pub enum Unit {
        Load = "load",
        Store = "store",
        Matrix = "matrix",
        Vector = "vector",
        Convert = "convert",
    }
}

impl Unit {
    /// Whether it works on chip, unlike the two that make transfers.
    pub fn computes(self) -> bool {
        !matches!(self, Self::Load | Self::Store)
    }
}
