//! Reading and writing the elements that arrays of indices pick.
//!
//! The machine picks along one axis. Several become one that steps through the array's own elements
//! at the greatest common divisor of their strides, so the table is never copied.

use std::cmp::Reverse;

use tensim_isa::{BinaryOp, CompareOp, DType, Dims, UnaryOp, num};

use super::map::{accepts, common_shape, common_type};
use super::{Builder, Result, Value, checked_shape, require};
use crate::array::{ArrayId, Func, Op, View};
use crate::gcd;

/// NumPy's advanced indexing. A negative index wraps once, and any other out of range faults.
#[derive(Clone, Debug)]
pub struct Picks {
    /// One or more axes of a table, each with its indices. They broadcast together.
    pub indices: Vec<(usize, Value)>,
    /// How many of the other axes come before those of the indices, in what is picked.
    pub at: usize,
}

impl Picks {
    /// The axes of a table that have no indices.
    fn others(&self, rank: usize) -> Vec<usize> {
        (0..rank).filter(|&axis| self.indices.iter().all(|pick| pick.0 != axis)).collect()
    }

    fn check_fixed(&self, table: &Value) -> Result<()> {
        for value in self.indices.iter().map(|pick| &pick.1).chain([table]) {
            require!(
                value.lengths.is_empty(),
                Shape,
                "these indices need fixed shapes, unlike {value}"
            );
        }
        Ok(())
    }

    /// The shape of the indices, and that of what they pick from `table`.
    fn shapes(&self, table: &Value) -> Result<[Dims<u64>; 2]> {
        let common = common_shape(self.indices.iter().map(|pick| pick.1.shape()))?;
        let mut shape: Vec<_> = self.others(table.rank()).iter().map(|&a| table.shape[a]).collect();
        shape.splice(self.at..self.at, common.iter().copied());
        for (axis, indices) in &self.indices {
            let dtype = common_type(std::slice::from_ref(indices));
            require!(dtype.is_integer(), Type, "indices must be integers, not {dtype}");
            let has_rows = table.len(*axis)? > 0 || shape.contains(&0);
            require!(has_rows, Shape, "an empty axis has nothing for indices to pick");
        }
        Ok([common, checked_shape(&shape)?])
    }
}

impl Builder {
    /// Replaces `axis` of `table` by the axes of `indices`, as NumPy's `take` does.
    pub fn gather(&mut self, table: Value, indices: Value, axis: usize) -> Result<Value> {
        let rows = table.len(axis)?;
        let (dtype, table) = self.settle(table)?;
        let (index_type, indices) = self.settle(indices)?;
        require!(index_type.is_integer(), Type, "indices must be integers, not {index_type}");
        let shape = [&table.shape[..axis], &indices.shape, &table.shape[axis + 1..]].concat();
        let shape = checked_shape(&shape)?;
        require!(rows > 0 || shape.contains(&0), Shape, "cannot gather from an empty axis");
        require!(table.lengths.is_empty(), Shape, "indices pick only from an array of fixed shape");
        let lengths = indices.lengths.moved(|own| Some(axis + own));
        let op = Op::Gather { table: self.view(table)?, indices: self.view(indices)?, axis };
        Ok(Value::op(dtype, shape, op).with(lengths))
    }

    /// The elements of `table` that `picks` name.
    pub fn gather_axes(&mut self, table: Value, mut picks: Picks) -> Result<Value> {
        let (dtype, table) = self.settle(table)?;
        let [_, shape] = picks.shapes(&table)?;
        match &picks.indices[..] {
            &[(axis, _)] if axis == picks.at => self.gather(table, picks.indices.remove(0).1, axis),
            _ if shape.contains(&0) => Ok(Value::filled(dtype, shape, 0)),
            _ => {
                picks.check_fixed(&table)?;
                let picks = self.bounds_checked(&table.shape, picks)?;
                self.gather_inside(table, picks)
            }
        }
    }

    /// The same, for indices that are sure to lie between 0 and the length of their axis.
    pub(super) fn gather_inside(&mut self, table: Value, picks: Picks) -> Result<Value> {
        let (dtype, table) = self.settle(table)?;
        let (table, at) = (self.view(table)?, picks.at);
        let (table, rows) = self.merge_axes(&table, picks)?;
        self.gather(Value::read(dtype, table), rows, at)
    }

    /// Writes `value`, broadcast if need be, to the elements of `table` that `picks` name. It goes
    /// in row-major order of the indices, so of two equal ones the later stays. With an `update`,
    /// each element is instead combined with what the table holds by then.
    pub fn scatter(
        &mut self,
        table: &Value,
        mut picks: Picks,
        value: Value,
        update: Option<BinaryOp>,
    ) -> Result<()> {
        let (dtype, view) = self.writable(table)?;
        let [common, shape] = picks.shapes(table)?;
        picks.check_fixed(table)?;
        update.map_or(Ok(()), |op| accepts(Func::Binary(op), dtype))?;
        let value = self.typed(value, dtype)?;
        let value = self.stretch(value, &shape, &Default::default())?;
        if shape.contains(&0) {
            return Ok(());
        }
        // The indices' axes go first, and the others in the order in which they lie in memory.
        let mut others: Vec<_> = picks.others(table.rank()).into_iter().enumerate().collect();
        others.sort_by_key(|&(_, axis)| Reverse(view.strides[axis].unsigned_abs()));
        let in_value =
            others.iter().map(|&(at, _)| if at < picks.at { at } else { at + common.len() });
        let order: Vec<_> = (picks.at..picks.at + common.len()).chain(in_value).collect();
        let value = self.transpose(value, &order)?;
        let order = picks.indices.iter().map(|pick| pick.0).chain(others.iter().map(|it| it.1));
        let view = view.permute(&order.collect::<Vec<_>>());
        picks.indices.iter_mut().enumerate().for_each(|(axis, pick)| pick.0 = axis);
        picks.at = 0;

        let (table, rows) = match picks.indices.len() {
            1 => (view, picks.indices.remove(0).1),
            _ => self.separate_rows(&view, picks)?,
        };
        let count = rows.elements();
        let rows = self.reshape(rows, &[count])?;
        let value = self.reshape(value, &[&[count], &table.shape[1..]].concat())?;
        self.scatter_rows(Value::read(dtype, table), rows, value, update)
    }

    /// Merges the leading axes that `picks` name into one whose rows share no element, as a
    /// destination's must not. In `y[rows, .., columns]` that takes the axis between them too.
    fn separate_rows(&mut self, table: &View, picks: Picks) -> Result<(View, Value)> {
        let mut picks = self.bounds_checked(&table.shape, picks)?;
        while merged(table, &picks).overlaps_itself() {
            for (_, indices) in &mut picks.indices {
                *indices = self.reshape(indices.clone(), &[indices.shape(), &[1]].concat())?;
            }
            let axis = picks.indices.len();
            picks.indices.push((axis, self.positions(table.shape[axis])?));
        }
        self.merge_axes(table, picks)
    }

    fn scatter_rows(
        &mut self,
        table: Value,
        indices: Value,
        rows: Value,
        update: Option<BinaryOp>,
    ) -> Result<()> {
        let (dtype, view) = self.writable(&table)?;
        let (rows, acc) = match update {
            None => (rows, false),
            Some(BinaryOp::Add) => (rows, true),
            // An integer's negation may wrap, and `--check` would then judge another sum.
            Some(BinaryOp::Sub) if dtype.is_float() => (self.unary(UnaryOp::Neg, rows)?, true),
            Some(op) => return self.update_in_turn(table, indices, rows, op),
        };
        let (indices, src) =
            (self.unaliased(indices, view.array)?, self.unaliased(rows, view.array)?);
        let (indices, src) = (self.view(indices)?, self.view(src)?);
        self.emit(view.clone(), Op::Scatter { table: view, src, indices, acc });
        Ok(())
    }

    /// The machine only adds as it scatters. Any other update is a loop that takes one row at a
    /// time, since the next index may be the same.
    fn update_in_turn(
        &mut self,
        table: Value,
        indices: Value,
        rows: Value,
        op: BinaryOp,
    ) -> Result<()> {
        let array = self.writable(&table)?.1.array;
        let (indices, rows) = (self.unaliased(indices, array)?, self.unaliased(rows, array)?);
        self.repeat(indices.elements(), |this, trip| {
            let index = this.slice(indices, 0, trip, 1, 1)?;
            let row = this.slice(rows, 0, trip, 1, 1)?;
            let held = this.gather(table.clone(), index.clone(), 0)?;
            let row = this.binary(op, held, row)?;
            this.scatter_rows(table, index, row, None)
        })
    }

    /// A kept value that no write to `array` changes.
    fn unaliased(&mut self, value: Value, array: ArrayId) -> Result<Value> {
        if value.reads(array) { self.copy(value, "") } else { Ok(self.keep(value, "")) }
    }

    /// Counts every index from the start of its axis, and makes the run fault at one that lies
    /// outside, which would otherwise land in the next row of a merged axis.
    fn bounds_checked(&mut self, lens: &[u64], Picks { indices, at }: Picks) -> Result<Picks> {
        let mut checked = vec![];
        for (axis, indices) in indices {
            let (dtype, indices) = self.settle(indices)?;
            let (indices, len) = (self.keep(indices, ""), lens[axis]);
            let is_inside = |bits| (0..len as i64).contains(&num::to_i64(bits, dtype));
            if self.known(&indices).is_some_and(|known| known.bits().all(is_inside)) {
                checked.push((axis, indices));
                continue;
            }
            // A lookup in one zero, repeated along the axis, faults with the source's own numbers.
            let within = index_type_for(len);
            let zeros = Value::filled(within, checked_shape(&[len])?, 0);
            let zero = self.gather(zeros, indices.clone(), 0)?;
            let indices = self.cast(indices, within)?;
            let indices = self.keep(indices, "");
            let is_negative = self.compare(CompareOp::Lt, indices.clone(), 0.into())?;
            let wrap = self.select(is_negative, (len as i64).into(), zero)?;
            checked.push((axis, self.binary(BinaryOp::Add, indices, wrap)?));
        }
        Ok(Picks { indices: checked, at })
    }

    /// The [`merged`] table, and the indices into its new axis.
    fn merge_axes(&mut self, table: &View, picks: Picks) -> Result<(View, Value)> {
        let view = merged(table, &picks);
        checked_shape(&view.shape)?;
        let (within, step) = (index_type_for(view.shape[picks.at]), view.strides[picks.at]);
        let mut rows = Value::from((table.offset - view.offset) / step);
        for (axis, indices) in picks.indices {
            let indices = self.cast(indices, within)?;
            let offset =
                self.binary(BinaryOp::Mul, indices, (stride(table, axis) / step).into())?;
            rows = self.binary(BinaryOp::Add, offset, rows)?;
        }
        Ok((view, rows))
    }
}

/// The usual integer type, or a wider one if that cannot count to `len`.
pub(super) fn index_type_for(len: u64) -> DType {
    if i32::try_from(len).is_ok() { DType::I32 } else { DType::I64 }
}

/// `table` with one axis in place of those that `picks` name, which has all their elements and
/// perhaps others between them.
fn merged(table: &View, picks: &Picks) -> View {
    let (mut step, mut below, mut extent) = (0, 0, 0);
    for &(axis, _) in &picks.indices {
        let distance = stride(table, axis) * (table.shape[axis] as i64 - 1);
        step = gcd(step, stride(table, axis).unsigned_abs());
        (below, extent) = (below + distance.min(0), extent + distance.unsigned_abs());
    }
    let mut view = table.clone().permute(&picks.others(table.shape.len()));
    view.offset += below;
    view.shape.insert(picks.at, extent / step.max(1) + 1);
    view.strides.insert(picks.at, step.max(1) as i64);
    view
}

/// That of an axis of length 1 may be anything, and must not count.
fn stride(view: &View, axis: usize) -> i64 {
    if view.shape[axis] > 1 { view.strides[axis] } else { 0 }
}
