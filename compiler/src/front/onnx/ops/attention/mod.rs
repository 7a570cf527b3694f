//! Attention and rotary embeddings as single operators, ONNX's own and Microsoft's.

mod band;
mod formula;
mod grouped;
mod multi_head;
mod quantized;
mod rotary;
mod sight;
mod step;

use tensim_isa::DType;

pub use self::band::{Bands, NEGLIGIBLE};
pub use self::sight::{HIDDEN, Sight};
use super::Row;
use super::cache::PerSequence;
use super::common::{dims, dtype};
use crate::array::Value;
use crate::front::onnx::node::{Node, Result, ensure};

pub const ROWS: &[Row] = &[("Attention", 23, attention), ("RotaryEmbedding", 23, rotary::standard)];

pub const MICROSOFT_ROWS: &[Row] = &[
    ("GroupQueryAttention", 1, grouped::attention),
    ("MultiHeadAttention", 1, multi_head::attention),
    ("RotaryEmbedding", 1, rotary::microsoft),
];

/// Swaps the heads and the positions of a sequence.
const SWAP: &[usize] = &[0, 2, 1, 3];

/// Makes `(batch, heads, positions, size)` of a tensor that has its heads side by side.
fn split_heads(n: &mut Node, x: Value, count: u64) -> Result {
    let [.., width] = dims::<3>(&x)?;
    ensure!(count > 0 && width % count == 0, "{x} does not split into {count} heads");
    let x = n.split_axis(x, 2, &[count, width / count])?;
    n.transpose(x, SWAP)
}

fn join_heads(n: &mut Node, y: Value) -> Result {
    let [batch, count, positions, size] = dims(&y)?;
    let y = n.transpose(y, SWAP)?;
    n.reshape(y, &[batch, positions, count * size])
}

/// An input as `(batch, heads, positions, size)`. One of rank 3 has its heads side by side.
fn heads(n: &mut Node, index: usize, attribute: &str) -> Result {
    let x = n.input(index)?;
    if x.rank() == 3 {
        return split_heads(n, x, n.count(attribute)?);
    }
    let ([_, count, ..], said) = (dims::<4>(&x)?, n.int(attribute)?.unwrap_or(0));
    ensure!(said == 0 || said as u64 == count, "`{attribute}` is not that of {x}");
    Ok(x)
}

/// Undoes [`heads`], if the node's first input needed it.
fn merge_heads(n: &mut Node, y: Value) -> Result {
    if n.input(0)?.rank() == 4 { Ok(y) } else { join_heads(n, y) }
}

/// New keys or values, after those of the input `past` if there is one.
fn with_past(n: &mut Node, new: Value, past: usize) -> Result {
    let Some(past) = n.optional(past) else { return Ok(new) };
    let all = n.b.concat(vec![past, new], 2)?;
    Ok(n.keep(all))
}

/// The shape of the scores. Unlike the builder, these operators broadcast nothing but masks.
fn score_shape([q, k, v]: [&Value; 3]) -> Result<[u64; 4]> {
    let ([batch, count, rows, size], [_, groups, columns, _]) = (dims(q)?, dims(k)?);
    ensure!(groups > 0 && count % groups == 0, "{count} heads cannot share {groups}");
    let fits =
        k.shape() == [batch, groups, columns, size] && v.shape().starts_with(&k.shape()[..3]);
    ensure!(fits, "by heads, the queries {q}, the keys {k} and the values {v} do not match");
    Ok([batch, count, rows, columns])
}

/// What the scores of `q` are multiplied by, unless the node says otherwise.
fn usual_scale(q: &Value) -> f64 {
    1.0 / (q.shape()[3].max(1) as f64).sqrt()
}

/// Microsoft's operators take a `scale` of 0 for the usual one.
fn microsoft_scale(n: &Node, q: &Value) -> Result<f64> {
    Ok(n.float("scale")?.filter(|&scale| scale != 0.0).unwrap_or(usual_scale(q)))
}

fn softcap(n: &Node) -> Result<Option<f64>> {
    Ok(n.float("softcap")?.filter(|&cap| cap > 0.0))
}

fn attention(n: &mut Node) -> Result {
    let q = heads(n, 0, "q_num_heads")?;
    let (k, v) = (heads(n, 1, "kv_num_heads")?, heads(n, 2, "kv_num_heads")?);
    let (k, v) = (with_past(n, k, 4)?, with_past(n, v, 5)?);
    let shape @ [batch, _, rows, columns] = score_shape([&q, &k, &v])?;
    let (scale, cap) = (n.float("scale")?.unwrap_or(usual_scale(&q)), softcap(n)?);
    let is_wide = n.dtype("softmax_precision")? == Some(DType::F64) || dtype(&q) == DType::F64;
    let shown = n.int("qk_matmul_output_mode")?.unwrap_or(0);
    ensure!((0..=3).contains(&shown), "`qk_matmul_output_mode` cannot be {shown}");
    n.others = vec![k.clone(), v.clone()];

    let mut sight = Sight::new(&shape);
    if let Some(mask) = n.optional(3) {
        let mask = padded(n, mask, columns)?;
        sight.mask(n, mask)?;
    }
    // How many keys come before the first query's own: the queries are the last of the sequence.
    let mut earlier = PerSequence::Same(0);
    if n.optional(6).is_some() {
        let lens = PerSequence::of_input(n, 6, batch)?;
        sight.lengths(n, &lens)?;
        earlier = lens.plus(n, -(rows as i64))?;
    }
    if let Some(past) = n.optional(4) {
        earlier = PerSequence::Same(past.shape()[2] as i64);
    }
    let [behind, ahead] = ["left_window_size", "right_window_size"].map(|name| {
        let size = n.int(name)?.unwrap_or(-1);
        ensure!(size >= -1, "`{name}` cannot be {size}");
        Result::Ok((size >= 0).then_some(size))
    });
    let ahead = n.flag("is_causal", false)?.then_some(0).or(ahead?);
    sight.window(n, &earlier, behind?, ahead)?;

    let y = if n.wants(3) || is_wide || dtype(&q) != dtype(&v) {
        formula::attend(n, [q, k, v], sight, scale, cap, is_wide, shown as usize)?
    } else {
        sight.attend(n, [q, k, v], scale, cap)?
    };
    merge_heads(n, y)
}

/// Since opset 24 `attn_mask` hides the keys past its end, even if it has only one.
fn padded(n: &mut Node, mask: Value, columns: u64) -> Result {
    let Some(&len) = mask.shape().last().filter(|&&len| len != 1 || n.opset >= 24) else {
        return Ok(mask);
    };
    let mut widths = vec![[0; 2]; mask.rank()];
    widths[mask.rank() - 1][1] = columns.saturating_sub(len);
    let (mask, fill) = match dtype(&mask) {
        DType::Bool => (mask, false.into()),
        own if own.is_float() => (mask, HIDDEN.into()),
        _ => (n.cast(mask, DType::F32)?, HIDDEN.into()),
    };
    Ok(n.b.pad(mask, &widths, fill)?)
}
