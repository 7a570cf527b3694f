//! Operators that choose elements by indices or by position.

use tensim_isa::BinaryOp::{Add, Mul, Sub};
use tensim_isa::{CompareOp, DType, row_major};

use super::Row;
use super::common::dtype;
use crate::array::{Picks, Value};
use crate::front::onnx::node::{Failure, Node, Result, ensure};

pub const ROWS: &[Row] = &[
    ("Gather", 1, gather),
    ("GatherElements", 11, gather_elements),
    ("GatherND", 11, gather_nd),
    ("ReverseSequence", 10, reverse_sequence),
    ("OneHot", 9, one_hot),
    ("Trilu", 14, trilu),
];

fn inside(index: i64, len: u64) -> Result<i64> {
    let len = len as i64;
    ensure!((-len..len).contains(&index), "index {index} is outside an axis of length {len}");
    Ok(index.rem_euclid(len))
}

fn gather(n: &mut Node) -> Result {
    let (x, indices) = (n.input(0)?, n.input(1)?);
    let axis = n.axis(&x, 0)?;
    let known = match n.known_ints(1) {
        Err(Failure::Unknown(..)) => return Ok(n.b.gather(x, indices, axis)?),
        known => known?.into_iter().map(|index| inside(index, x.shape()[axis])),
    };
    let known = known.collect::<Result<Vec<_>>>()?;
    let y = n.take(x, axis, indices.elements(), |index| known[index as usize])?;
    n.split_axis(y, axis, indices.shape())
}

/// Indices into an axis of `len` as i64, with the negative ones counted from its end.
pub fn from_start(n: &mut Node, indices: Value, len: u64) -> Result {
    ensure!(dtype(&indices).is_integer(), "indices must be integers");
    let indices = n.cast(indices, DType::I64)?;
    let is_negative = n.b.compare(CompareOp::Lt, indices.clone(), 0.into())?;
    let wrapped = n.binary(Add, indices.clone(), len as i64)?;
    Ok(n.b.select(is_negative, wrapped, indices)?)
}

/// Gathers from the first axes of `x`, each by its own indices. They broadcast together.
pub fn gather_leading(n: &mut Node, x: Value, indices: Vec<Value>) -> Result {
    let (lens, rest) = x.shape().split_at(indices.len());
    let rows: u64 = lens.iter().product();
    let mut flat = Value::literal(DType::I64, 0);
    for ((index, &len), stride) in indices.into_iter().zip(lens).zip(row_major(lens)) {
        // An index past its own axis must not land in the next: it goes past them all, and faults.
        let index = n.keep(index);
        let beyond =
            n.call("bounded", [index.into(), (len as i64).into(), (rows as i64).into()])?;
        let offset = n.binary(Mul, beyond, stride)?;
        flat = n.binary(Add, offset, flat)?;
    }
    let shape = [&[rows], rest].concat();
    let table = n.reshape(x, &shape)?;
    Ok(n.b.gather(table, flat, 0)?)
}

/// The second input: tuples of indices into axes of `lens`. They are checked now if they are known.
fn indices(n: &Node, lens: &[u64]) -> Result {
    let indices = n.input(1)?;
    if n.b.known(&indices).is_some() {
        for (index, &len) in n.known_ints(1)?.into_iter().zip(lens.iter().cycle()) {
            inside(index, len)?;
        }
    }
    Ok(indices)
}

/// For each of its indices, the element of `x` that lies there along `axis`, and at the index's own
/// place along the other axes.
pub fn element_picks(n: &mut Node, x: &Value) -> Result<Picks> {
    let axis = n.axis(x, 0)?;
    let chosen = indices(n, &[x.shape()[axis]])?;
    let fits = |other| other == axis || chosen.shape()[other] <= x.shape()[other];
    ensure!(chosen.rank() == x.rank() && (0..x.rank()).all(fits), "{chosen} cannot index {x}");
    let indices = (0..x.rank()).map(|other| match other == axis {
        true => Ok((other, chosen.clone())),
        false => Ok((other, n.positions(DType::I32, chosen.shape(), other)?)),
    });
    Ok(Picks { indices: indices.collect::<Result<_>>()?, at: 0 })
}

fn gather_elements(n: &mut Node) -> Result {
    let x = n.input(0)?;
    let picks = element_picks(n, &x)?;
    Ok(n.b.gather_axes(x, picks)?)
}

/// An input with the length, at most `steps`, of each sequence of a batch, as i32.
pub fn sequence_lengths(n: &mut Node, index: usize, batch: u64, steps: u64) -> Result {
    let lens = n.input(index)?;
    ensure!(lens.shape() == [batch], "{batch} sequences cannot have the lengths {lens}");
    if n.b.known(&lens).is_some() {
        let wrong = n.known_ints(index)?.into_iter().find(|&len| len as u64 > steps);
        wrong.map_or(Ok(()), |len| Err(format!("{steps} steps have no sequence of {len}")))?;
    }
    // Looking each up among the possible ones makes the run fault at any other.
    let (possible, lens) = (n.positions(DType::I32, &[steps + 1], 0)?, n.cast(lens, DType::I64)?);
    let lens = gather_leading(n, possible, vec![lens])?;
    Ok(n.keep(lens))
}

fn reverse_sequence(n: &mut Node) -> Result {
    let x = n.input(0)?;
    let (time, batch) = (n.int("time_axis")?.unwrap_or(0), n.int("batch_axis")?.unwrap_or(1));
    ensure!(matches!((time, batch), (0, 1) | (1, 0)), "time and the batch must be axes 0 and 1");
    let (time, batch) = (x.axis(time)?, x.axis(batch)?);
    let shape = &x.shape()[..2];
    let lens = sequence_lengths(n, 1, shape[batch], shape[time])?;
    let (lens, mut indices) = (n.cast(lens, DType::I64)?, vec![]);
    for axis in 0..2 {
        indices.push(n.positions(DType::I64, shape, axis)?);
    }
    let lens = n.along(lens, batch, 2)?;
    indices[time] = n.call("reversed", [indices[time].clone().into(), lens.into()])?;
    gather_leading(n, x, indices)
}

/// The slices of `x` that a list of index tuples names, within each of its first `batch` axes.
pub fn tuple_picks(n: &mut Node, x: &Value, batch: usize) -> Result<Picks> {
    let tuples = n.input(1)?;
    let misfit = || format!("{tuples} cannot index {x}");
    let (&depth, list) = tuples.shape().split_last().ok_or_else(misfit)?;
    let lens = x.shape().get(batch..).and_then(|rest| rest.get(..depth as usize));
    let is_batched = |_: &&[u64]| depth > 0 && list.starts_with(&x.shape()[..batch]);
    let lens = lens.filter(is_batched).ok_or_else(misfit)?;
    let tuples = indices(n, lens)?;
    let indices = (0..batch + lens.len()).map(|axis| match axis.checked_sub(batch) {
        Some(part) => Ok((axis, n.pick(tuples.clone(), list.len(), part as i64)?)),
        None => Ok((axis, n.positions(DType::I32, list, axis)?)),
    });
    Ok(Picks { indices: indices.collect::<Result<_>>()?, at: 0 })
}

fn gather_nd(n: &mut Node) -> Result {
    let (x, batch) = (n.input(0)?, n.int("batch_dims")?.unwrap_or(0) as usize);
    let picks = tuple_picks(n, &x, batch)?;
    Ok(n.b.gather_axes(x, picks)?)
}

fn one_hot(n: &mut Node) -> Result {
    let (indices, depth, values) = (n.input(0)?, n.known_floats(1)?, n.input(2)?);
    ensure!(depth.len() == 1 && depth[0] >= 1.0, "the depth must be one positive number");
    let depth = depth[0] as u64;
    let mut shape = [indices.shape(), &[1]].concat();
    let indices = n.reshape(indices, &shape)?;
    let axis = n.axis(&indices, -1)?;
    shape[axis..].rotate_right(1);
    let indices = n.reshape(indices, &shape)?;
    shape[axis] = depth;
    let positions = n.positions(DType::I64, &shape, axis)?;
    let mut indices = n.b.convert(indices, DType::I64, tensim_isa::Round::Zero, false, None)?;
    if n.opset >= 11 {
        indices = from_start(n, indices, depth)?;
    }
    let is_hot = n.b.compare(CompareOp::Eq, indices, positions)?;
    let values = n.reshape(values, &[2])?;
    let [off, on] = [0, 1].map(|index| n.pick(values.clone(), 0, index));
    Ok(n.b.select(is_hot, on?, off?)?)
}

/// How far each element of a matrix lies above its diagonal.
pub fn diagonals(n: &mut Node, shape: [u64; 2]) -> Result {
    let rows = n.positions(DType::I32, &shape, 0)?;
    let columns = n.positions(DType::I32, &shape, 1)?;
    n.binary(Sub, columns, rows)
}

fn trilu(n: &mut Node) -> Result {
    let x = n.input(0)?;
    let shape = [x.shape()[x.axis(-2)?], x.shape()[x.axis(-1)?]];
    let k = n.optional(1).map_or(Ok(0.into()), |k| n.reshape(k, &[]))?;
    let (k, diagonals) = (n.cast(k, DType::I32)?, diagonals(n, shape)?);
    let op = if n.flag("upper", true)? { CompareOp::Ge } else { CompareOp::Le };
    let is_kept = n.b.compare(op, diagonals, k)?;
    Ok(n.b.select(is_kept, x, 0.into())?)
}
