//! Steps that several operators share.

use std::ops::Range;

use tensim_isa::{BinaryOp, DType, Number, Round};

use crate::array::{Index, Value};
use crate::front::arr::Item;
use crate::front::onnx::node::{LIBRARY, MAX_LIST, Node, Result, ensure};
use crate::front::onnx::proto::AttributeKind;

/// Every tensor of a graph has a type.
pub fn dtype(x: &Value) -> DType {
    x.dtype().expect("only literals are untyped")
}

/// `numbers`, if it has one of the type of `x` for each element of a row of `x`.
pub fn for_columns(numbers: Value, x: &Value) -> Result {
    let fits = numbers.shape() == [x.shape()[x.axis(-1)?]] && dtype(&numbers) == dtype(x);
    ensure!(fits, "the rows of {x} cannot take {numbers}");
    Ok(numbers)
}

pub fn axes(x: &Value, axes: &[i64]) -> Result<Vec<usize>> {
    let found = axes.iter().map(|&axis| Ok(x.axis(axis)?)).collect::<Result<Vec<_>>>()?;
    let is_new = |(position, axis)| !found[..position].contains(axis);
    ensure!(found.iter().enumerate().all(is_new), "the axes {axes:?} repeat");
    Ok(found)
}

/// The axes that are named, once or more, in order.
pub fn axis_set(x: &Value, axes: &[i64]) -> Result<Vec<usize>> {
    let found = axes.iter().map(|&axis| Ok(x.axis(axis)?)).collect::<Result<Vec<_>>>()?;
    Ok((0..x.rank()).filter(|axis| found.contains(axis)).collect())
}

pub fn axis_list(axes: impl IntoIterator<Item = usize>) -> Item {
    Item::list(axes.into_iter().map(|axis| axis as i64))
}

pub fn lengths(numbers: &[i64]) -> Result<Vec<u64>> {
    ensure!(numbers.iter().all(|&number| number >= 0), "the sizes {numbers:?} are negative");
    Ok(numbers.iter().map(|&number| number as u64).collect())
}

/// The shape of a tensor that must have `N` dimensions.
pub fn dims<const N: usize>(x: &Value) -> Result<[u64; N]> {
    Ok(x.shape().try_into().map_err(|_| format!("{x} must have {N} dimensions"))?)
}

impl Node<'_, '_> {
    /// Calls the function of the operator's own name. Its first parameters are the node's `inputs`,
    /// and the others its attributes. Narrow floats are widened, and the result is rounded once.
    pub fn formula(&mut self, inputs: usize) -> Result {
        let from = dtype(&self.input(0)?);
        let inputs = (0..inputs).map(|index| self.widen(self.input(index)?));
        let inputs = inputs.collect::<Result<_>>()?;
        let y = self.formula_of(inputs)?;
        if dtype(&y).is_float() { self.cast(y, from) } else { Ok(y) }
    }

    /// Calls the function of the operator's own name on `operands`, and then its attributes.
    pub fn formula_of(&mut self, operands: Vec<Value>) -> Result {
        let function = &*self.proto.op_type;
        let mut given: Vec<_> = operands.into_iter().map(|x| Some(x.into())).collect();
        for name in LIBRARY.parameters(function).skip(given.len()) {
            given.push(self.argument(name)?);
        }
        Ok(LIBRARY.call(self.b, function, given)?)
    }

    /// Applies a function of floats to `x`, and gives the result its type. Narrow floats are
    /// widened for it. Integers go through f64, and are truncated.
    pub fn in_floats(
        &mut self,
        x: Value,
        apply: impl FnOnce(&mut Self, Value) -> Result,
    ) -> Result {
        let to = dtype(&x);
        let (within, round) = match to.is_float() {
            true => (to.accumulator(), Round::Even),
            false => (DType::F64, Round::Zero),
        };
        let x = self.cast(x, within)?;
        let y = apply(self, x)?;
        Ok(self.b.convert(y, to, round, false, None)?)
    }

    /// Gives sums the type of their terms. Integers wrap, as if they had been added in it.
    pub fn narrow_sums(&mut self, sums: Value, to: DType) -> Result {
        let sums = self.low_bits(sums, to)?;
        self.cast(sums, to)
    }

    /// The value that the low bits of an integer have in the type `to`, to which the machine would
    /// saturate it. Anything else stays as it is.
    pub fn low_bits(&mut self, x: Value, to: DType) -> Result {
        let from = dtype(&x);
        let range = to.range().filter(|_| from.is_integer() && to.is_integer() && !to.holds(from));
        let Some((least, most)) = range.map(|range| range.into_inner()) else { return Ok(x) };
        let x = self.cast(x, if to == DType::U32 { DType::I64 } else { from.accumulator() })?;
        let above = self.binary(BinaryOp::Sub, x, least)?;
        let low = self.binary(BinaryOp::And, above, most - least)?;
        self.binary(BinaryOp::Add, low, least)
    }

    fn argument(&self, name: &str) -> Result<Option<Item>> {
        Ok(match self.any_attribute(name) {
            Some(found) if found.kind == AttributeKind::Int as i32 => Some(found.i.into()),
            Some(found) if found.kind == AttributeKind::Ints as i32 => {
                Some(Item::list(found.ints.iter().copied()))
            }
            _ => self.float(name)?.map(Item::from),
        })
    }

    /// Makes a float at least f32.
    pub fn widen(&mut self, x: Value) -> Result {
        let from = dtype(&x);
        if from.is_float() { self.cast(x, from.accumulator()) } else { Ok(x) }
    }

    pub fn cast(&mut self, x: Value, to: DType) -> Result {
        Ok(self.b.cast(x, to)?)
    }

    pub fn binary(&mut self, op: BinaryOp, a: Value, b: impl Into<Value>) -> Result {
        Ok(self.b.binary(op, a, b.into())?)
    }

    pub fn reshape(&mut self, x: Value, shape: &[u64]) -> Result {
        Ok(self.b.reshape(x, shape)?)
    }

    pub fn transpose(&mut self, x: Value, order: &[usize]) -> Result {
        Ok(self.b.transpose(x, order)?)
    }

    pub fn keep(&mut self, x: Value) -> Value {
        self.b.keep(x, "")
    }

    pub fn slice(&mut self, x: Value, axis: usize, start: u64, len: u64) -> Result {
        Ok(self.b.slice(x, axis, &Index::from(start as i64), len, 1)?)
    }

    /// Takes one index along an axis, and drops the axis.
    pub fn pick(&mut self, x: Value, axis: usize, index: i64) -> Result {
        Ok(self.b.pick(x, axis, &index.into())?)
    }

    /// Lays a tensor's elements along `axis` of `rank` dimensions.
    pub fn along(&mut self, x: Value, axis: usize, rank: usize) -> Result {
        ensure!(axis < rank, "a tensor of {rank} dimensions has no axis {axis}");
        let mut shape = vec![1; rank];
        shape[axis] = x.elements();
        self.reshape(x, &shape)
    }

    /// Replaces one axis by several.
    pub fn split_axis(&mut self, x: Value, axis: usize, lens: &[u64]) -> Result {
        let shape = [&x.shape()[..axis], lens, &x.shape()[axis + 1..]].concat();
        self.reshape(x, &shape)
    }

    /// Replaces several axes by one.
    pub fn merge_axes(&mut self, x: Value, axes: Range<usize>) -> Result {
        let mut shape = x.shape().to_vec();
        let merged = shape.drain(axes.clone()).product();
        shape.insert(axes.start, merged);
        self.reshape(x, &shape)
    }

    /// Adds an axis of length 1.
    pub fn insert_axis(&mut self, x: Value, axis: usize) -> Result {
        self.merge_axes(x, axis..axis)
    }

    pub fn move_axis(&mut self, x: Value, from: usize, to: usize) -> Result {
        let mut order: Vec<usize> = (0..x.rank()).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        self.transpose(x, &order)
    }

    /// Repeats each index of an axis `times` over, in place.
    pub fn repeat(&mut self, x: Value, axis: usize, times: u64) -> Result {
        let mut shape = x.shape().to_vec();
        let x = self.split_axis(x, axis, &[shape[axis], 1])?;
        let mut wide = x.shape().to_vec();
        wide[axis + 1] = times;
        let x = self.b.broadcast(x, &wide)?;
        shape[axis] *= times;
        self.reshape(x, &shape)
    }

    /// A constant whose element at each row-major index is given.
    pub fn table(&mut self, dtype: DType, shape: &[u64], at: impl Fn(u64) -> Number) -> Result {
        let elements = shape.iter().fold(1, |elements: u64, &len| elements.saturating_mul(len));
        ensure!(elements <= MAX_LIST, "it needs a table of more than 2^24 elements");
        let name = format!("{}.", self.proto.name);
        Ok(self.b.constant(&name, dtype, shape, (0..elements).map(at))?)
    }

    /// The indices of `axis` of `shape`, laid along it.
    pub fn positions(&mut self, dtype: DType, shape: &[u64], axis: usize) -> Result {
        let positions = self.table(dtype, &[shape[axis]], |index| Number::Int(index as i64))?;
        self.along(positions, axis, shape.len())
    }

    /// Takes `len` indices along an axis: as a view if they are evenly spaced or evenly repeated.
    pub fn take(&mut self, x: Value, axis: usize, len: u64, at: impl Fn(u64) -> i64) -> Result {
        ensure!(len <= MAX_LIST, "it needs a table of more than 2^24 elements");
        let size = x.shape()[axis];
        let (first, step) = match len {
            0 => (0, 1),
            1 => (at(0), 1),
            _ => (at(0), at(1) - at(0)),
        };
        if step != 0 && (1..len).all(|index| at(index) - at(index - 1) == step) {
            return Ok(self.b.slice(x, axis, &first.into(), len, step)?);
        }
        if let Some(times) = len.checked_div(size).filter(|times| times * size == len)
            && (0..len).all(|index| at(index) as u64 == index / times)
        {
            return self.repeat(x, axis, times);
        }
        let indices = self.table(DType::I32, &[len], |index| Number::Int(at(index)))?;
        Ok(self.b.gather(x, indices, axis)?)
    }
}

/// The type in which an operator of several steps works.
pub fn widened(dtype: DType) -> DType {
    if dtype.is_float() { dtype.accumulator() } else { dtype }
}
