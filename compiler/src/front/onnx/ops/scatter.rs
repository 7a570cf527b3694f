//! Operators that copy a tensor, and then write to the places that indices pick.

use tensim_isa::BinaryOp::{Add, And, Div, Max, Min, Mul, Or, Shr};
use tensim_isa::{BinaryOp, DType};

use super::Row;
use super::common::dtype;
use super::index::{element_picks, tuple_picks};
use crate::array::{Picks, Role, Value};
use crate::front::onnx::node::{Node, Result, ensure};

pub const ROWS: &[Row] = &[
    ("Scatter", 9, scatter_elements),
    ("ScatterElements", 11, scatter_elements),
    ("ScatterND", 11, scatter_nd),
    ("TensorScatter", 24, tensor_scatter),
];

fn scatter_elements(n: &mut Node) -> Result {
    let (x, chosen, updates) = (n.input(0)?, n.input(1)?, n.input(2)?);
    ensure!(updates.shape() == chosen.shape(), "{updates} needs an index each, not {chosen}");
    let picks = element_picks(n, &x)?;
    reduce_into(n, x, picks, updates)
}

fn scatter_nd(n: &mut Node) -> Result {
    let (x, tuples, updates) = (n.input(0)?, n.input(1)?, n.input(2)?);
    let picks = tuple_picks(n, &x, 0)?;
    let shape = [&tuples.shape()[..tuples.rank() - 1], &x.shape()[picks.indices.len()..]].concat();
    ensure!(updates.shape() == shape, "{updates} cannot update {x}");
    reduce_into(n, x, picks, updates)
}

fn reduce_into(n: &mut Node, x: Value, picks: Picks, updates: Value) -> Result {
    let is_bool = dtype(&x) == DType::Bool;
    let update = match n.word("reduction", &["none", "add", "mul", "max", "min", "mean"])? {
        "none" => None,
        "mean" => return mean(n, x, picks, updates),
        "add" | "max" if is_bool => Some(Or),
        _ if is_bool => Some(And),
        name => [Add, Mul, Max, Min].into_iter().find(|op| op.name() == name),
    };
    scattered(n, x, picks, updates, update)
}

fn scattered(n: &mut Node, x: Value, picks: Picks, rows: Value, op: Option<BinaryOp>) -> Result {
    let y = n.b.declare(&n.proto.name, dtype(&x), x.shape(), Role::Temporary)?;
    n.b.assign(&y, x)?;
    n.b.scatter(&y, picks, rows, op)?;
    Ok(y)
}

/// The mean of each element and its updates. No sum overflows unless it is of f64.
fn mean(n: &mut Node, x: Value, picks: Picks, updates: Value) -> Result {
    let to = dtype(&x);
    ensure!(to != DType::Bool, "bool has no mean");
    let ones = n.b.broadcast(Value::literal(DType::I32, 1), x.shape())?;
    let counts = scattered(n, ones, picks.clone(), 1.into(), Some(Add))?;
    let within = if to.is_float() { DType::F64 } else { DType::I64 };
    let counts = n.cast(counts, within)?;
    let mut total = |part: Option<(BinaryOp, i64)>| {
        let [x, updates] = [&x, &updates].map(|terms| {
            let terms = n.cast(terms.clone(), within)?;
            part.map_or(Ok(terms.clone()), |(op, by)| n.binary(op, terms, by))
        });
        scattered(n, x?, picks.clone(), updates?, Some(Add))
    };
    let mean = if to.is_float() {
        let sums = total(None)?;
        n.binary(Div, sums, counts)?
    } else {
        let (high, low) = (total(Some((Shr, 32)))?, total(Some((And, u32::MAX.into())))?);
        n.call("floored_mean", [high.into(), low.into(), counts.into()])?
    };
    n.cast(mean, to)
}

/// Writes each sequence's new positions into a cache, from its own start.
fn tensor_scatter(n: &mut Node) -> Result {
    let (cache, update) = (n.input(0)?, n.input(1)?);
    let axis = n.axis(&cache, -2)?;
    ensure!(axis > 0, "the sequence cannot be axis 0, which is the batch");
    let fits = |(at, (new, old))| new == old || (at == axis && new < old);
    let mut lens = update.shape().iter().zip(cache.shape()).enumerate();
    ensure!(update.rank() == cache.rank() && lens.all(fits), "{update} cannot update {cache}");
    let (batch, room) = (cache.shape()[0], cache.shape()[axis] as i64);
    let function = match n.word("mode", &["linear", "circular"])? {
        "circular" => "floored_mod",
        _ => "not_negative",
    };
    let Some(starts) = n.optional(2) else {
        let y = n.b.declare(&n.proto.name, dtype(&cache), cache.shape(), Role::Temporary)?;
        let first = n.slice(y.clone(), axis, 0, update.shape()[axis])?;
        n.b.assign(&y, cache)?;
        n.b.assign(&first, update)?;
        return Ok(y);
    };
    let is_list = starts.shape() == [batch] && dtype(&starts).is_integer();
    ensure!(is_list, "{batch} sequences cannot start at {starts}");
    let shape = [batch, update.shape()[axis]];
    let (starts, steps) = (n.along(starts, 0, 2)?, n.positions(DType::I64, &shape, 1)?);
    let starts = n.cast(starts, DType::I64)?;
    let places = n.binary(Add, starts, steps)?;
    let places = n.call(function, [places.into(), room.into()])?;
    let indices = vec![(0, n.positions(DType::I32, &shape, 0)?), (axis, places)];
    let rows = n.move_axis(update, axis, 1)?;
    scattered(n, cache, Picks { indices, at: 0 }, rows, None)
}
