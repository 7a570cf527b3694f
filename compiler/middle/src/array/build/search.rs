//! Where the largest or the smallest elements lie.
//!
//! All of it is maps and reductions by `max` and `min`, which give the same result in tiles of any
//! size. A tie goes to the lower index, so each search is two: for the best value, and then for the
//! least index that has it.

use tensim_isa::BinaryOp::{Add, And, Mul, Or};
use tensim_isa::CompareOp::{Eq, Gt, Lt, Ne};
use tensim_isa::{DType, ReduceOp, UnaryOp};

use super::pick::index_type_for;
use super::{Builder, Picks, Result, Value, checked_shape, require};
use crate::array::{Index, Op, Role, View};

/// A shorter row is searched whole by `top_k`: gathering its best blocks would cost more than it saves.
const LONG_ROW: u64 = 1024;
/// Nor is there much to gain from shorter blocks than this.
const SHORTEST_BLOCK: u64 = 4;

impl Builder {
    /// 0, 1, ..., `len` - 1, made on the machine. They are i32 unless they need i64.
    pub fn positions(&mut self, len: u64) -> Result<Value> {
        let positions = Value::op(index_type_for(len), checked_shape(&[len])?, Op::Iota);
        Ok(self.keep(positions, ""))
    }

    /// The [`positions`](Self::positions) of `axis` of `shape`, laid along it.
    pub fn positions_along(&mut self, shape: &[u64], axis: usize) -> Result<Value> {
        let mut line = vec![1; shape.len()];
        line[axis] = shape[axis];
        let positions = self.positions(shape[axis])?;
        self.reshape(positions, &line)
    }

    /// The same for an axis of a value, whose length may vary.
    pub(super) fn positions_of(&mut self, value: &Value, axis: usize) -> Result<Value> {
        let positions = self.positions_along(&value.shape, axis)?;
        let (shape, lengths) =
            (positions.shape.clone(), value.lengths.moved(|it| (it == axis).then_some(it)));
        self.restride(positions, &shape, |view| View { lengths: lengths.clone(), ..view })
    }

    /// The position along `axis` of the first extreme that `op` finds, or of the `last`. A NaN is
    /// the extreme, and -0 equals +0. The axis stays, with a length of 1.
    pub fn locate(&mut self, op: ReduceOp, x: Value, axis: usize, last: bool) -> Result<Value> {
        let len = x.len(axis)?;
        require!(len > 0, Shape, "an empty axis has no extreme");
        let has_some = self.least(&x.extent(axis)) > 0;
        require!(
            has_some,
            Shape,
            "in some run or on some trip axis {axis} would be empty, and have no extreme"
        );
        let (dtype, x) = self.settle(x)?;
        let x = self.keep(x, "");
        let best = self.reduce(op, x.clone(), &[axis], true, None)?;
        let mut is_best = self.compare(Eq, x.clone(), best)?;
        if dtype.is_float() {
            let is_nan = self.compare(Ne, x.clone(), x.clone())?;
            is_best = self.binary(Or, is_best, is_nan)?;
        }
        let positions = self.positions_of(&x, axis)?;
        let (pick, other) = if last { (ReduceOp::Max, 0) } else { (ReduceOp::Min, len as i64) };
        let found = self.select(is_best, positions, other.into())?;
        self.reduce(pick, found, &[axis], true, None)
    }

    /// The `k` largest or smallest elements along `axis`, the best first, and their positions.
    /// A NaN is larger than any number, and -0 equals +0.
    pub fn top_k(&mut self, x: Value, k: u64, axis: usize, largest: bool) -> Result<[Value; 2]> {
        let len = x.len(axis)?;
        require!(k <= len, Shape, "an axis of length {len} has no top {k}");
        let (dtype, x) = self.settle(x)?;
        let mut shape = x.shape.clone();
        shape[axis] = k;
        if shape.contains(&0) {
            return Ok(
                [dtype, index_type_for(len)].map(|dtype| Value::filled(dtype, shape.clone(), 0))
            );
        }
        let (rank, rows) = (x.rank(), x.elements() / len);
        let mut order: Vec<_> = (0..rank).collect();
        order[axis..].rotate_left(1);
        let x = self.transpose(x, &order)?;
        let x = self.reshape(x, &[rows, len])?;
        let x = self.keep(x, "");

        let mut keys = self.keys(x.clone())?;
        if !largest {
            keys = self.unary(UnaryOp::Not, keys)?;
        }
        let places = self.best_places(keys, k)?;
        let values = self.of_each_row(x, places.clone())?;

        shape[axis..].rotate_left(1);
        order.sort_unstable();
        order[axis..].rotate_right(1);
        let [values, places] = [values, places].map(|result| {
            let result = self.reshape(result, &shape)?;
            self.transpose(result, &order)
        });
        Ok([values?, places?])
    }

    /// Integers in the order of `x`, which compare simply where floats have NaNs.
    fn keys(&mut self, x: Value) -> Result<Value> {
        let (dtype, x) = self.settle(x)?;
        let wide = dtype.accumulator();
        let x = self.cast(x, wide)?;
        if !dtype.is_float() {
            return Ok(x);
        }
        let integer = if wide == DType::F64 { DType::I64 } else { DType::I32 };
        let bits = self.bitcast(x, integer)?;
        let bits = self.keep(bits, "");
        let magnitude = self.binary(And, bits.clone(), (!least(integer)).into())?;
        let negated = self.unary(UnaryOp::Neg, magnitude)?;
        let is_negative = self.compare(Lt, bits.clone(), 0.into())?;
        self.select(is_negative, negated, bits)
    }

    /// The places of the `k` largest keys in each row.
    ///
    /// They all lie in the `k` blocks of the row that have the largest maxima. So a long row is read
    /// once for those, and only `2 √(k × length)` keys are read `k` times.
    fn best_places(&mut self, keys: Value, k: u64) -> Result<Value> {
        let (dtype, keys) = self.settle(keys)?;
        let (rows, len) = (keys.shape[0], keys.shape[1]);
        let block = (len / k).isqrt().next_power_of_two();
        let blocks = len.div_ceil(block);
        // Padding must not take the places past what their type can count.
        let is_countable = index_type_for(blocks * block) == index_type_for(len);
        if k == 1 || len < LONG_ROW || block < SHORTEST_BLOCK || !is_countable {
            let places = self.positions(len)?;
            return self.one_by_one(keys, places, k);
        }
        let keys = self.pad(keys, &[[0, 0], [0, blocks * block - len]], least(dtype).into())?;
        let keys = self.reshape(keys, &[rows, blocks, block])?;
        let keys = self.keep(keys, "");
        let maxima = self.reduce(ReduceOp::Max, keys.clone(), &[2], false, None)?;
        let numbers = self.positions(blocks)?;
        let chosen = self.one_by_one(maxima, numbers, k)?;

        let keys = self.of_each_row(keys, chosen.clone())?;
        let keys = self.reshape(keys, &[rows, k * block])?;
        let chosen = self.reshape(chosen, &[rows, k, 1])?;
        let (chosen, inner) = (self.cast(chosen, index_type_for(len))?, self.positions(block)?);
        let firsts = self.binary(Mul, chosen, (block as i64).into())?;
        let inner = self.cast(inner, index_type_for(len))?;
        let places = self.binary(Add, firsts, inner)?;
        let places = self.reshape(places, &[rows, k * block])?;
        self.one_by_one(keys, places, k)
    }

    /// The `places` of the `k` largest `keys` in each row. Each trip of a loop finds the best of
    /// those that rank below the last one found, so the keys never change.
    fn one_by_one(&mut self, keys: Value, places: Value, k: u64) -> Result<Value> {
        let ((key_type, keys), (place_type, places)) = (self.settle(keys)?, self.settle(places)?);
        let (keys, places) = (self.keep(keys, ""), self.keep(places, ""));
        let (name, rows) = (format!("{}.", self.origin.name), keys.shape[0]);
        // Row 0 of each ranks above every key. A trip reads one row and writes the next, so no
        // dependence keeps its statements from sharing a layer.
        let mut list = |dtype, first: i64| {
            let list = self.declare(&name, dtype, &[k + 1, rows, 1], Role::Temporary)?;
            let head = self.pick(list.clone(), 0, &0.into())?;
            self.assign(&head, first.into()).map(|()| list)
        };
        let (found_keys, found) = (list(key_type, !least(key_type))?, list(place_type, -1)?);
        self.repeat(k, |this, trip| {
            let last_key = this.pick(found_keys.clone(), 0, trip)?;
            let last_place = this.pick(found.clone(), 0, trip)?;
            let is_less = this.compare(Lt, keys.clone(), last_key.clone())?;
            let is_tied = this.compare(Eq, keys.clone(), last_key)?;
            let is_later = this.compare(Gt, places.clone(), last_place)?;
            let is_next = this.binary(And, is_tied, is_later)?;
            let is_left = this.binary(Or, is_less, is_next)?;
            let is_left = this.keep(is_left, "");

            let left = this.select(is_left.clone(), keys.clone(), least(key_type).into())?;
            let key = this.reduce(ReduceOp::Max, left, &[1], true, None)?;
            let key = this.keep(key, "");
            let has_key = this.compare(Eq, keys, key.clone())?;
            let is_best = this.binary(And, is_left, has_key)?;
            let best = this.select(is_best, places, (!least(place_type)).into())?;
            let place = this.reduce(ReduceOp::Min, best, &[1], true, None)?;

            let next = Index { first: 1, ..trip.clone() };
            for (list, item) in [(&found_keys, key), (&found, place)] {
                let row = this.pick(list.clone(), 0, &next)?;
                this.assign(&row, item)?;
            }
            Ok(())
        })?;
        let found = self.slice(found, 0, &1.into(), k, 1)?;
        let found = self.reshape(found, &[k, rows])?;
        self.transpose(found, &[1, 0])
    }

    /// `table[r, places[r, j]]`.
    fn of_each_row(&mut self, table: Value, places: Value) -> Result<Value> {
        let rows = self.positions_along(places.shape(), 0)?;
        self.gather_inside(table, Picks { indices: vec![(0, rows), (1, places)], at: 0 })
    }
}

/// Of a signed integer type, whose greatest value is the complement of this.
fn least(dtype: DType) -> i64 {
    *dtype.range().expect("it is an integer").start()
}
