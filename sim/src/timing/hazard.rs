//! Whether two instructions need the same addresses. The answer errs only towards yes.

use arrayvec::ArrayVec;
use tensim_isa::instr::{Access, MAX_SOURCES};
use tensim_isa::{Descriptor, Op};

use super::Cause;

/// What an instruction reads and writes.
#[derive(Default)]
pub(super) struct Uses {
    pub memories: Memories,
    accumulates: bool,
    written: Region,
    read: ArrayVec<Region, MAX_SOURCES>,
}

/// One bit for each memory, which settles most comparisons.
#[derive(Clone, Copy, Default)]
pub(super) struct Memories {
    read: u8,
    written: u8,
}

impl Memories {
    pub fn add(&mut self, other: Self) {
        *self = Self { read: self.read | other.read, written: self.written | other.written };
    }

    /// False if [`Uses::waits_for`] is `None` whatever the addresses.
    pub fn may_wait_for(self, earlier: Self, same_unit: bool) -> bool {
        self.read & earlier.written != 0
            || !same_unit && self.written & (earlier.read | earlier.written) != 0
    }
}

/// Bytes within `start..end`, all of them in the first `width` of every `pitch`.
#[derive(Clone, Copy, Default)]
struct Region {
    memory: u8,
    start: u64,
    end: u64,
    pitch: u64,
    width: u64,
}

impl Region {
    fn of(tensor: &Descriptor) -> Self {
        let span = tensor.span();
        if span.is_empty() {
            return Self::default();
        }
        let dims = tensor.shape.iter().zip(&tensor.strides).filter(|(len, _)| **len > 1);
        // Rows of packed elements have columns of bytes only if their pitch is whole bytes.
        let dims = dims.filter(|(_, stride)| *stride % 8 * i64::from(tensor.dtype.bits()) % 8 == 0);
        let outer = dims.map(|(&len, stride)| (tensor.dtype.bytes_for(stride.unsigned_abs()), len));
        let (pitch, len) = outer.max().unwrap_or((0, 1));
        let width = span.end - span.start - (len - 1) * pitch;
        Self { memory: 1 << tensor.memory as u8, start: span.start, end: span.end, pitch, width }
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.memory == other.memory
            && self.start < other.end
            && other.start < self.end
            && !self.lies_beside(other)
    }

    /// Whether they keep to different columns of a matrix with the larger of their pitches.
    fn lies_beside(&self, other: &Self) -> bool {
        let (left, right) = if self.start < other.start { (self, other) } else { (other, self) };
        let pitch = left.pitch.max(right.pitch);
        let width = |it: &Self| if it.pitch == pitch { it.width } else { it.end - it.start };
        let column = (right.start - left.start).checked_rem(pitch);
        column.is_some_and(|at| width(left) <= at && at + width(right) <= pitch)
    }
}

impl Uses {
    pub fn of(op: &Op) -> Self {
        Self::new(op.uses().map(|it| (it.tensor, it.access)))
    }

    /// At most one of the tensors is written.
    pub fn new<'a>(tensors: impl IntoIterator<Item = (&'a Descriptor, Access)>) -> Self {
        let mut uses = Self::default();
        for (tensor, access) in tensors {
            let region = Region::of(tensor);
            if access.writes() {
                (uses.written, uses.accumulates) = (region, access.reads());
                uses.memories.written = region.memory;
            } else {
                uses.read.push(region);
                uses.memories.read |= region.memory;
            }
        }
        uses
    }

    /// Why this must wait for `earlier` to retire, if it must. A unit reads and writes in order,
    /// and forwards its accumulators, so within one only a true source has to wait.
    #[inline]
    pub fn waits_for(&self, earlier: &Self, same_unit: bool) -> Option<Cause> {
        let reads = |reader: &Self, writer: &Self| {
            reader.memories.read & writer.memories.written != 0
                && reader.read.iter().any(|region| region.overlaps(&writer.written))
        };
        if reads(self, earlier) {
            Some(Cause::Data)
        } else if same_unit {
            None
        } else if self.written.overlaps(&earlier.written) {
            Some(if self.accumulates { Cause::Data } else { Cause::Buffer })
        } else {
            reads(earlier, self).then_some(Cause::Buffer)
        }
    }
}

#[cfg(test)]
mod tests {
    use tensim_isa::{DType, Memory};

    use super::*;

    fn tile(address: u64, shape: [u64; 2], strides: [i64; 2]) -> Descriptor {
        let dense = Descriptor::dense(Memory::NBin, address, DType::I8, &shape);
        Descriptor { strides: strides.into_iter().collect(), ..dense }
    }

    #[test]
    fn tiles_of_one_pitch_overlap_only_if_they_share_a_byte() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..5000 {
            let pitches = [16, [16, -16, 12][rng.usize(..3)]];
            let tiles =
                pitches.map(|p| tile(rng.u64(64..128), [rng.u64(2..5), rng.u64(1..9)], [p, 1]));
            let [a, b] = tiles.each_ref().map(|t| {
                let row = |i: u64| t.address.wrapping_add_signed(i as i64 * t.strides[0]);
                (0..t.shape[0]).flat_map(|i| row(i)..row(i) + t.shape[1]).collect::<Vec<_>>()
            });
            let shared = a.iter().any(|byte| b.contains(byte));
            let reported = Region::of(&tiles[0]).overlaps(&Region::of(&tiles[1]));
            assert!(reported == shared || reported && pitches[1] == 12, "{tiles:?}");
        }
    }
}
