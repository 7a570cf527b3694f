//! Arguments, and the axes whose lengths they set.

use std::ops::Range;

use tensim_isa::{BinaryOp, Dims};

use super::map::common_shape;
use super::{BuildError, Builder, MAX_ELEMENTS, Result, Value, require};
use crate::array::ir::visit_mut;
use crate::array::{Argument, Index, Lengths, View};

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
        // Its counter comes before those of the loops that have been closed.
        visit_mut(&mut self.program.body, &mut |statement| {
            let moving = statement.views_mut().filter(|view| view.moves.len() > at);
            moving.for_each(|view| view.moves.insert(at, 0));
        });
        let argument = Argument { name: name.into(), range };
        self.trips.push(argument.count());
        self.program.arguments.push(argument);
        let steps = (0..=at).map(|counter| i64::from(counter == at)).collect();
        Ok(Value::from(&Index { first: start, steps }))
    }

    pub fn has_arguments(&self) -> bool {
        !self.program.arguments.is_empty()
    }

    /// Whether a loop's counter changes `index`, and not only the arguments.
    pub fn varies_in_loops(&self, index: &Index) -> bool {
        index.steps.len() > self.program.arguments.len()
    }

    /// The least value of `index`, in any run and on any trip.
    pub fn least(&self, index: &Index) -> i128 {
        *index.range(&self.trips).start()
    }

    /// The length of an axis, as a number.
    pub fn length(&mut self, value: &Value, axis: usize) -> Result<Value> {
        let extent = value.extent(axis);
        match self.least(&extent) {
            ..0 => self.binary(BinaryOp::Max, Value::from(&extent), 0.into()),
            _ => Ok(Value::from(&extent)),
        }
    }

    /// Takes the indices from `start` up to `start + extent` along `axis`. The arguments may set
    /// `extent`, and both ends must then lie within the axis in every run.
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
        let is_steady = !self.varies_in_loops(extent);
        require!(is_steady, Shape, "the length of this range depends on a loop variable");
        for end in [Some(start.clone()), start.clone().plus(extent, 1)] {
            self.check_within(&value, axis, end, 0)?;
        }
        let most = *extent.range(&self.trips).end();
        if most <= 0 {
            return self.slice(value, axis, start, 0, 1);
        }
        let (mut shape, start) = (value.shape.clone(), self.settled(start));
        shape[axis] = most.max(2) as u64;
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
        let (low, high) = index.range(&self.trips).into_inner();
        let what = if margin == 0 { "an end of this range" } else { "this index" };
        require!(low >= 0, Shape, "{what} can be {low}, which is before the start of axis {axis}");
        let past = match value.lengths.of(axis) {
            Some(_) => format!("pass the end of axis {axis}, whose length a run sets"),
            None => format!(
                "reach {high}, past the end of axis {axis}, of length {}",
                value.shape[axis]
            ),
        };
        require!(self.least(&room) >= margin, Shape, "{what} can {past}");
        Ok(())
    }

    /// Without the steps of counters that take one value, of which no bound says anything.
    pub(super) fn settled(&self, index: &Index) -> Index {
        let steps = self.trips.iter().zip(&index.steps);
        let steps = steps.map(|(&count, &step)| if count > 1 { step } else { 0 }).collect();
        Index::from(index.first).plus(&Index { first: 0, steps }, 1).expect("it adds to zeros")
    }

    /// [`broadcast`](Self::broadcast), to a shape of which a run sets some `lengths`.
    pub(super) fn stretch(
        &mut self,
        value: Value,
        shape: &[u64],
        lengths: &Lengths,
    ) -> Result<Value> {
        if let Some(added) = shape.len().checked_sub(value.rank()) {
            for axis in (0..value.rank()).filter(|&axis| value.shape[axis] != 1) {
                let agree = value.lengths.of(axis) == lengths.of(added + axis);
                require!(
                    agree,
                    Shape,
                    "axis {axis} of {value} is not as long as it must be in every run"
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
            false => BuildError::Shape("these do not broadcast together in every run".into()),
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

/// A shape, and those of its lengths that a run sets.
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
