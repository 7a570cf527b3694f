//! Attention and rotary embeddings, as single operators.

use tensim_isa::BinaryOp::{Add, Mul, Sub};
use tensim_isa::{CompareOp, DType};

use super::Row;
use super::common::{dims, dtype};
use super::index::diagonals;
use crate::array::{Accumulate, Value};
use crate::front::onnx::node::{Node, Result, ensure};

pub const ROWS: &[Row] = &[("Attention", 23, attention), ("RotaryEmbedding", 23, rotary)];

const HIDDEN: f64 = f64::NEG_INFINITY;

/// Swaps the heads and the positions of a sequence.
const SWAP: &[usize] = &[0, 2, 1, 3];

/// An input as `(batch, heads, positions, size)`. One of rank 3 has its heads side by side.
fn heads(n: &mut Node, index: usize, attribute: &str) -> Result {
    let x = n.input(index)?;
    if x.rank() == 3 {
        let count = n.count(attribute)?;
        let x = n.split_axis(x.clone(), 2, &[count, x.shape()[2] / count])?;
        return n.transpose(x, SWAP);
    }
    let ([_, count, ..], said) = (dims::<4>(&x)?, n.int(attribute)?.unwrap_or(0));
    ensure!(said == 0 || said as u64 == count, "`{attribute}` is not that of {x}");
    Ok(x)
}

/// Undoes [`heads`], if the node's first input needed it.
fn merge_heads(n: &mut Node, y: Value) -> Result {
    if n.input(0)?.rank() == 4 {
        return Ok(y);
    }
    let [batch, count, positions, size] = dims(&y)?;
    let y = n.transpose(y, SWAP)?;
    n.reshape(y, &[batch, positions, count * size])
}

/// The keys or the values, after those of the cache.
fn with_past(n: &mut Node, index: usize, past: usize) -> Result {
    let new = heads(n, index, "kv_num_heads")?;
    let Some(past) = n.optional(past) else { return Ok(new) };
    let all = n.b.concat(vec![past, new], 2)?;
    Ok(n.keep(all))
}

/// A product in which each head of `b` serves several of `a` in a row, whose rows it takes at once.
fn grouped_product(n: &mut Node, a: Value, b: Value) -> Result {
    let ([batch, count, rows, terms], [_, groups, _, columns]) = (dims(&a)?, dims(&b)?);
    ensure!(groups > 0 && count % groups == 0, "{count} heads cannot share {groups}");
    let a = n.reshape(a, &[batch, groups, count / groups * rows, terms])?;
    let y = n.b.matmul(a, b, Accumulate::default())?;
    n.reshape(y, &[batch, count, rows, columns])
}

fn attention(n: &mut Node) -> Result {
    let q = heads(n, 0, "q_num_heads")?;
    let (k, v, to) = (with_past(n, 1, 4)?, with_past(n, 2, 5)?, dtype(&q));
    let scale = n.float("scale")?.unwrap_or(1.0 / (q.shape()[3] as f64).sqrt());
    let keys = n.transpose(k.clone(), &[0, 1, 3, 2])?;
    let scores = grouped_product(n, q, keys)?;
    let scores = n.binary(Mul, scores, scale)?;
    let scores = n.keep(scores);
    let capped = match n.float("softcap")?.filter(|&cap| cap > 0.0) {
        Some(cap) => n.call("soft_cap", [scores.clone().into(), cap.into()])?,
        None => scores.clone(),
    };
    let capped = n.keep(capped);
    let masked = mask(n, capped.clone())?;
    let masked = hide_by_position(n, masked)?;
    let masked = n.keep(masked);
    let is_wide = n.dtype("softmax_precision")? == Some(DType::F64);
    let within = n.cast(masked.clone(), if is_wide { DType::F64 } else { dtype(&masked) })?;
    let weights = n.call("masked_softmax", [within.into()])?;
    let weights = n.cast(weights, dtype(&v))?;
    let weights = n.keep(weights);
    let shown = match n.int("qk_matmul_output_mode")?.unwrap_or(0) {
        0 => scores,
        1 => capped,
        2 => masked,
        3 => weights.clone(),
        mode => return Err(format!("`qk_matmul_output_mode` cannot be {mode}").into()),
    };
    n.others = vec![k, v.clone(), n.cast(shown, to)?];
    let y = grouped_product(n, weights, v)?;
    let y = n.cast(y, to)?;
    merge_heads(n, y)
}

/// Applies `attn_mask`. Since opset 24 it hides the keys past its end, even if it has only one.
fn mask(n: &mut Node, scores: Value) -> Result {
    let Some(mut mask) = n.optional(3) else { return Ok(scores) };
    let (shape @ [.., columns], is_bool) = (dims::<4>(&scores)?, dtype(&mask) == DType::Bool);
    if !is_bool {
        mask = n.cast(mask, dtype(&scores))?;
    }
    if let Some(&len) = mask.shape().last().filter(|&&len| len != 1 || n.opset >= 24) {
        let mut widths = vec![[0; 2]; mask.rank()];
        widths[mask.rank() - 1][1] = columns.saturating_sub(len);
        mask = n.b.pad(mask, &widths, if is_bool { false.into() } else { HIDDEN.into() })?;
    }
    let mask = n.b.broadcast(mask, &shape)?;
    if is_bool { Ok(n.b.select(mask, scores, HIDDEN.into())?) } else { n.binary(Add, scores, mask) }
}

/// Hides the keys that are padding, or too far ahead of a query or behind it.
fn hide_by_position(n: &mut Node, mut scores: Value) -> Result {
    let shape @ [batch, _, rows, columns] = dims(&scores)?;
    // How many keys come before the first query's own: the queries are the last of the sequence.
    let mut earlier = Value::from(0);
    if let Some(lens) = n.optional(6) {
        let lens = n.reshape(lens, &[batch, 1, 1, 1])?;
        let (lens, positions) = (n.cast(lens, DType::I32)?, n.positions(DType::I32, &shape, 3)?);
        let is_seen = n.b.compare(CompareOp::Lt, positions, lens.clone())?;
        scores = n.b.select(is_seen, scores, HIDDEN.into())?;
        earlier = n.binary(Sub, lens, rows as i64)?;
    }
    if let Some(past) = n.optional(4) {
        earlier = (past.shape()[2] as i64).into();
    }
    let [behind, ahead] = ["left_window_size", "right_window_size"].map(|name| {
        let size = n.int(name)?.unwrap_or(-1);
        ensure!(size >= -1, "`{name}` cannot be {size}");
        Result::Ok((0..(rows + columns) as i64).contains(&size).then_some(size))
    });
    let ahead = n.flag("is_causal", false)?.then_some(0).or(ahead?);
    for (op, reach) in [(CompareOp::Le, ahead), (CompareOp::Ge, behind?.map(|size| -size))] {
        let Some(reach) = reach else { continue };
        let (offsets, limit) =
            (diagonals(n, [rows, columns])?, n.binary(Add, earlier.clone(), reach)?);
        let is_seen = n.b.compare(op, offsets, limit)?;
        scores = n.b.select(is_seen, scores, HIDDEN.into())?;
    }
    Ok(scores)
}

fn rotary(n: &mut Node) -> Result {
    let x = heads(n, 0, "num_heads")?;
    let [batch, count, positions, size] = dims(&x)?;
    let turned =
        n.int("rotary_embedding_dim")?.filter(|&len| len != 0).map_or(size, |len| len as u64);
    ensure!(turned <= size && turned % 2 == 0, "{turned} of {size} elements cannot turn in pairs");
    let (pairs, is_interleaved) = (turned / 2, n.flag("interleaved", false)?);
    let [cosine, sine] = [1, 2].map(|index| -> Result {
        let mut table = n.input(index)?;
        if let Some(ids) = n.optional(3) {
            table = n.b.gather(table, ids, 0)?;
        }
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
    let y = if turned == size { head } else { n.b.concat(vec![head, tail], 3)? };
    merge_heads(n, y)
}
