//! The input, constant, state and output bytes that hand-written assembly touches.
//!
//! An exact set of addresses could grow without limit. So each tensor counts the bytes of its
//! distinct transfers, but no more than lie between the lowest and the highest address touched.
//! That is exact unless different transfers overlap and also leave gaps, and it never exceeds the
//! real traffic.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashSet;
use tensim_isa::program::Role;
use tensim_isa::{Descriptor, Program};

use super::tally::add;

/// Past this many distinct transfers, further ones are not remembered.
const MAX_REMEMBERED: usize = 1 << 14;

struct Touched {
    extent: Range<u64>,
    /// Whether writes count, and not reads.
    is_output: bool,
    /// The most bytes that count, which for an input within an output are fewer than its extent.
    most: u64,
    hull: Option<Range<u64>>,
}

/// The bytes of the distinct transfers of each tensor.
pub(super) type Moved = BTreeMap<usize, u64>;

pub(super) struct Footprint {
    /// By address.
    tensors: Vec<Touched>,
    seen: FxHashSet<Descriptor>,
}

impl Footprint {
    pub fn new(program: &Program) -> Self {
        let mut tensors = Vec::new();
        for symbol in program.symbols.iter().filter(|symbol| symbol.bytes() > 0) {
            let sides: &[bool] = match symbol.role {
                Role::Input { .. } | Role::Constant(_) => &[false],
                Role::Output { .. } => &[true],
                Role::State => &[false, true],
                Role::Zeroed => &[],
            };
            let outer = program.host_of(symbol).unwrap_or(symbol);
            tensors.extend(sides.iter().map(|&is_output| Touched {
                extent: outer.address..outer.address.saturating_add(outer.bytes()),
                is_output,
                most: symbol.bytes(),
                hull: None,
            }));
        }
        tensors.sort_by_key(|tensor| tensor.extent.start);
        Self { tensors, seen: FxHashSet::default() }
    }

    /// Notes that `bytes` of `place` were moved: all of it, unless rows were picked from it.
    pub fn touch(&mut self, place: &Descriptor, bytes: u64, write: bool, all: &mut Moved) {
        let span = place.span();
        let first = self.tensors.partition_point(|tensor| tensor.extent.end <= span.start);
        let whole = bytes == place.bytes();
        if whole && self.seen.contains(place) {
            return;
        }
        let mut left = bytes;
        let reached = (first..).zip(&mut self.tensors[first..]);
        let reached = reached.take_while(|(_, tensor)| tensor.extent.start < span.end);
        for (index, tensor) in reached.filter(|(_, tensor)| tensor.is_output == write) {
            let part = span.start.max(tensor.extent.start)..span.end.min(tensor.extent.end);
            let moved = left.min(part.end - part.start);
            left -= moved;
            add(all.entry(index).or_default(), moved);
            let hull = tensor.hull.get_or_insert(part.clone());
            *hull = hull.start.min(part.start)..hull.end.max(part.end);
        }
        if whole && left < bytes && self.seen.len() < MAX_REMEMBERED {
            self.seen.insert(place.clone());
        }
    }

    /// How many distinct transfers it knows. Once that stops rising, each counts as it did the time before.
    pub fn remembered(&self) -> usize {
        self.seen.len()
    }

    pub fn bytes(&self, moved: &Moved) -> u64 {
        let touched = |(&index, &moved): (&usize, &u64)| {
            let Touched { hull, most, .. } = &self.tensors[index];
            hull.as_ref().map_or(0, |hull| moved.min(hull.end - hull.start).min(*most))
        };
        moved.iter().map(touched).sum()
    }
}
