//! Caches in front of the ideal device: what their misses add to a transfer.
//!
//! They start warm: a line that finds an empty way is taken to have been there all along. So a
//! program pays only for what does not fit, by size or by set.

use std::ops::Range;

use tensim_isa::cost::Walk;
use tensim_isa::machine::Cache;

use super::{LONGEST, scale};

const EMPTY: u64 = u64::MAX;

pub(super) struct Caches {
    levels: Vec<Level>,
}

struct Level {
    cache: Cache,
    set_mask: u64,
    /// The lines of each set, the last used first.
    lines: Vec<u64>,
}

impl Caches {
    pub fn new(caches: &[Cache]) -> Self {
        let level = |cache: &Cache| Level {
            cache: cache.clone(),
            set_mask: cache.sets() - 1,
            lines: vec![EMPTY; (cache.sets() * cache.ways) as usize],
        };
        Self { levels: caches.iter().map(level).collect() }
    }

    /// The cycles that a transfer loses to misses.
    pub fn transfer(&mut self, walk: &Walk, write: bool, seed: u64) -> u64 {
        let Some(shift) = self.levels.iter().map(|level| level.cache.line.0.ilog2()).min() else {
            return 0;
        };
        let walk = walk.bridging((1 << shift) - 1);
        let run = walk.run.min(LONGEST << shift);
        let (mut cycles, mut lines, mut bytes) = (0, 0, 0);
        for start in walk.starts(seed) {
            for line in start >> shift..((start + run - 1) >> shift) + 1 {
                cycles += self.access(line << shift, write);
                lines += 1;
            }
            bytes += run;
            if lines >= LONGEST {
                break;
            }
        }
        scale(cycles, walk.bytes(), bytes.max(1))
    }

    /// The cycles that reading some contiguous bytes loses.
    pub fn read(&mut self, bytes: Range<u64>) -> u64 {
        let (address, run) = (bytes.start, bytes.end - bytes.start);
        self.transfer(&Walk { address, run, loops: Default::default(), picks: None }, false, 0)
    }

    fn access(&mut self, address: u64, write: bool) -> u64 {
        let mut cycles = 0;
        for level in &mut self.levels {
            match level.touch(address) {
                Some(EMPTY) => {}
                Some(_) if write => cycles += level.cache.write_miss,
                Some(_) => cycles += level.cache.read_miss,
                None => break,
            }
        }
        cycles
    }
}

impl Level {
    /// What the address's line replaces, or `None` if it was there.
    fn touch(&mut self, address: u64) -> Option<u64> {
        let (line, ways) =
            (address >> self.cache.line.0.trailing_zeros(), self.cache.ways as usize);
        let mut moving = line;
        for way in &mut self.lines[(line & self.set_mask) as usize * ways..][..ways] {
            moving = std::mem::replace(way, moving);
            if moving == line {
                return None;
            }
        }
        Some(moving)
    }
}

#[cfg(test)]
mod tests {
    use tensim_isa::{DType, Descriptor, Machine, Memory};

    use super::*;

    /// What reading `count` bytes at `pitch` loses at first, and then what writing them does.
    fn passes(count: u64, pitch: i64) -> [u64; 2] {
        let caches = "dram.caches=[{size: 256, ways: 2, line: 64, read_miss: 1, write_miss: 2},
                                   {size: 512, ways: 2, line: 64, read_miss: 100, write_miss: 200}]";
        let machine = Machine::default().with(&["dram.device=ideal", caches]).unwrap();
        let mut caches = Caches::new(&machine.dram.caches);
        let mut tensor = Descriptor::dense(Memory::Dram, 0, DType::I8, &[count]);
        tensor.strides[0] = pitch;
        [false, true].map(|write| caches.transfer(&Walk::new(&tensor), write, 0))
    }

    #[test]
    fn only_what_does_not_fit_a_level_or_a_set_misses() {
        assert_eq!(passes(256, 1), [0, 0]);
        assert_eq!(passes(512, 1), [4, 8 * 2]);
        assert_eq!(passes(3, 256), [101, 3 * 202]);
    }
}
