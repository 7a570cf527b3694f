//! Rotary embeddings: pairs of a head's elements turn by angles that depend on their position.

use tensim_isa::BinaryOp::Add;
use tensim_isa::DType;

use super::{heads, merge_heads, split_heads};
use crate::array::Value;
use crate::front::onnx::node::{Node, Result, ensure};
use crate::front::onnx::ops::common::{dims, dtype};

/// How many of a head's `size` elements turn.
fn turning(n: &Node, size: u64) -> Result<u64> {
    let turned = n.int("rotary_embedding_dim")?.filter(|&len| len != 0).unwrap_or(size as i64);
    let fits = (0..=size as i64).contains(&turned) && turned % 2 == 0;
    ensure!(fits, "{turned} of {size} elements cannot turn in pairs");
    Ok(turned as u64)
}

pub fn standard(n: &mut Node) -> Result {
    let x = heads(n, 0, "num_heads")?;
    let pairs = turning(n, x.shape()[3])? / 2;
    let [cosine, sine] = [1, 2].map(|index| match n.optional(3) {
        Some(ids) => Ok(n.b.gather(n.input(index)?, ids, 0)?),
        None => n.input(index),
    });
    let y = turn(n, x, [cosine?, sine?], pairs, n.flag("interleaved", false)?)?;
    merge_heads(n, y)
}

pub fn microsoft(n: &mut Node) -> Result {
    n.only_int("is_packed_batching", 0)?;
    let scale = n.float("scale")?.unwrap_or(1.0);
    ensure!(scale == 1.0, "`scale` = {scale} is not supported");
    let (x, ids, [_, pairs]) = (n.input(0)?, n.input(1)?, dims(&n.input(2)?)?);
    let x = match (x.shape(), n.int("num_heads")?.unwrap_or(0)) {
        // Whole heads turn, so the tables tell their size.
        (&[_, _, width], 0) => split_heads(n, x, width / (2 * pairs).max(1))?,
        _ => heads(n, 0, "num_heads")?,
    };
    let [batch, _, positions, size] = dims(&x)?;
    let turned = turning(n, size)?;
    ensure!(turned == 2 * pairs, "tables of {pairs} angles cannot turn {turned} elements");
    let ids = match ids.shape() {
        [] | [1] => counting_from(n, ids, positions)?,
        shape if shape == [batch, positions] => ids,
        _ => {
            return Err(
                format!("the positions {ids} must be one, or [{batch}, {positions}]").into()
            );
        }
    };
    let angles = look_up(n, 2, ids)?;
    let y = turn(n, x, angles, pairs, n.flag("interleaved", false)?)?;
    merge_heads(n, y)
}

/// `len` positions in a row, from each element of `first`.
pub fn counting_from(n: &mut Node, first: Value, len: u64) -> Result {
    ensure!(dtype(&first).is_integer(), "positions must be integers, not {first}");
    let (first, steps) = (n.along(first, 0, 2)?, n.positions(DType::I64, &[1, len], 1)?);
    let first = n.cast(first, DType::I64)?;
    n.binary(Add, first, steps)
}

/// The rows at `ids` of the tables of cosines and sines, which are the inputs from `index` on.
pub fn look_up(n: &mut Node, index: usize, ids: Value) -> Result<[Value; 2]> {
    let (cosines, sines) = (n.input(index)?, n.input(index + 1)?);
    let [rows, _] = dims(&cosines)?;
    ensure!(sines.shape() == cosines.shape(), "the cosines are {cosines}, but the sines {sines}");
    ensure!(dtype(&ids).is_integer(), "positions must be integers, not {ids}");
    let ids = n.keep(ids);
    if let Some(known) = n.b.known(&ids) {
        let mut known = known.bits().map(|bits| tensim_isa::num::to_i64(bits, known.dtype()));
        if let Some(id) = known.find(|&id| id as u64 >= rows) {
            return Err(format!("its tables have {rows} positions, and so not {id}").into());
        }
    }
    let ids = n.call("not_negative", [ids.into(), (rows as i64).into()])?;
    let ids = n.keep(ids);
    let [cosine, sine] = [cosines, sines].map(|table| -> Result {
        let rows = n.b.gather(table, ids.clone(), 0)?;
        Ok(n.keep(rows))
    });
    Ok([cosine?, sine?])
}

/// Turns the first `pairs` pairs of each head of `x`. The cosines and the sines broadcast to
/// `(batch, positions, pairs)`.
pub fn turn(
    n: &mut Node,
    x: Value,
    angles: [Value; 2],
    pairs: u64,
    is_interleaved: bool,
) -> Result {
    let ([batch, count, positions, size], turned) = (dims(&x)?, 2 * pairs);
    ensure!(turned <= size, "tables of {pairs} angles cannot turn a head of {size} elements");
    let [cosine, sine] = angles.map(|table| {
        let table = n.b.broadcast(table, &[batch, positions, pairs])?;
        n.reshape(table, &[batch, 1, positions, 1, pairs])
    });
    let (head, tail) = (n.slice(x.clone(), 3, 0, turned)?, n.slice(x, 3, turned, size - turned)?);
    let (lens, order) = match is_interleaved {
        true => ([pairs, 2], [0, 1, 2, 4, 3]),
        false => ([2, pairs], [0, 1, 2, 3, 4]),
    };
    let head = n.split_axis(head, 3, &lens)?;
    let head = n.transpose(head, &order)?;
    let head = n.call("rotate", [head.into(), cosine?.into(), sine?.into()])?;
    let head = n.transpose(head, &order)?;
    let head = n.reshape(head, &[batch, count, positions, turned])?;
    Ok(if turned == size { head } else { n.b.concat(vec![head, tail], 3)? })
}
