//! Microsoft's `GroupQueryAttention`, which also turns its queries and keys and keeps their cache.
//!
//! `total_sequence_length` counts the positions of the longest sequence, new ones included, and
//! must be known at import. `seqlens_k` has each sequence's own count less one, and may be data. If
//! the new positions are all that there are, the step is a prompt, whose shorter sequences are
//! padded at their ends.

use super::quantized::Quantization;
use super::step::Step;
use super::{Sight, join_heads, microsoft_scale, rotary, score_shape, softcap, split_heads};
use crate::array::Value;
use crate::front::onnx::node::{Node, Result, ensure, required};
use crate::front::onnx::ops::cache::PerSequence;
use crate::front::onnx::ops::common::{axis_list, dims, dtype};

const PAST_KEYS: usize = 3;
const PAST_VALUES: usize = 4;
const LAST_POSITIONS: usize = 5;
const TOTAL: usize = 6;
const COSINES: usize = 7;
const POSITIONS: usize = 9;
const BIAS: usize = 10;
const KEY_SCALE: usize = 12;
const VALUE_SCALE: usize = 13;
const QUERY_GAINS: usize = 14;
const KEY_GAINS: usize = 15;

pub fn attention(n: &mut Node) -> Result {
    refuse_variants(n)?;
    let [q, k, v] = operands(n)?;
    let [batch, count, rows, new] = score_shape([&q, &k, &v])?;
    ensure!(new == rows, "{rows} queries need as many new keys, not {new}");
    let total = n.known_int(TOTAL)?;
    ensure!(total >= rows as i64, "a total of {total} positions is less than the {rows} new ones");
    let is_prompt = total == rows as i64;
    let lens = lengths(n, batch, if is_prompt { 1 } else { rows as i64 }, total)?;
    let first = if is_prompt { PerSequence::Same(0) } else { lens.plus(n, -(rows as i64))? };

    let [q, k] = normalize(n, [q, k])?;
    let [q, k] = turn(n, [q, k], &first, is_prompt)?;
    let is_causal = n.flag("causal", true)?;
    // The window counts the query's own position.
    let window = n.int("local_window_size")?.filter(|&size| size != -1);
    if let Some(size) = window {
        ensure!(size > 0, "`local_window_size` cannot be {size}");
        ensure!(is_causal, "`local_window_size` needs `causal`");
    }
    let quantized = [
        Quantization::of(n, "k_quant_type", [PAST_KEYS, KEY_SCALE], &k)?,
        Quantization::of(n, "v_quant_type", [PAST_VALUES, VALUE_SCALE], &v)?,
    ];
    if quantized.iter().all(Option::is_none) {
        n.only_int("kv_cache_bit_width", 0)?;
    }
    let [k, v] = convert(n, [k, v], &quantized, Quantization::narrow)?;
    let [old_keys, old_values] = [past(n, PAST_KEYS, &k)?, past(n, PAST_VALUES, &v)?];
    let held = old_keys.shape()[2];
    ensure!(old_values.shape()[2] == held, "the caches {old_keys} and {old_values} differ");
    let mut step = Step::new(rows, first, lens, total as u64);
    if n.flag("sliding_window_cache", false)? {
        let window = required("local_window_size", window)? as u64;
        ensure!(window <= held, "a sliding cache of {held} cannot hold its window of {window}");
        step.slide(n, held, window)?;
    }
    let ([k, keys], [v, values]) = (step.store(n, old_keys, k)?, step.store(n, old_values, v)?);
    n.others = vec![keys, values];
    let [k, v] = convert(n, [k, v], &quantized, Quantization::widen)?;

    let Step { first, lens, keys, gone, .. } = step;
    let mut sight = Sight::new(&[batch, count, rows, keys]);
    if let Some(bias) = n.optional(BIAS) {
        let [.., len] = dims::<4>(&bias)?;
        let fits = dtype(&bias).is_float() && len >= total as u64;
        ensure!(fits, "{total} keys cannot take the bias {bias}");
        let PerSequence::Same(gone) = gone else {
            let cause =
                "a bias on a full sliding cache needs equal lengths that are known at import";
            return Err(cause.to_owned().into());
        };
        let bias = n.slice(bias, 3, gone as u64, keys)?;
        sight.mask(n, bias)?;
    }
    // A causal mask that moves with each sequence's length already hides what lies past it.
    if !(is_causal && matches!(first, PerSequence::Each(_))) {
        sight.lengths(n, &lens)?;
    }
    sight.window(n, &first, window.map(|size| size - 1), is_causal.then_some(0))?;
    let (scale, cap) = (microsoft_scale(n, &q)?, softcap(n)?);
    let y = sight.attend(n, [q, k, v], scale, cap)?;
    join_heads(n, y)
}

/// Exporters write some attributes out even where they ask for nothing.
fn refuse_variants(n: &Node) -> Result<()> {
    n.only_int("qk_output", 0)?;
    let smooth = n.int("smooth_softmax")?.unwrap_or(0);
    ensure!(matches!(smooth, -1 | 0), "`smooth_softmax` = {smooth} is not supported");
    Ok(())
}

/// The queries, the new keys and the new values, by heads. The first input may hold all three.
fn operands(n: &mut Node) -> Result<[Value; 3]> {
    let (count, groups, x) = (n.count("num_heads")?, n.count("kv_num_heads")?, n.input(0)?);
    let [q, k, v] = match n.optional(1) {
        Some(k) => [(x, count), (k, groups), (n.input(2)?, groups)]
            .map(|(x, count)| split_heads(n, x, count)),
        None => {
            let all = split_heads(n, x, count + 2 * groups)?;
            [(0, count), (count, groups), (count + groups, groups)]
                .map(|(start, len)| n.slice(all.clone(), 1, start, len))
        }
    };
    Ok([q?, k?, v?])
}

/// How many positions each sequence has after this step.
fn lengths(n: &mut Node, batch: u64, least: i64, total: i64) -> Result<PerSequence> {
    let lasts = PerSequence::of_input(n, LAST_POSITIONS, batch)?;
    if let Ok(known) = n.known_ints(LAST_POSITIONS)
        && let Some(last) = known.iter().find(|last| !(least - 1..total).contains(last))
    {
        let range = format!("{} to {}", least - 1, total - 1);
        return Err(format!("`seqlens_k` has {last}, and may have only {range}").into());
    }
    lasts.plus(n, 1)
}

/// Divides each head by its root mean square, if the node has gains for that.
fn normalize(n: &mut Node, operands: [Value; 2]) -> Result<[Value; 2]> {
    let shared = n.float("qk_norm_epsilon")?.unwrap_or(1e-6);
    let epsilons = [n.float("q_norm_epsilon")?, n.float("k_norm_epsilon")?];
    if n.optional(QUERY_GAINS).or(n.optional(KEY_GAINS)).is_none() {
        return Ok(operands);
    }
    let [q, k] = [0, 1].map(|side| {
        let (x, gains) = (operands[side].clone(), n.input([QUERY_GAINS, KEY_GAINS][side])?);
        let fits = gains.shape() == &x.shape()[3..] && dtype(&gains) == dtype(&x);
        ensure!(fits, "the heads {x} cannot take the gains {gains}");
        let epsilon = epsilons[side].unwrap_or(shared);
        let y = n.call("rms_norm", [x.into(), gains.into(), axis_list([3]), epsilon.into()])?;
        Result::Ok(n.keep(y))
    });
    Ok([q?, k?])
}

fn turn(
    n: &mut Node,
    operands: [Value; 2],
    first: &PerSequence,
    is_prompt: bool,
) -> Result<[Value; 2]> {
    let is_interleaved = n.flag("rotary_interleaved", false)?;
    if !n.flag("do_rotary", false)? {
        return Ok(operands);
    }
    let [batch, _, rows, _] = dims(&operands[0])?;
    let ids = match n.optional(POSITIONS) {
        Some(ids) if is_prompt => {
            let ids = n.along(ids, 0, 1)?;
            let first = n.slice(ids, 0, 0, 1)?;
            rotary::counting_from(n, first, rows)?
        }
        Some(ids) => {
            ensure!(ids.shape() == [batch, rows], "the positions {ids} must be [{batch}, {rows}]");
            ids
        }
        None => {
            let first = first.along(n, 1)?;
            rotary::counting_from(n, first, rows)?
        }
    };
    let angles = rotary::look_up(n, COSINES, ids)?;
    let pairs = angles[0].shape()[2];
    let [q, k] = operands.map(|x| rotary::turn(n, x, angles.clone(), pairs, is_interleaved));
    Ok([q?, k?])
}

/// Converts those of the keys and values whose cache is quantised.
fn convert(
    n: &mut Node,
    [k, v]: [Value; 2],
    [keys, values]: &[Option<Quantization>; 2],
    how: fn(&Quantization, &mut Node, Value) -> Result,
) -> Result<[Value; 2]> {
    let [k, v] = [(k, keys), (v, values)].map(|(x, quantization)| match quantization {
        Some(quantization) => how(quantization, n, x),
        None => Ok(x),
    });
    Ok([k?, v?])
}

/// The cache in the input `index`, for the heads `new`. It is empty if there is no such input.
fn past(n: &mut Node, index: usize, new: &Value) -> Result {
    let [batch, groups, _, size] = dims(new)?;
    let Some(past) = n.optional(index) else {
        return Ok(n.b.broadcast(Value::literal(dtype(new), 0), &[batch, groups, 0, size])?);
    };
    let [.., held, _] = dims::<4>(&past)?;
    let fits = past.shape() == [batch, groups, held, size] && dtype(&past) == dtype(new);
    ensure!(fits, "the cache {past} cannot take the heads {new}");
    Ok(past)
}
