//! Microsoft's `MultiHeadAttention`.

use tensim_isa::BinaryOp::Add;
use tensim_isa::{CompareOp, DType};

use super::{SWAP, Sight, join_heads, microsoft_scale, score_shape, split_heads, with_past};
use crate::array::Value;
use crate::front::onnx::node::{Node, Result, ensure};
use crate::front::onnx::ops::cache::PerSequence;
use crate::front::onnx::ops::common::{dims, dtype};

const BIAS: usize = 3;
const PADDING: usize = 4;
const SCORE_BIAS: usize = 5;
const PAST_KEYS: usize = 6;
const PAST_VALUES: usize = 7;

pub fn attention(n: &mut Node) -> Result {
    let count = n.count("num_heads")?;
    let operands = operands(n, count)?;
    let has_count = operands.iter().all(|x| x.shape()[1] == count);
    ensure!(has_count, "its queries, keys and values must have {count} heads");
    let [q, k, v] = biased(n, operands)?;
    let new = k.shape()[2];
    let (k, v) = (with_past(n, k, PAST_KEYS)?, with_past(n, v, PAST_VALUES)?);
    let shape @ [_, _, rows, columns] = score_shape([&q, &k, &v])?;
    n.others = vec![k.clone(), v.clone()];

    let mut sight = Sight::new(&shape);
    let filter = n.float("mask_filter_value")?.unwrap_or(-1e4);
    if let Some(padding) = n.optional(PADDING) {
        let is_seen = unpadded(n, padding, shape)?;
        let added = n.b.select(is_seen, Value::literal(DType::F32, 0), filter.into())?;
        sight.mask(n, added)?;
    }
    if let Some(bias) = n.optional(SCORE_BIAS) {
        ensure!(bias.rank() == 4 && dtype(&bias).is_float(), "scores cannot take the bias {bias}");
        sight.mask(n, bias)?;
    }
    if n.flag("unidirectional", false)? && rows > 1 {
        ensure!(new == rows, "with `unidirectional`, {rows} queries need as many new keys");
        sight.window(n, &PerSequence::Same((columns - rows) as i64), None, Some(0))?;
    }
    let scale = microsoft_scale(n, &q)?;
    let y = sight.attend(n, [q, k, v], scale, None)?;
    join_heads(n, y)
}

/// The queries, the keys and the values by heads. An input of five axes packs several of them.
fn operands(n: &mut Node, count: u64) -> Result<[Value; 3]> {
    let mut found = vec![];
    while found.len() < 3 {
        let x = n.input(found.len())?;
        match *x.shape() {
            [_, _, _] => found.push(split_heads(n, x, count)?),
            [_, _, _, _] if !found.is_empty() => found.push(x),
            [_, _, _, parts, _] if parts > 1 && found.len() as u64 + parts == 3 => {
                for part in 0..parts {
                    let part = n.pick(x.clone(), 3, part as i64)?;
                    found.push(n.transpose(part, SWAP)?);
                }
            }
            _ => return Err(format!("its input {} cannot be {x}", found.len()).into()),
        }
    }
    Ok(found.try_into().expect("there are three"))
}

/// Adds the projections' bias. Keys and values that are given by heads are a cache, and have theirs.
fn biased(n: &mut Node, mut operands: [Value; 3]) -> Result<[Value; 3]> {
    let Some(bias) = n.optional(BIAS) else { return Ok(operands) };
    let width: u64 = operands.iter().map(|x| x.shape()[1] * x.shape()[3]).sum();
    ensure!(bias.shape() == [width], "the bias {bias} must have {width} elements");
    let (is_cached, mut start) = (n.optional(1).is_some_and(|keys| keys.rank() == 4), 0);
    for x in operands.iter_mut().take(if is_cached { 1 } else { 3 }) {
        let [_, count, _, size] = dims(x)?;
        let part = n.slice(bias.clone(), 0, start, count * size)?;
        let part = n.reshape(part, &[count, 1, size])?;
        let sum = n.binary(Add, x.clone(), part)?;
        (*x, start) = (n.keep(sum), start + count * size);
    }
    Ok(operands)
}

/// Where the keys are no padding, from their lengths or from a flag for each.
fn unpadded(n: &mut Node, padding: Value, shape: [u64; 4]) -> Result {
    let [batch, _, rows, columns] = shape;
    let (given, is_whole) = (padding.shape(), dtype(&padding).is_integer());
    if is_whole && given == [batch] {
        let lens = PerSequence::of_input(n, PADDING, batch)?.along(n, 4)?;
        let positions = n.positions(DType::I32, &shape, 3)?;
        return Ok(n.b.compare(CompareOp::Lt, positions, lens)?);
    }
    let fits = given == [batch, columns] || given == [batch, rows, columns];
    ensure!(
        is_whole && fits,
        "the padding mask {padding} is not supported for the scores {shape:?}"
    );
    let rows = if given.len() == 3 { rows } else { 1 };
    let flags = n.reshape(padding, &[batch, 1, rows, columns])?;
    Ok(n.b.compare(CompareOp::Gt, flags, 0.into())?)
}
