//! What is known of each byte of a memory, kept by ranges so that a tile costs one entry a row.

use std::collections::BTreeMap;
use std::ops::Range;

use tensim_isa::Descriptor;

use crate::exec::nest::Runs;

/// The end and the mark of ranges that do not overlap, by their starts. Neighbours differ.
#[derive(Clone)]
pub struct Shadow<T>(BTreeMap<u64, (u64, T)>);

impl<T> Default for Shadow<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Copy + Eq> Shadow<T> {
    pub fn mark(&mut self, tensor: &Descriptor, mark: T) {
        if self.find_in(tensor.span(), |known| known != Some(mark)).is_some() {
            Runs::of(tensor).iter().for_each(|run| self.mark_range(run, mark));
        }
    }

    /// The first byte of `tensor` whose mark, or lack of one, is `wanted`.
    pub fn find(
        &self,
        tensor: &Descriptor,
        wanted: impl Fn(Option<T>) -> bool + Copy,
    ) -> Option<(u64, Option<T>)> {
        // Mostly not even the gaps between its elements have one.
        self.find_in(tensor.span(), wanted)?;
        Runs::of(tensor).iter().find_map(|run| self.find_in(run, wanted))
    }

    /// How many bytes have a mark.
    pub fn marked(&self) -> u64 {
        self.0.iter().map(|(start, (end, _))| end - start).sum()
    }

    fn find_in(
        &self,
        range: Range<u64>,
        wanted: impl Fn(Option<T>) -> bool,
    ) -> Option<(u64, Option<T>)> {
        let Range { start: mut at, end } = range;
        let first = self.0.range(..=at).next_back().filter(|entry| entry.1.0 > at);
        let mut ranges = self.0.range(first.map_or(at, |entry| *entry.0)..).peekable();
        while at < end {
            let (mark, until) = match ranges.next_if(|entry| *entry.0 <= at) {
                Some((_, &(until, mark))) => (Some(mark), until),
                None => (None, ranges.peek().map_or(end, |entry| *entry.0)),
            };
            if wanted(mark) {
                return Some((at, mark));
            }
            at = until;
        }
        None
    }

    fn mark_range(&mut self, Range { mut start, mut end }: Range<u64>, mark: T) {
        // Takes out each range that touches this one, from the top, and keeps what sticks out.
        let mut below = end + 1;
        while let Some((&first, &(last, old))) = self.0.range(..below).next_back()
            && last >= start
        {
            below = first;
            if old == mark {
                self.0.remove(&first);
                (start, end) = (start.min(first), end.max(last));
            } else if first < end && last > start {
                if last > end {
                    self.0.insert(end, (last, old));
                }
                if first < start {
                    self.0.insert(first, (start, old));
                } else {
                    self.0.remove(&first);
                }
            }
        }
        self.0.insert(start, (end, mark));
    }
}

#[cfg(test)]
mod tests {
    use tensim_isa::{DType, Memory};

    use super::*;

    #[test]
    fn it_knows_what_an_array_of_marks_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (mut shadow, mut marks) = (Shadow::default(), [None; 80]);
            for _ in 0..20 {
                let (start, rows, len, mark) =
                    (rng.u64(..30), rng.u64(..4), rng.u64(1..9), rng.u8(..3));
                let mut tensor = Descriptor::dense(Memory::Sb, start, DType::U8, &[rows, len]);
                tensor.strides[0] += rng.i64(0..4);
                let pitch = tensor.strides[0] as u64;
                let bytes = (0..rows * len).map(|at| start + at / len * pitch + at % len);
                let other =
                    bytes.clone().map(|at| (at, marks[at as usize])).find(|it| it.1 != Some(mark));
                assert_eq!(shadow.find(&tensor, |known| known != Some(mark)), other);
                shadow.mark(&tensor, mark);
                bytes.for_each(|at| marks[at as usize] = Some(mark));
                assert_eq!(shadow.marked(), marks.iter().flatten().count() as u64);
                assert_eq!(
                    shadow.0.len(),
                    marks.chunk_by(|a, b| a == b).filter(|run| run[0].is_some()).count()
                );
            }
        }
    }
}
