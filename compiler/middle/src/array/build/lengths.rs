//! Arguments, and the axes whose lengths vary with them or with loops.

use std::ops::Range;

use tensim_isa::{BinaryOp, Dims};

use super::map::common_shape;
use super::{BuildError, Builder, MAX_ELEMENTS, Result, Value, require};
use crate::array::{Argument, Counters, Index, Item, Lengths, View};

/// Each takes a register for the whole run.
const MAX_ARGUMENTS: usize = 8;

impl Builder {
    /// Adds an argument, outside every loop. Like a loop's counter, it takes its type from where it
    /// is used, and makes an [`Index`].
    pub fn argument(&mut self, name: &str, range: Range<i64>) -> Result<Value> {
        let (at, Range { start, end }) = (self.program.arguments.len(), range.clone());
        require!(self.outer.is_empty(), Argument, "an argument is declared outside every loop");
        require!(at < MAX_ARGUMENTS, Argument, "a program has at most {MAX_ARGUMENTS} arguments");
        require!(start < end, Argument, "the range {start}..{end} is empty");
        let is_small = start.unsigned_abs().max(end.unsigned_abs()) <= MAX_ELEMENTS;
        require!(is_small, Argument, "an argument's range must lie within ±2^48");
        make_room(&mut self.program.body, at);
        self.program.arguments.push(Argument { name: name.into(), range });
        self.counters = Counters::new(&self.program.arguments, &[]);
        Ok(Value::from(&Index { first: start, ..Index::counter(at) }))
    }

    pub fn has_arguments(&self) -> bool {
        !self.program.arguments.is_empty()
    }

    /// The length of an axis, as a number.
    pub fn length(&mut self, value: &Value, axis: usize) -> Result<Value> {
        let extent = value.extent(axis);
        match self.least(&extent) {
            ..0 => self.binary(BinaryOp::Max, Value::from(&extent), 0.into()),
            _ => Ok(Value::from(&extent)),
        }
    }

    /// Takes the indices from `start` up to `start + extent` along `axis`. Where `extent` varies,
    /// both ends must lie within the axis in every run and on every trip.
    pub fn range(
        &mut self,
        value: Value,
        axis: usize,
        start: &Index,
        extent: &Index,
    ) -> Result<Value> {
        value.len(axis)?;
        let extent = &self.settled(extent);
        if let Some(len) = extent.fixed() {
            return self.slice(value, axis, start, len.max(0) as u64, 1);
        } else if start.fixed() == Some(0) && *extent == value.extent(axis) {
            return Ok(value);
        }
        for end in [Some(start.clone()), start.clone().plus(extent, 1)] {
            self.check_within(&value, axis, end, 0)?;
        }
        if *self.range_of(extent).end() <= 0 {
            return self.slice(value, axis, start, 0, 1);
        }
        [start, extent].into_iter().try_for_each(|it| self.check_sweep(it, value.stride(axis)))?;
        let (mut shape, start) = (value.shape.clone(), self.settled(start));
        shape[axis] = self.counters.capacity(extent);
        self.restride(value, &shape, |view| {
            let mut view = view.moving(axis, &start.steps);
            view = view.slice(axis, start.first as u64, shape[axis], 1);
            view.lengths.set(axis, Some(extent.clone()));
            view
        })
    }

    /// Refuses an `index` that can be negative, or come within `margin` of the end of `axis`.
    /// `None` is one that has overflowed.
    pub(super) fn check_within(
        &self,
        value: &Value,
        axis: usize,
        index: Option<Index>,
        margin: i128,
    ) -> Result<()> {
        let room = index.as_ref().and_then(|index| value.extent(axis).plus(index, -1));
        let Some((index, room)) = index.zip(room) else {
            return Err(BuildError::Shape("this range is too long".into()));
        };
        let (low, high) = self.range_of(&index).into_inner();
        let what = if margin == 0 { "an end of this range" } else { "this index" };
        require!(low >= 0, Shape, "{what} can be {low}, which is before the start of axis {axis}");
        let past = match value.lengths.of(axis) {
            Some(_) => format!("pass the end of axis {axis}, whose length varies"),
            None => format!(
                "reach {high}, past the end of axis {axis}, of length {}",
                value.shape[axis]
            ),
        };
        require!(self.least(&room) >= margin, Shape, "{what} can {past}");
        Ok(())
    }

    /// Reverses an axis.
    pub fn flip(&mut self, value: Value, axis: usize) -> Result<Value> {
        let Some(length) = value.lengths.of(axis).cloned() else {
            let len = value.len(axis)?;
            return self.slice(value, axis, &Index::from(len as i64 - 1), len, -1);
        };
        let shape = value.shape.clone();
        self.restride(value, &shape, |view| {
            let mut view = view.moving(axis, &length.steps);
            view.offset += (length.first - 1) * view.strides[axis];
            view.strides[axis] *= -1;
            view
        })
    }

    /// The shape and the lengths of a value whose axes are this long.
    pub fn extents(&self, lens: &[Index]) -> Extents {
        let (mut shape, mut lengths) = Extents::default();
        for len in lens.iter().map(|len| self.settled(len)) {
            let fixed = len.fixed().map(|len| len.max(0) as u64);
            shape.push(fixed.unwrap_or_else(|| self.counters.capacity(&len)));
            lengths.set(shape.len() - 1, fixed.is_none().then_some(len));
        }
        (shape, lengths)
    }

    /// [`broadcast`](Self::broadcast), to a shape of which some `lengths` vary.
    pub fn stretch(&mut self, value: Value, shape: &[u64], lengths: &Lengths) -> Result<Value> {
        if let Some(added) = shape.len().checked_sub(value.rank()) {
            for axis in (0..value.rank()).filter(|&axis| value.shape[axis] != 1) {
                let agree = value.lengths.of(axis) == lengths.of(added + axis);
                require!(
                    agree,
                    Shape,
                    "axis {axis} of {value} is not as long as it must be in every run and on every trip"
                );
            }
        }
        let value = self.broadcast(value, shape)?;
        if value.lengths == *lengths {
            return Ok(value);
        }
        self.restride(value, shape, |view| View { lengths: lengths.clone(), ..view })
    }
}

/// Renumbers the counters of loops that have been closed, so that a new argument's comes `at` its
/// place before them.
fn make_room(items: &mut [Item], at: usize) {
    let shift = |steps: &mut Vec<i64>| {
        if steps.len() > at {
            steps.insert(at, 0);
        }
    };
    for item in items {
        match item {
            Item::Loop { limits, body, .. } => {
                limits.iter_mut().for_each(|limit| shift(&mut limit.steps));
                make_room(body, at);
            }
            Item::Statement(statement) => statement.views_mut().for_each(|view| {
                shift(&mut view.moves);
                view.lengths.iter_mut().for_each(|length| shift(&mut length.steps));
            }),
        }
    }
}

/// The shape and the lengths to which values broadcast, once each has lost its last `inner` axes.
/// [`Builder::stretch`] refuses a value whose own lengths differ.
pub(super) fn common_extents<'a>(
    values: impl IntoIterator<Item = &'a Value> + Clone,
    inner: usize,
) -> Result<(Dims<u64>, Lengths)> {
    let rank = |value: &Value| value.rank().saturating_sub(inner);
    let shape = common_shape(values.clone().into_iter().map(|it| &it.shape[..rank(it)]));
    let shape = shape.map_err(|error| {
        match values.clone().into_iter().all(|it| it.lengths.is_empty()) {
            true => error,
            false => BuildError::Shape(
                "these do not broadcast together in every run and on every trip".into(),
            ),
        }
    })?;
    let lengths = values.into_iter().flat_map(|value| {
        let outer = value.lengths.iter().filter(move |(axis, _)| *axis < rank(value));
        let added = shape.len() - rank(value);
        outer.map(move |(axis, length)| (added + axis, length.clone()))
    });
    let lengths = lengths.collect();
    Ok((shape, lengths))
}

/// A shape, and those of its lengths that vary.
pub(super) type Extents = (Vec<u64>, Lengths);

/// The extents of a batch of matrices, whose rows and columns are as long as the given axes.
pub(super) fn matrices(
    (batch, lengths): &(Dims<u64>, Lengths),
    sides: [(&Value, usize); 2],
) -> Extents {
    let (mut shape, mut lengths) = (batch.to_vec(), lengths.clone());
    for (value, axis) in sides {
        lengths.set(shape.len(), value.lengths.of(axis).cloned());
        shape.push(value.shape[axis]);
    }
    (shape, lengths)
}
