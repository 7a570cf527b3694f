//! Loop nests that walk several layouts of one shape together.

use std::array;
use std::cmp::Reverse;
use std::ops::Range;

use tensim_isa::{Descriptor, Dims, MAX_RANK};

use super::view::{Layout, advance};

/// One loop, with its step in bytes through each layout.
#[derive(Clone, Copy, Debug)]
pub struct Axis<const N: usize> {
    pub len: usize,
    pub steps: [isize; N],
}

impl<const N: usize> Axis<N> {
    pub const ONCE: Self = Self { len: 1, steps: [0; N] };

    #[inline(always)]
    pub fn advance(&self, at: [usize; N], count: usize) -> [usize; N] {
        array::from_fn(|which| advance(at[which], count, self.steps[which]))
    }
}

#[derive(Clone, Debug)]
pub struct Nest<const N: usize> {
    pub start: [usize; N],
    /// Outermost first.
    pub axes: Dims<Axis<N>>,
}

impl<const N: usize> Nest<N> {
    /// The dimensions that `keep` picks, in row-major order, over the shape of the first layout.
    #[inline]
    pub fn over(layouts: [&Layout; N], keep: impl Fn(usize) -> bool) -> Self {
        let shape = &layouts[0].shape;
        let dims = (0..shape.len()).filter(|&dim| shape[dim] != 1 && keep(dim));
        let axis = |dim| Axis { len: shape[dim], steps: layouts.map(|layout| layout.steps[dim]) };
        Self { start: layouts.map(|layout| layout.offset), axes: dims.map(axis).collect() }
    }

    /// For work whose order is free: the fewest loops, in the order of the first layout's memory.
    /// An element that all the layouts broadcast is visited once.
    #[inline]
    pub fn unordered(layouts: [&Layout; N]) -> Self {
        let is_walked = |dim| layouts.iter().any(|it| it.steps[dim] != 0 || it.shape[dim] == 0);
        Self::over(layouts, is_walked).sorted()
    }

    /// Puts the loops in the order of the first layout's memory, and merges them.
    pub fn sorted(mut self) -> Self {
        self.axes.sort_unstable_by_key(|axis| Reverse(axis.steps[0].unsigned_abs()));
        self.merged()
    }

    /// Joins neighbouring loops that walk like one.
    pub fn merged(mut self) -> Self {
        for inner in (1..self.axes.len()).rev() {
            let (Axis { len, steps }, outer) = (self.axes[inner], &mut self.axes[inner - 1]);
            if steps.map(|step| step.wrapping_mul(len as isize)) == outer.steps {
                *outer = Axis { len: outer.len * len, steps };
                self.axes.remove(inner);
            }
        }
        self
    }

    /// Takes out the innermost loop.
    pub fn pop(&mut self) -> Axis<N> {
        self.axes.pop().unwrap_or(Axis::ONCE)
    }

    /// How many places the nest visits.
    pub fn count(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).product()
    }

    /// The offset in each layout of each place, in order.
    #[inline]
    pub fn offsets(&self) -> Offsets<'_, N> {
        Offsets { axes: &self.axes, index: [0; MAX_RANK], at: self.start, left: self.count() }
    }
}

/// The runs of consecutive bytes that a tensor's elements take in its memory.
pub struct Runs {
    starts: Nest<1>,
    len: usize,
    /// How many of the units of those two make a byte: 8 for a packed type.
    unit: usize,
}

impl Runs {
    pub fn of(tensor: &Descriptor) -> Self {
        let (layout, mut len, unit) = match tensor.dtype.is_packed() {
            true => (Layout::in_bits(tensor, 0), tensor.dtype.bits() as usize, 8),
            false => (Layout::new(tensor, 0), tensor.dtype.bytes_for(1) as usize, 1),
        };
        let mut starts = Nest::unordered([&layout]);
        if starts.axes.last().is_some_and(|row| row.steps[0].unsigned_abs() == len) {
            let row = starts.pop();
            starts.start[0] = advance(starts.start[0], row.len - 1, row.steps[0].min(0));
            len *= row.len;
        }
        Self { starts, len, unit }
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        let Self { len, unit, .. } = *self;
        self.starts.offsets().map(move |[at]| (at / unit) as u64..(at + len).div_ceil(unit) as u64)
    }

    /// The same in bits, without the rest of a byte that a packed run starts or ends in.
    pub fn bits(&self) -> impl Iterator<Item = Range<u64>> {
        let (len, bits) = (self.len as u64, 8 / self.unit as u64);
        self.starts.offsets().map(move |[at]| at as u64 * bits..(at as u64 + len) * bits)
    }
}

#[derive(Clone)]
pub struct Offsets<'a, const N: usize> {
    axes: &'a [Axis<N>],
    index: [usize; MAX_RANK],
    at: [usize; N],
    left: usize,
}

impl<const N: usize> Iterator for Offsets<'_, N> {
    type Item = [usize; N];

    #[inline(always)]
    fn next(&mut self) -> Option<[usize; N]> {
        self.left = self.left.checked_sub(1)?;
        let here = self.at;
        for (axis, index) in self.axes.iter().zip(&mut self.index).rev() {
            *index += 1;
            if *index < axis.len {
                self.at = axis.advance(self.at, 1);
                break;
            }
            *index = 0;
            self.at = axis.advance(self.at, (axis.len - 1).wrapping_neg());
        }
        Some(here)
    }
}
