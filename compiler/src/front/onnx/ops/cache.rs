//! Caches of keys and values: a copy of the old one, with each sequence's new positions written
//! into it. The pass `inplace` recognises that, and drops the copy.

use tensim_isa::BinaryOp::{self, Add, Max, Min};
use tensim_isa::DType;

use super::Row;
use super::common::dtype;
use crate::array::{Picks, Role, Value};
use crate::front::onnx::node::{Node, Result, ensure};

pub const ROWS: &[Row] = &[("TensorScatter", 24, tensor_scatter)];

/// Numbers beyond this are clamped to it, so that adding a position to one cannot wrap in i32.
const FAR: i64 = 1 << 30;

/// A position or a length for each sequence of a batch.
#[derive(Clone)]
pub enum PerSequence {
    /// It is known at import, and one for all.
    Same(i64),
    /// A list of i64.
    Each(Value),
}

impl PerSequence {
    pub fn of_input(n: &mut Node, index: usize, batch: u64) -> Result<Self> {
        let (list, name) = (n.input(index)?, &n.proto.input[index]);
        let fits = list.elements() == batch && dtype(&list).is_integer();
        ensure!(fits, "`{name}` must have an integer for each of {batch} sequences, but is {list}");
        if let Ok([first, others @ ..]) = n.known_ints(index).as_deref()
            && others.iter().all(|other| other == first)
            && (-FAR..FAR).contains(first)
        {
            return Ok(Self::Same(*first));
        }
        let list = n.reshape(list, &[batch])?;
        Ok(Self::Each(n.cast(list, DType::I64)?))
    }

    pub fn plus(&self, n: &mut Node, more: i64) -> Result<Self> {
        self.apply(n, Add, &Self::Same(more))
    }

    pub fn apply(&self, n: &mut Node, op: BinaryOp, other: &Self) -> Result<Self> {
        if let (&Self::Same(a), &Self::Same(b)) = (self, other) {
            return Ok(Self::Same(op.on_integers(a, b)));
        }
        let (a, b) = (self.exact(n)?, other.exact(n)?);
        Ok(Self::Each(n.binary(op, a, b)?))
    }

    /// As i32, along the first of `rank` axes.
    pub fn along(&self, n: &mut Node, rank: usize) -> Result {
        let list = self.exact(n)?;
        let list = n.binary(Max, list, -FAR)?;
        let list = n.binary(Min, list, FAR)?;
        let list = n.cast(list, DType::I32)?;
        let list = n.keep(list);
        n.along(list, 0, rank)
    }

    fn exact(&self, n: &mut Node) -> Result {
        match self {
            Self::Same(number) => n.cast((*number).into(), DType::I64),
            Self::Each(list) => Ok(list.clone()),
        }
    }
}

/// A new array with the elements of `x`, which may be written.
pub fn copy(n: &mut Node, x: Value) -> Result {
    let y = n.b.declare(&n.proto.name, dtype(&x), x.shape(), Role::Temporary)?;
    n.b.assign(&y, x)?;
    Ok(y)
}

/// Writes `new` along `axis` of `cache`, from each sequence's own start. A position outside the
/// cache faults, unless the cache is circular.
pub fn write(
    n: &mut Node,
    cache: &Value,
    axis: usize,
    starts: &PerSequence,
    new: Value,
    is_circular: bool,
) -> Result<()> {
    let (room, len) = (cache.shape()[axis], new.shape()[axis]);
    if let &PerSequence::Same(start) = starts
        && (is_circular || (start >= 0 && start as u64 + len <= room))
    {
        let (start, new) = (start.rem_euclid(room.max(1) as i64) as u64, n.keep(new));
        let to_end = len.min(room - start);
        for (to, from, len) in [(start, 0, to_end), (0, to_end, len - to_end)] {
            let place = n.slice(cache.clone(), axis, to, len)?;
            let part = n.slice(new.clone(), axis, from, len)?;
            n.b.assign(&place, part)?;
        }
        return Ok(());
    }
    let (shape, starts) = ([cache.shape()[0], len], starts.exact(n)?);
    let (starts, steps) = (n.along(starts, 0, 2)?, n.positions(DType::I64, &shape, 1)?);
    let places = n.binary(Add, starts, steps)?;
    let function = if is_circular { "floored_mod" } else { "not_negative" };
    let places = n.call(function, [places.into(), (room as i64).into()])?;
    let indices = vec![(0, n.positions(DType::I32, &shape, 0)?), (axis, places)];
    let rows = n.move_axis(new, axis, 1)?;
    Ok(n.b.scatter(cache, Picks { indices, at: 0 }, rows, None)?)
}

fn tensor_scatter(n: &mut Node) -> Result {
    let (cache, update) = (n.input(0)?, n.input(1)?);
    let axis = n.axis(&cache, -2)?;
    ensure!(axis > 0, "the sequence cannot be axis 0, which is the batch");
    let fits = |(at, (new, old))| new == old || (at == axis && new < old);
    let mut lens = update.shape().iter().zip(cache.shape()).enumerate();
    ensure!(update.rank() == cache.rank() && lens.all(fits), "{update} cannot update {cache}");
    let is_circular = n.word("mode", &["linear", "circular"])? == "circular";
    let (batch, mut starts) = (cache.shape()[0], PerSequence::Same(0));
    if let Some(list) = n.optional(2) {
        let is_list = list.shape() == [batch] && dtype(&list).is_integer();
        ensure!(is_list, "{batch} sequences cannot start at {list}");
        starts = PerSequence::of_input(n, 2, batch)?;
    }
    let y = copy(n, cache)?;
    write(n, &y, axis, &starts, update, is_circular)?;
    Ok(y)
}
