//! Reductions along axes and over windows, and scans.

use tensim_isa::{DType, Dims, Number, ReduceOp, Window};

use super::{BuildError, Builder, MAX_ELEMENTS, Result, Value, checked_shape, require, scalar};
use crate::array::Op;

impl Builder {
    /// Reduces along `axes`, which stay as dimensions of 1 if `keepdims`. Sums and products are
    /// made in `acc`, or else in the usual accumulator; `max` and `min` keep the type.
    pub fn reduce(
        &mut self,
        op: ReduceOp,
        value: Value,
        axes: &[usize],
        keepdims: bool,
        acc: Option<DType>,
    ) -> Result<Value> {
        let mut written = value.shape.clone();
        for (position, &axis) in axes.iter().enumerate() {
            require!(!axes[..position].contains(&axis), Argument, "axis {axis} is named twice");
            written[value.axis(axis as i64)?] = 1;
        }
        let kept = (0..value.rank()).filter(|axis| keepdims || !axes.contains(axis));
        let shape: Dims<u64> = kept.map(|axis| written[axis]).collect();
        let lengths = value.lengths.moved(|axis| Some(axis).filter(|axis| !axes.contains(axis)));
        let (dtype, value) = self.accumulator(op, value, acc)?;
        let result = match value.elements() {
            0 => Value::filled(dtype, written, op.identity(dtype)),
            _ => Value::op(dtype, written, Op::Reduce { op, src: self.view(value)?, init: None }),
        };
        self.reshape(result.with(lengths), &shape)
    }

    /// Continues the reductions in `init` with `value`, along each axis that is 1 in `init`. The
    /// two have one type and one rank.
    pub fn reduce_onto(&mut self, op: ReduceOp, value: Value, init: Value) -> Result<Value> {
        let (dtype, init) = self.settle(init)?;
        let (shape, value) = (init.shape.clone(), self.typed(value, dtype)?);
        let lengths = init.lengths.clone();
        let op = Op::Reduce { op, src: self.view(value)?, init: Some(self.view(init)?) };
        Ok(Value::op(dtype, shape, op).with(lengths))
    }

    /// Keeps each step of a reduction along `axis`, in the type that [`reduce`](Self::reduce) would.
    pub fn scan(
        &mut self,
        op: ReduceOp,
        value: Value,
        axis: usize,
        acc: Option<DType>,
    ) -> Result<Value> {
        let (len, shape) = (value.len(axis)?, value.shape.clone());
        let (dtype, value) = self.accumulator(op, value, acc)?;
        if len == 1 || value.elements() == 0 {
            return self.cast(value, dtype);
        }
        let lengths = value.lengths.clone();
        Ok(Value::op(dtype, shape, Op::Scan { op, src: self.view(value)?, axis }).with(lengths))
    }

    /// Reduces each window of `value (N, C, H, W)`, in the type that [`reduce`](Self::reduce) would.
    /// Padding holds `fill`, or else the reduction's starting value.
    pub fn pool(
        &mut self,
        op: ReduceOp,
        value: Value,
        window: Window,
        fill: Option<Number>,
        acc: Option<DType>,
    ) -> Result<Value> {
        require!(value.rank() == 4, Shape, "a pool takes an NCHW input");
        let shape = windows(&value, value.shape[1], &window)?;
        let (dtype, value) = self.accumulator(op, value, acc)?;
        let identity = op.identity(dtype);
        let fill = fill.map_or(Ok(identity), |fill| scalar::literal(fill, dtype))?;
        Ok(Value::op(dtype, shape, Op::Pool { op, src: self.view(value)?, window, fill }))
    }

    /// The type in which to reduce a value, and the value made fit for it: `bool`s are counted.
    fn accumulator(
        &mut self,
        op: ReduceOp,
        value: Value,
        acc: Option<DType>,
    ) -> Result<(DType, Value)> {
        let (mut from, mut value) = self.settle(value)?;
        super::map::has_arithmetic(from)?;
        let grows = matches!(op, ReduceOp::Sum | ReduceOp::Prod);
        if grows && from == DType::Bool {
            (from, value) = (DType::U8, self.cast(value, DType::U8)?);
        }
        let dtype = acc.unwrap_or(if grows { from.accumulator() } else { from });
        require!(dtype.holds(from), Type, "cannot reduce {from} in {dtype}");
        Ok((dtype, value))
    }
}

/// The shape that a window writes as it slides over `image (N, C, H, W)`.
pub(super) fn windows(image: &Value, channels: u64, window: &Window) -> Result<Dims<u64>> {
    let Window { size, stride, dilation, before, after } = *window;
    for (what, [rows, columns]) in [("size", size), ("stride", stride), ("dilation", dilation)] {
        require!(rows > 0 && columns > 0, Argument, "a window's {what} must be at least 1");
    }
    let largest = [size, stride, dilation, before, after].concat().into_iter().max();
    require!(largest <= Some(MAX_ELEMENTS), Argument, "a window's numbers are at most 2^48");
    let [rows, columns] = [0, 1].map(|axis| {
        let len = image.shape[2 + axis];
        window.outputs(axis, len).filter(|_| len > 0).ok_or_else(|| {
            let what = ["rows", "columns"][axis];
            BuildError::Shape(format!("the window does not fit in {len} {what} and their padding"))
        })
    });
    checked_shape(&[image.shape[0], channels, rows?, columns?])
}
