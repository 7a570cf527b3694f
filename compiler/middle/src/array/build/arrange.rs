//! Operations that move elements about. They change strides where they can, and copy otherwise.

use tensim_isa::Dims;

use super::map::common_type;
use super::value::Form;
use super::{BuildError, Builder, Result, Value, checked_shape, require};
use crate::array::index::reach;
use crate::array::{ArrayId, Index, Op, View};

impl Value {
    /// Reads an axis as NumPy does: a negative one counts from the last.
    pub fn axis(&self, axis: i64) -> Result<usize> {
        let rank = self.rank() as i64;
        require!((-rank..rank).contains(&axis), Argument, "{self} has no axis {axis}");
        Ok(axis.rem_euclid(rank) as usize)
    }

    /// The longest stride along an axis of any view that stands for it.
    pub(super) fn stride(&self, axis: usize) -> u64 {
        let views = self.expr().into_iter().flat_map(|expr| expr.reads());
        let strides = views.map(|view| view.strides[axis].unsigned_abs());
        strides.fold(self.shape[axis + 1..].iter().product(), u64::max)
    }

    pub(super) fn len(&self, axis: usize) -> Result<u64> {
        Ok(self.shape[self.axis(axis as i64)?])
    }
}

impl Builder {
    /// Repeats a value to fill `shape`. Its work is done once, at its own shape.
    pub fn broadcast(&mut self, value: Value, shape: &[u64]) -> Result<Value> {
        if *value.shape == *shape {
            return Ok(value);
        }
        let shape = checked_shape(shape)?;
        let mut pairs = value.shape.iter().rev().zip(shape.iter().rev());
        let fits = value.rank() <= shape.len() && pairs.all(|(from, to)| from == to || *from == 1);
        require!(fits, Shape, "the shape {:?} does not broadcast to {shape:?}", value.shape);
        if value.elements() == shape.iter().product::<u64>() {
            return self.reshape(value, &shape);
        }
        let (_, value) = self.settle(value)?;
        let value = self.keep(value, "");
        self.restride(value, &shape, |view| view.broadcast(&shape).expect("it fits"))
    }

    pub fn reshape(&mut self, value: Value, shape: &[u64]) -> Result<Value> {
        let shape = checked_shape(shape)?;
        let (from, to) = (value.elements(), shape.iter().product::<u64>());
        require!(from == to, Shape, "cannot reshape {from} elements to {shape:?}, which has {to}");
        let (dtype, mut value) = self.settle(value)?;
        let (old_shape, old_lengths) = (value.shape.clone(), value.lengths.clone());
        let lengths = if from == 0 {
            Some(Default::default())
        } else {
            old_lengths.reshaped(&old_shape, &shape)
        };
        let lengths = lengths.ok_or_else(|| {
            let rule = "an axis whose length varies cannot be split, or joined to another";
            BuildError::Shape(format!("cannot reshape {value}: {rule}"))
        })?;
        if let Some(expr) = value.expr() {
            if expr.reads().iter().all(|view| view.reshape(&shape).is_some()) {
                return self.restride(value, &shape, |view| view.reshape(&shape).expect("it can"));
            }
            value = Value::op(dtype, old_shape.clone(), Op::Map(value.into_expr()));
        }
        match value.into_form() {
            op @ Form::Op(..) => Ok(Value::new(dtype, shape, op).with(lengths)),
            parts => {
                let whole = self.keep(Value::new(dtype, old_shape, parts), "");
                self.reshape(whole, &shape)
            }
        }
    }

    /// Makes dimension `order[i]` the `i`th.
    pub fn transpose(&mut self, value: Value, order: &[usize]) -> Result<Value> {
        let rank = value.rank();
        let is_complete = order.len() == rank && (0..rank).all(|axis| order.contains(&axis));
        require!(is_complete, Argument, "{order:?} does not name each of {rank} axes once");
        let shape: Dims<u64> = order.iter().map(|&axis| value.shape[axis]).collect();
        self.restride(value, &shape, |view| view.permute(order))
    }

    /// Takes `len` indices along `axis`, `step` apart from `start`. All must exist on every trip.
    pub fn slice(
        &mut self,
        value: Value,
        axis: usize,
        start: &Index,
        len: u64,
        step: i64,
    ) -> Result<Value> {
        let size = value.len(axis)?;
        require!(step != 0, Argument, "a slice's step cannot be 0");
        let mut shape = value.shape.clone();
        shape[axis] = len;
        if len == 0 {
            return self.restride(value, &shape, |view| view.slice(axis, 0, 0, 1));
        }
        let (starts, along) = (self.range_of(start), reach(0, [(&len, &step)].into_iter()));
        let low = starts.start().saturating_add(*along.start());
        let high = starts.end().saturating_add(*along.end());
        let worst = if low < 0 { low } else { high };
        let is_inside = low >= 0 && high < i128::from(size);
        require!(is_inside, Shape, "index {worst} is outside axis {axis}, of length {size}");
        if value.lengths.of(axis).is_some() {
            let last = start.clone().plus(&(len as i64 - 1).into(), step.max(0));
            self.check_within(&value, axis, last, 1)?;
        } else if len == size && step == 1 {
            return Ok(value);
        }
        self.check_sweep(start, value.stride(axis))?;
        let steps = self.settled(start).steps;
        self.restride(value, &shape, |view| {
            view.moving(axis, &steps).slice(axis, start.first as u64, len, step)
        })
    }

    /// Elements of a literal or a whole array, counted in row-major order from `start`, with a length and a
    /// stride for each axis. All must exist on every trip.
    pub fn strided(&self, array: &Value, start: &Index, axes: &[(Index, i64)]) -> Result<Value> {
        let (lens, strides): (Vec<_>, Vec<_>) = axes.iter().cloned().unzip();
        let (lens, lengths) = self.extents(&lens);
        self.check_sweep(start, 1)?;
        lengths.iter().try_for_each(|(at, it)| self.check_sweep(it, strides[at].unsigned_abs()))?;
        let (shape, dtype) = (checked_shape(&lens)?, array.dtype().expect("an array has a type"));
        let Some(view) = array.view() else { return Ok(Value { shape, lengths, ..array.clone() }) };
        let flat = View::whole(view.array, &[view.elements()]).moving(0, &start.steps);
        let strides = strides.into_iter().collect();
        let part = View { offset: start.first, shape, strides, lengths, ..flat };
        let (low, high) = part.reach_given(|end| self.range_of(end)).into_inner();
        require!(low >= 0 && high < view.elements().into(), Shape, "it reads outside {array}");
        Ok(Value::read(dtype, part))
    }

    /// Takes one index along `axis`, and drops the axis.
    pub fn pick(&mut self, value: Value, axis: usize, index: &Index) -> Result<Value> {
        let value = self.slice(value, axis, index, 1, 1)?;
        let mut shape = value.shape.clone();
        shape.remove(axis);
        self.reshape(value, &shape)
    }

    pub fn concat(&mut self, values: Vec<Value>, axis: usize) -> Result<Value> {
        require!(!values.is_empty(), Argument, "there is nothing to concatenate");
        values[0].len(axis)?;
        let (dtype, first) = (common_type(&values), values[0].shape.clone());
        let mut corner: Dims<u64> = first.iter().map(|_| 0).collect();
        let mut parts = vec![];
        for value in self.all_typed(values, dtype)? {
            let shape = value.shape.clone();
            let agree = shape.len() == first.len()
                && (0..shape.len()).all(|other| other == axis || shape[other] == first[other]);
            require!(agree, Shape, "the shapes {first:?} and {shape:?} differ off axis {axis}");
            parts.push((corner.clone(), value));
            corner[axis] = corner[axis].saturating_add(shape[axis]);
        }
        let mut shape = first;
        shape[axis] = corner[axis];
        Ok(Value::new(dtype, checked_shape(&shape)?, Form::Parts(parts)))
    }

    /// Surrounds a value with the scalar `fill`: `widths[axis]` is how much before and after.
    pub fn pad(&mut self, value: Value, widths: &[[u64; 2]], fill: Value) -> Result<Value> {
        let (rank, given) = (value.rank(), widths.len());
        require!(given == rank, Argument, "{value} needs padding for {rank} axes, not {given}");
        require!(fill.elements() == 1, Shape, "padding is one value, not {fill}");
        let padded = value.shape.iter().zip(widths);
        let padded =
            padded.map(|(&len, widths)| widths.iter().fold(len, |a, &b| a.saturating_add(b)));
        checked_shape(&Vec::from_iter(padded))?;
        let (dtype, mut value) = self.settle(value)?;
        let fill = self.typed(fill, dtype)?;
        let fill = self.reshape(fill, &[])?;
        let fill = self.keep(fill, "");
        for (axis, widths) in widths.iter().enumerate().rev().filter(|(_, w)| **w != [0, 0]) {
            let [before, after] = widths.map(|width| {
                let mut shape = value.shape.clone();
                shape[axis] = width;
                self.broadcast(fill.clone(), &shape)
            });
            value = self.concat(vec![before?, value, after?], axis)?;
        }
        Ok(value)
    }

    /// Changes every view that an element-wise value reads to one of `shape`.
    pub(super) fn restride(
        &mut self,
        value: Value,
        shape: &[u64],
        change: impl Fn(View) -> View,
    ) -> Result<Value> {
        let own = View {
            lengths: value.lengths.clone(),
            ..View::whole(ArrayId::from_u32(0), &value.shape)
        };
        let (dtype, mut expr) = self.expr(value)?;
        for view in expr.reads_mut() {
            *view = change(view.clone());
        }
        Ok(Value::new(dtype, checked_shape(shape)?, Form::Map(expr)).with(change(own).lengths))
    }
}
