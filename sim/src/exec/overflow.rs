//! Finds where finite operands give an infinity or NaN: in a narrow float, or under `--check` in any.
//!
//! Later steps can hide that: a clamp makes it finite again, and so does an integer type. So every
//! run with values looks. A result is scanned at the speed of memory, and its operands only if it
//! has such an element. Infinities that were there before, as in a mask, are no overflow.

use tensim_isa::cost::{Function, Work};
use tensim_isa::num::{self, is_finite};
use tensim_isa::{Arithmetic, DType, Instr, Op, ReduceOp};

use super::companions::Factor;
use super::copy::copy;
use super::nest::Nest;
use super::view::{Bound, MAP_SOURCES, View, ViewMut, indices};
use super::{Cause, Problem, reference};

/// An instruction that made an infinity or NaN from finite operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overflow {
    pub pc: usize,
    /// The type that was too small.
    pub dtype: DType,
}

/// The first overflow of each kind in a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overflows {
    /// In `narrow`, which promises that there is none.
    pub narrowing: Option<Overflow>,
    /// An infinity that `narrow` was given. It is no overflow, but some precisions make it NaN.
    pub infinity: Option<Overflow>,
    /// In an unfused product, which rounds each term to its operands' type before a wider sum.
    pub product: Option<Overflow>,
    /// In any other instruction whose result is a float narrower than f32.
    pub result: Option<Overflow>,
}

#[derive(Default)]
pub(super) struct Lookout {
    pub found: Overflows,
    /// What `dst` held, for an operation that reads it.
    before: Vec<u8>,
}

impl Lookout {
    /// Calls `run`, and notes whether it overflowed. If `is_checked`, that is also returned, and
    /// holds for floats of any width.
    pub fn around(
        &mut self,
        pc: usize,
        op: &Op<'_>,
        bound: &mut Bound<'_>,
        is_checked: bool,
        run: impl FnOnce(&mut Bound<'_>),
    ) -> Result<Option<Problem>, Cause> {
        let wanted = self.found.kind_of(op).filter(|(first, _)| first.is_none());
        if wanted.is_none() && !(is_checked && op.dst.dtype.is_float() && computes(op)) {
            run(bound);
            return Ok(None);
        }
        let (layout, len) = bound.dst.layout.packed();
        if op.accumulates || bound.sources.iter().any(Option::is_none) {
            let growth = len.saturating_sub(self.before.len());
            self.before.try_reserve(growth).map_err(|_| Cause::HostMemory(len))?;
            self.before.resize(self.before.len() + growth, 0);
            copy(&mut ViewMut { layout: &layout, bytes: &mut self.before }, bound.dst.view());
        }
        run(bound);
        let before = View { layout: &layout, bytes: &self.before };
        if all_finite(bound.dst.view()) {
            return Ok(None);
        }
        // Going through a product's terms is slow, and NaNs that came in are the likely cause.
        let is_tainted = || {
            op.product().is_some()
                && !(0..bound.sources.len()).all(|it| all_finite(bound.source(it)))
        };
        if wanted.is_none() && is_tainted() {
            return Ok(None);
        }
        let found = overflowed(op, bound, before);
        if let Some((first, dtype)) = wanted {
            if found.is_some() {
                *first = Some(Overflow { pc, dtype });
            } else if matches!(op.instr, Instr::Narrow { .. })
                && self.found.infinity.is_none()
                && holds(bound.sources[0].unwrap_or(before), f64::is_infinite)
            {
                self.found.infinity = Some(Overflow { pc, dtype });
            }
        }
        Ok(found.filter(|_| is_checked))
    }
}

impl Overflows {
    /// Of those in the program's own types, the one that comes first in its text.
    pub fn first(&self) -> Option<Overflow> {
        self.product.into_iter().chain(self.result).min_by_key(|overflow| overflow.pc)
    }

    /// Where an overflow of this operation would be noted, and in which type it would be.
    fn kind_of(&mut self, op: &Op<'_>) -> Option<(&mut Option<Overflow>, DType)> {
        let dtype = Some(op.dst.dtype).filter(|dtype| dtype.is_float())?;
        if let Instr::Narrow { .. } = op.instr {
            return Some((&mut self.narrowing, dtype));
        } else if let Some(product) = op.product()
            && op.arithmetic == Arithmetic::Unfused
            && (product.a.dtype != dtype || dtype.is_narrow_float())
        {
            return Some((&mut self.product, product.a.dtype));
        }
        (dtype.is_narrow_float() && computes(op)).then_some((&mut self.result, dtype))
    }
}

/// Whether it makes new values, and does not only choose among its operands.
fn computes(op: &Op<'_>) -> bool {
    use Function::{Move, Reduce, Select};
    !matches!(Work::of(op).function, Move | Select | Reduce(ReduceOp::Max | ReduceOp::Min))
}

/// The first element of the result that is not finite, although all that it came from was.
fn overflowed(op: &Op<'_>, bound: &Bound<'_>, before: View<'_>) -> Option<Problem> {
    let (dst, dtype) = (bound.dst.view(), op.dst.dtype);
    let is_finite_at = |view: View<'_>, at| is_finite(view.read(at), view.layout.dtype);
    let source = |index: usize| bound.sources[index % bound.sources.len()].unwrap_or(before);
    let operands = (0..if op.is_elementwise() { bound.sources.len() } else { 0 }).map(source);
    if op.is_elementwise() {
        // In the order of memory, this is many times quicker than the search below.
        let views: [_; 1 + MAP_SOURCES] =
            std::array::from_fn(|at| at.checked_sub(1).map_or(dst, source));
        Nest::unordered(views.map(|view| view.layout)).offsets().find(|&at| {
            let mut finite = views.into_iter().zip(at).map(|(view, at)| is_finite_at(view, at));
            finite.next() == Some(false) && finite.all(|is_finite| is_finite)
        })?;
    }
    let index = indices(&dst.layout.shape).find(|index| {
        let is_finite_in = |view: View<'_>| is_finite_at(view, view.layout.at(index));
        if is_finite_in(dst) || op.accumulates && !is_finite_in(before) {
            return false;
        }
        let mut finite = true;
        match op.product() {
            Some(_) => {
                let dot = op.dot();
                reference::factors(op, bound, index, &mut |a, b| {
                    finite &= is_finite(a, dot.a) && is_finite(b, dot.b);
                });
            }
            None if matches!(op.instr, Instr::Widen { .. }) => {
                let Factor { elements, scale, block, axis, .. } = Factor::of(op, bound, 0);
                let mut at = index.clone();
                at[axis] /= block;
                finite = is_finite_in(elements)
                    && scale.is_some_and(|it| is_finite_at(it, it.layout.at(&at)));
            }
            None if op.is_elementwise() => finite = operands.clone().all(is_finite_in),
            None => reference::terms(op, bound, index, &mut |x| finite &= is_finite(x, dtype)),
        }
        finite
    })?;
    let number = |view: View<'_>| num::text(view.get(&index), view.layout.dtype);
    let (value, operands) = (number(dst), operands.map(number).collect());
    Some(Problem::Nonfinite { dtype, index: index.to_vec(), value, operands })
}

pub(super) fn holds(view: View<'_>, is_wanted: fn(f64) -> bool) -> bool {
    let value = |[at]: [usize; 1]| num::to_f64(view.read(at), view.layout.dtype);
    Nest::unordered([view.layout]).offsets().map(value).any(is_wanted)
}

pub(super) fn all_finite(view: View<'_>) -> bool {
    let (dtype, mut nest) = (view.layout.dtype, Nest::unordered([view.layout]));
    let is_dense = nest.axes.last().is_some_and(|row| row.steps[0] == view.layout.size() as isize);
    let len = view.layout.size() * if is_dense { nest.pop().len } else { 1 };
    nest.offsets().all(|[at]| num::all_finite(&view.bytes[at..at + len], dtype))
}
