//! Shares a large operation among the threads of the current rayon pool.
//!
//! `dst` is cut along its outermost dimension, and each part is a whole operation of its own. No sum
//! is split, so the bits cannot depend on the number of threads.

use arrayvec::ArrayVec;
use rayon::prelude::*;
use tensim_isa::cost::{Function, Work};
use tensim_isa::{Instr, Op};

use super::Kernels;
use crate::exec::view::{Bound, Layout, MAP_SOURCES, View, ViewMut, advance};

/// The fewest multiply-adds that are worth waking a thread for.
pub const SHARE: u64 = 1 << 17;
/// About how many multiply-adds take the host as long as one element of element-wise work. Copies and
/// plain arithmetic count for less, since sharing them mostly moves their bytes to another core's cache.
const ELEMENT: u64 = 32;
const PLAIN_ELEMENT: u64 = 4;

/// Where an operation can be cut into independent units.
struct Cut {
    units: usize,
    /// The dimension that the units divide: of `dst`, and of each source that they do not share.
    dst: usize,
    sources: [Option<usize>; MAP_SOURCES],
}

impl Cut {
    fn of(op: &Op<'_>, layout: &Layout) -> Option<Self> {
        let (dst, rank) = (outermost(layout)?, layout.shape.len());
        let len = layout.shape[dst];
        let (units, sources) = match (op.instr, dst) {
            (Instr::Gemm { .. }, _) => {
                (len, [(dst != rank - 1).then_some(dst), (dst != rank - 2).then_some(dst), None])
            }
            (Instr::Conv { .. }, 0) => (len, [Some(0), None, None]),
            (Instr::Conv { .. }, 1) if op.groups == 1 => (len, [None, Some(0), None]),
            (Instr::Conv { .. }, 1) => (op.groups as usize, [Some(1), Some(0), None]),
            _ if op.is_elementwise() => (len, [Some(dst); MAP_SOURCES]),
            _ => return None,
        };
        Some(Self { units, dst, sources })
    }

    /// What `count` units from `first` hold of `layout`.
    fn part(&self, layout: &Layout, dim: Option<usize>, first: usize, count: usize) -> Layout {
        let mut part = layout.clone();
        if let Some(dim) = dim {
            let each = layout.shape[dim] / self.units;
            part.offset = advance(layout.offset, first * each, layout.steps[dim]);
            part.shape[dim] = count * each;
        }
        part
    }
}

impl Kernels {
    /// `None`, with nothing written, if `op` is better left to one thread.
    pub(super) fn spread(&mut self, op: &Op<'_>, bound: &mut Bound<'_>) -> Option<()> {
        let elements = || {
            let is_plain = matches!(Work::of(op).function, Function::Move | Function::Binary(_));
            op.dst.elements().saturating_mul(if is_plain { PLAIN_ELEMENT } else { ELEMENT })
        };
        let work = op.product().map_or_else(elements, |product| product.macs());
        let shares = Some(work / self.share).filter(|&shares| shares > 1)?;
        let threads = Some(rayon::current_num_threads()).filter(|&threads| threads > 1)?;
        let (layout, sources) = (bound.dst.layout, &bound.sources);
        let cut = Cut::of(op, layout)?;
        let (arch, each) = (self.arch, cut.units.div_ceil(threads.min(shares as usize)));
        let pitch = each * (layout.shape[cut.dst] / cut.units) * layout.steps[cut.dst] as usize;
        self.helpers.resize_with(threads, || Self::new(arch));
        let parts = bound.dst.bytes[layout.offset..]
            .par_chunks_mut(pitch)
            .zip(&mut self.helpers[..cut.units.div_ceil(each)]);
        parts.enumerate().for_each(|(index, (bytes, helper))| {
            let (first, count) = (index * each, each.min(cut.units - index * each));
            let layout = &Layout { offset: 0, ..cut.part(layout, Some(cut.dst), first, count) };
            let part = |(all, dim): (&Option<View>, _)| {
                all.map(|all| cut.part(all.layout, dim, first, count))
            };
            let parts: ArrayVec<_, MAP_SOURCES> =
                sources.iter().zip(cut.sources).map(part).collect();
            let sources = parts.iter().zip(sources).map(|(part, all)| {
                part.as_ref().zip(*all).map(|(layout, all)| View { layout, ..all })
            });
            let groups = if op.groups > 1 && cut.dst == 1 { count as u64 } else { op.groups };
            let op = Op { groups, ..op.clone() };
            let dst = ViewMut { layout, bytes };
            helper.run_here(&op, &mut Bound { dst, sources: sources.collect() })
        });
        Some(())
    }
}

/// The dimension whose indices each have a range of bytes to themselves, in ascending order.
fn outermost(layout: &Layout) -> Option<usize> {
    let dims = (0..layout.shape.len()).filter(|&dim| layout.shape[dim] > 1);
    let outer = dims.clone().max_by_key(|&dim| layout.steps[dim])?;
    let mut span = layout.size();
    for dim in dims.filter(|&dim| dim != outer) {
        span += usize::try_from(layout.steps[dim]).ok()? * (layout.shape[dim] - 1);
    }
    (span as isize <= layout.steps[outer]).then_some(outer)
}
