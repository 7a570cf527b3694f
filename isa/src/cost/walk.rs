//! The order in which a DMA engine visits the DRAM side of a transfer: by address.
//!
//! The order of a descriptor's dimensions makes no difference, and neither does reversal. An
//! element that is broadcast, or that neighbouring windows share, is visited once.

use crate::op::Use;
use crate::{DType, Descriptor, Dims};

/// Equally long runs of contiguous bytes, in nested loops.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Walk {
    /// The lowest address.
    pub address: u64,
    /// The bytes in each run.
    pub run: u64,
    /// Innermost first, by ascending pitch.
    pub loops: Dims<Loop>,
    /// Where indices pick rows of a table, `loops` walk one row.
    pub picks: Option<Picks>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Loop {
    /// In bytes.
    pub pitch: u64,
    pub count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Picks {
    pub count: u64,
    pub table: Loop,
}

impl Walk {
    pub fn new(tensor: &Descriptor) -> Self {
        Self::from_dimension(tensor, 0)
    }

    /// Over the end of a transfer that lies [in DRAM](crate::Op::in_dram).
    pub fn of(Use { tensor, picks, .. }: Use) -> Self {
        let Some(indices) = picks else { return Self::new(tensor) };
        let pitch = tensor.dtype.bytes_for(tensor.strides[0].unsigned_abs());
        let table = Loop { pitch, count: tensor.shape[0] };
        let picks = Some(Picks { count: indices.elements(), table });
        Self { picks, ..Self::from_dimension(tensor, 1) }
    }

    fn from_dimension(tensor: &Descriptor, first: usize) -> Self {
        if tensor.is_empty() {
            return Self { address: 0, run: 0, loops: Dims::new(), picks: None };
        }
        // Packed elements are first joined as if each were a byte.
        let size = tensor.dtype.alignment();
        let dims = tensor.shape.iter().zip(&tensor.strides).skip(first).rev();
        let mut loops: Dims<_> = dims
            .filter(|&(&count, &stride)| count > 1 && stride != 0)
            .map(|(&count, stride)| Loop { pitch: size * stride.unsigned_abs(), count })
            .collect();
        loops.sort_unstable();
        let walk = Self { address: tensor.span().start, run: size, loops, picks: None }.bridging(0);
        if tensor.dtype.is_packed() { walk.packed(tensor.dtype) } else { walk }
    }

    /// From elements to bytes. Runs that have less than a byte between them become one, and a pitch
    /// that ends within a byte is rounded down.
    fn packed(&self, dtype: DType) -> Self {
        let width = u64::from(dtype.bits());
        let mut walk = self.bridging(7 / width);
        walk.run = dtype.bytes_for(walk.run);
        for Loop { pitch, .. } in &mut walk.loops {
            *pitch = (*pitch / 8 * width + *pitch % 8 * width / 8).max(1);
        }
        walk
    }

    /// Joins runs that have at most `gap` bytes between them, and loops that continue each other.
    pub fn bridging(&self, gap: u64) -> Self {
        let mut walk = Self { loops: Dims::new(), ..*self };
        for &Loop { pitch, count } in &self.loops {
            match walk.loops.last_mut() {
                None if pitch <= walk.run + gap => walk.run += (count - 1) * pitch,
                Some(inner) if inner.pitch * inner.count == pitch => inner.count *= count,
                _ => walk.loops.push(Loop { pitch, count }),
            }
        }
        walk
    }

    pub fn runs(&self) -> u64 {
        let rows = self.picks.map_or(1, |picks| picks.count);
        self.loops.iter().fold(rows, |runs, each| runs.saturating_mul(each.count))
    }

    pub fn bytes(&self) -> u64 {
        self.runs().saturating_mul(self.run)
    }

    /// From the first byte to the end of the last that the innermost `loops` reach.
    pub fn reach(&self, loops: usize) -> u64 {
        self.run + self.loops[..loops].iter().map(|each| (each.count - 1) * each.pitch).sum::<u64>()
    }

    /// The address of each run. Picked rows are pseudo-random, so timing needs no values.
    pub fn starts(&self, seed: u64) -> impl Iterator<Item = u64> {
        let mut indices: Dims<u64> = self.loops.iter().map(|_| 0).collect();
        let (mut random, mut row, mut offset) = (seed, 0, 0);
        (0..if self.run == 0 { 0 } else { self.runs() }).map(move |_| {
            if let Some(Picks { table, .. }) = self.picks.filter(|_| offset == 0) {
                // Knuth's generator from MMIX, whose high bits are the good ones.
                random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                row = ((u128::from(random) * u128::from(table.count)) >> 64) as u64 * table.pitch;
            }
            let start = self.address + row + offset;
            for (index, each) in indices.iter_mut().zip(&self.loops) {
                *index += 1;
                if *index < each.count {
                    offset += each.pitch;
                    break;
                }
                (*index, offset) = (0, offset - (each.count - 1) * each.pitch);
            }
            start
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DType, Memory};

    fn walk(address: u64, shape: &[u64], strides: &[i64]) -> Walk {
        let dense = Descriptor::dense(Memory::Dram, address, DType::F32, shape);
        Walk::new(&Descriptor { strides: strides.iter().copied().collect(), ..dense })
    }

    #[test]
    fn transposes_reversals_and_broadcasts_are_one_run() {
        let dense = walk(0, &[24], &[1]);
        assert_eq!((dense.run, dense.runs()), (96, 1));
        assert_eq!(walk(0, &[4, 6], &[1, 4]), dense);
        assert_eq!(walk(72, &[4, 6], &[-6, 1]), dense);
        assert_eq!(walk(0, &[4, 9, 6], &[6, 0, 1]), dense);
        assert_eq!(walk(0, &[22, 3], &[1, 1]), dense);
    }

    #[test]
    fn runs_come_in_address_order() {
        let tile = walk(8, &[3, 2, 2], &[10, 1, 100]);
        assert!(tile.starts(0).eq([8, 48, 88, 408, 448, 488]));
        assert_eq!((tile.run, tile.bytes()), (8, 48));
        assert!(tile.bridging(32).starts(0).eq([8, 408]));
        assert_eq!(walk(8, &[3, 0], &[10, 1]).starts(0).count(), 0);
    }
}
