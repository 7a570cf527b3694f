//! Operators that copy a tensor, and then write to the places that indices pick.

use tensim_isa::BinaryOp::{Add, And, Div, Max, Min, Mul, Or, Shr};
use tensim_isa::{BinaryOp, DType};

use super::common::dtype;
use super::index::{element_picks, tuple_picks};
use super::{Row, cache};
use crate::array::{Picks, Value};
use crate::front::onnx::node::{Node, Result, ensure};

pub const ROWS: &[Row] = &[
    ("Scatter", 9, scatter_elements),
    ("ScatterElements", 11, scatter_elements),
    ("ScatterND", 11, scatter_nd),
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
    let y = cache::copy(n, x)?;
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
