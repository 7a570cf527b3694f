//! Regions, and the ranges that they share with slices and loops.

use tensim_diag::Span;

use super::item::refusal;
use super::scope::Meaning;
use super::{Lowering, Result, error, fail};
use crate::array::{BuildError, Builder, Index, Value};
use crate::front::arr::ast::{ExprId, ExprKind, Range, Subscript};

/// `len` indices, `step` apart from `start`. Where `len` varies, `step` is 1.
#[derive(Clone, PartialEq, Eq)]
pub struct Run {
    pub start: Index,
    pub len: Index,
    pub step: i64,
}

impl Run {
    /// How many indices it has, for what needs the same number in every run.
    pub fn count(&self, span: Span) -> Result<u64> {
        let unknown = || error(span, "the length of this range must be known at compile time");
        Ok(self.len.fixed().ok_or_else(unknown)? as u64)
    }

    /// Those elements of a value, along `axis`.
    pub fn cut(
        &self,
        builder: &mut Builder,
        value: Value,
        axis: usize,
    ) -> std::result::Result<Value, BuildError> {
        match self.len.fixed() {
            Some(len) => builder.slice(value, axis, &self.start, len as u64, self.step),
            None => builder.range(value, axis, &self.start, &self.len),
        }
    }
}

#[derive(Clone)]
pub struct Region {
    runs: Vec<Run>,
    /// What the enclosing `@`s add.
    offset: Vec<i64>,
    span: Span,
}

impl Region {
    pub fn rank(&self) -> usize {
        self.runs.len()
    }

    pub fn same_as(&self, other: &Self) -> bool {
        self.runs == other.runs && self.offset == other.offset
    }

    pub fn moved(&self, offset: &[i64]) -> Self {
        let offset = self.offset.iter().zip(offset).map(|(a, b)| a.saturating_add(*b)).collect();
        Self { offset, ..self.clone() }
    }
}

impl Lowering<'_> {
    /// An index that must not be an array. Along an axis of known `size`, a fixed negative one
    /// counts from the end.
    pub(super) fn position(&mut self, expr: ExprId, size: Option<&Index>) -> Result<Index> {
        Ok(wrapped(self.operand(expr)?.index()?, size))
    }

    /// A range along an axis of known `size` may leave out its ends.
    pub(super) fn run(&mut self, range: &Range, size: Option<&Index>) -> Result<Run> {
        let (start, extent, step) = self.ends(range, size)?;
        let len = match extent.fixed() {
            Some(extent) => ((extent.max(0) as u64).div_ceil(step as u64) as i64).into(),
            None if step > 1 => {
                return fail(range.span, "a range whose length varies takes no step");
            }
            None => extent,
        };
        Ok(Run { start, len, step })
    }

    /// Where a range starts, how far its end lies after that, and its step.
    pub(super) fn ends(
        &mut self,
        range: &Range,
        size: Option<&Index>,
    ) -> Result<(Index, Index, i64)> {
        let mut bound = |expr: Option<ExprId>, default: Option<Index>| match (expr, default) {
            (Some(expr), _) => self.position(expr, size),
            (None, Some(default)) => Ok(default),
            (None, None) => fail(range.span, "this range needs both its ends"),
        };
        let start = bound(range.start, size.and(Some(0.into())))?;
        let end = bound(range.end, size.cloned())?;
        let step = range.step.map_or(Ok(1), |step| self.operand(step)?.integer())?;
        if step < 1 {
            let message = format!("a step must be at least 1, not {step}");
            return Err(error(range.span, message).help("`flip` reverses an array").into());
        }
        match end.plus(&start, -1) {
            Some(extent) => Ok((start, extent, step)),
            None => fail(range.span, "this range is too long"),
        }
    }

    pub(super) fn region(&mut self, subscripts: &[Subscript], span: Span) -> Result<Region> {
        if let [Subscript::One(only)] = subscripts
            && let ExprKind::Name(name) = self.exprs[*only].kind
            && let Meaning::Region(region) = self.lookup(name)?
        {
            return Ok(Region { span, ..region });
        }
        let runs = subscripts.iter().map(|subscript| match subscript {
            Subscript::One(index) => {
                Ok(Run { start: self.position(*index, None)?, len: 1.into(), step: 1 })
            }
            Subscript::Range(range) => self.run(range, None),
        });
        let runs = runs.collect::<Result<Vec<_>>>()?;
        Ok(Region { offset: vec![0; runs.len()], runs, span })
    }

    /// Cuts a whole array down to the region in force. In one that is read, the axes that NumPy
    /// would broadcast are left to do so.
    pub(super) fn place(&mut self, mut value: Value, span: Span, is_read: bool) -> Result<Value> {
        let Some(region) = &self.region else { return Ok(value) };
        let labels = [(span, value.to_string()), (region.span, "under this region".into())];
        let missing = region.rank().checked_sub(value.rank());
        let Some(missing) = missing.filter(|&missing| is_read || missing == 0) else {
            let message = format!("the region has {} dimensions, unlike {value}", region.rank());
            return Err(error(span, message).label(region.span, "").into());
        };
        let axes = region.runs.iter().zip(&region.offset).skip(missing);
        for (axis, (run, &offset)) in axes.enumerate() {
            if is_read && value.shape()[axis] == 1 && offset == 0 {
                continue;
            }
            let start =
                Index { first: run.start.first.saturating_add(offset), ..run.start.clone() };
            let cut = Run { start, ..run.clone() }.cut(&mut self.builder, value, axis);
            value = cut.map_err(|cause| refusal(cause, span, &labels))?;
        }
        Ok(value)
    }

    /// Refuses `what`, which is not element-wise, under a region.
    pub(super) fn outside_region(&self, span: Span, what: &str) -> Result<()> {
        let Some(region) = &self.region else { return Ok(()) };
        let error = error(span, format!("{what} is not element-wise"))
            .label(region.span, "under this region")
            .help("do it outside the region, and name any result with `let`");
        Err(error.into())
    }
}

pub fn wrapped(index: Index, size: Option<&Index>) -> Index {
    match (index.fixed(), size) {
        (Some(first @ ..0), Some(size)) if size.fixed().is_none_or(|size| -size <= first) => {
            size.clone().plus(&index, 1).unwrap_or(index)
        }
        _ => index,
    }
}
