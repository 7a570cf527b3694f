//! Cuts a walk into the slices that it moves in its turns. Each is a walk of its own.

use std::borrow::Cow;

use tensim_isa::cost::{Loop, Picks, Walk};

/// The most slices of one walk, which bounds the host's work whatever `dram.slice` is.
const MOST: u64 = 1 << 14;
/// A walk of more runs or more bytes goes whole, and is timed from its start.
const MOST_RUNS: u64 = 1 << 24;
const MOST_BYTES: u64 = 1 << 30;

/// A slice takes some trips of one level of the walk, and all of the levels within.
#[derive(Clone, Copy)]
pub(super) struct Slices {
    level: Level,
    trips: u64,
    pub count: u64,
}

#[derive(Clone, Copy)]
enum Level {
    Whole,
    /// The bytes of a run.
    Run,
    Loop(usize),
    Picks,
}

/// The bytes of DRAM's time that a run takes, where nothing less than a `burst` moves.
pub(super) fn run_weight(walk: &Walk, burst: u64) -> u64 {
    walk.run.max(walk.loops.first().map_or(burst, |inner| inner.pitch.min(burst)))
}

impl Slices {
    pub const WHOLE: Self = Self { level: Level::Whole, trips: 1, count: 1 };

    /// Slices that weigh at most `size`, unless one picked row weighs more.
    pub fn new(walk: &Walk, size: u64, burst: u64) -> Self {
        let mut inner = run_weight(walk, burst);
        let weight = walk.runs().saturating_mul(inner);
        if weight <= size || walk.bytes() == 0 || walk.runs() > MOST_RUNS || weight > MOST_BYTES {
            return Self::WHOLE;
        }
        let size = size.max(weight / MOST);
        let cut = |level, inner: u64, trips: u64| {
            let each = (size / inner).max(1);
            Self { level, trips: each, count: trips.div_ceil(each) * (weight / inner / trips) }
        };
        if let Some(picks) = walk.picks {
            return cut(Level::Picks, weight / picks.count, picks.count);
        } else if walk.run > size {
            return Self {
                level: Level::Run,
                trips: size,
                count: walk.run.div_ceil(size) * walk.runs(),
            };
        }
        for (index, each) in walk.loops.iter().enumerate() {
            if inner * each.count > size {
                return cut(Level::Loop(index), inner, each.count);
            }
            inner *= each.count;
        }
        Self::WHOLE
    }

    pub fn get<'a>(&self, walk: &'a Walk, index: u64) -> Cow<'a, Walk> {
        // Which trips of a level the slice takes, and how often it has gone through that level before.
        let part = |of: u64| {
            let (round, first) =
                (index / of.div_ceil(self.trips), index % of.div_ceil(self.trips) * self.trips);
            (round, first, self.trips.min(of - first))
        };
        let mut slice = walk.clone();
        let (mut round, within) = match (self.level, &mut slice.picks) {
            (Level::Run, _) => {
                let (round, first, len) = part(walk.run);
                (slice.address, slice.run) = (walk.address + first, len);
                (round, 0)
            }
            (Level::Loop(level), _) => {
                let (round, first, count) = part(walk.loops[level].count);
                slice.address += first * walk.loops[level].pitch;
                slice.loops[level].count = count;
                (round, level + 1)
            }
            (Level::Picks, Some(Picks { count, .. })) => {
                *count = part(*count).2;
                return Cow::Owned(slice);
            }
            (Level::Whole | Level::Picks, _) => return Cow::Borrowed(walk),
        };
        for Loop { pitch, count } in slice.loops.drain(within..) {
            slice.address += round % count * pitch;
            round /= count;
        }
        Cow::Owned(slice)
    }
}

#[cfg(test)]
mod tests {
    use tensim_isa::{DType, Descriptor, Memory};

    use super::*;

    fn addresses(walk: &Walk) -> Vec<u64> {
        walk.starts(0).flat_map(|start| start..start + walk.run).collect()
    }

    #[test]
    fn slices_visit_every_byte_in_the_order_of_the_walk() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let shape = [(); 3].map(|()| rng.u64(1..9));
            let mut tile = Descriptor::dense(Memory::Dram, rng.u64(..99), DType::I8, &shape);
            tile.strides = [200, rng.i64(8..20), 1].into_iter().collect();
            let (walk, size) = (Walk::new(&tile), rng.u64(1..150));
            let slices = Slices::new(&walk, size, rng.u64(1..5));
            let all: Vec<_> =
                (0..slices.count).map(|it| addresses(&slices.get(&walk, it))).collect();
            assert!(all.iter().all(|slice| (1..=size as usize).contains(&slice.len())));
            assert_eq!(all.concat(), addresses(&walk));
        }
    }
}
