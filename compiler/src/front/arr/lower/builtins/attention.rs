//! `attention`.

use tensim_isa::{BinaryOp, Number};

use super::{Built, Call, Operand, refuse};
use crate::array::{Attend, Value};

pub fn attend(call: &mut Call<'_>) -> Built {
    let (mut q, mut k, mut v) = (call.value("q")?, call.value("k")?, call.value("v")?);
    let (&[.., queries, depth], &[.., keys, _]) = (q.shape(), k.shape()) else {
        return refuse("`attention` takes matrices");
    };
    let scale = call.optional("scale", Operand::value)?;
    let scale = match scale.map(|scale| (scale.number().filter(|_| scale.dtype().is_none()), scale))
    {
        None => (depth as f64).sqrt().recip(),
        Some((Some(number), _)) => real(number),
        // With `-D` this would be a number, which multiplies the scores and gives other bits.
        Some((None, scale)) if scale.dtype().is_none() && call.builder.has_arguments() => {
            return refuse(
                "a scale that changes from run to run needs a type, as in `convert(1 / n, f32)`",
            );
        }
        // A scale that has a type goes into the queries, which are widened to hold it.
        Some((None, scale)) => {
            if scale.shape().last().is_some_and(|&len| len != 1) {
                return refuse(format!("a scale is the same for every key, unlike {scale}"));
            }
            (q, k) = (call.widened(q)?, call.widened(k)?);
            q = call.builder.binary(BinaryOp::Mul, q, scale)?;
            1.0
        }
    };
    let is_causal = call.optional("causal", Operand::truth)?.unwrap_or(false);
    let spare = k.extent(k.rank() - 2).plus(&q.extent(q.rank() - 2), -1);
    if is_causal && spare.is_none_or(|spare| call.builder.least(&spare) < 0) {
        let sizes = match q.lengths().is_empty() && k.lengths().is_empty() {
            true => format!("has {queries} queries and {keys} keys"),
            false => "some runs or trips would have more queries than keys".into(),
        };
        return refuse(format!("causal attention needs a key for each query, but {sizes}"));
    }
    let window = call.optional("window", Operand::integer)?;
    if window.is_some_and(|keys| keys < 1 || !is_causal) {
        return refuse("a `window` is at least 1 key wide, and needs `causal = true`");
    }
    let softcap = call.optional("softcap", Operand::number)?.map(real);
    if softcap.is_some_and(|cap| !(cap > 0.0 && cap.is_finite())) {
        return refuse("a `softcap` must be finite and above 0");
    }
    let is_neutral = |mask: &Value| mask.dtype().is_none() && mask.number().map(real) == Some(0.0);
    let mask = call.optional("mask", Operand::value)?.filter(|mask| !is_neutral(mask));
    let (before, after) = (window.map(|keys| keys - 1), is_causal.then_some(0));
    let how = Attend { scale, mask, softcap, before, after, spelt: vec![] };
    // As in `matmul`, a vector of values is a column, which the result then lacks.
    let is_vector = v.rank() == 1;
    if is_vector {
        v = call.builder.reshape(v.clone(), &[v.elements(), 1])?;
    }
    let result = call.builder.attention(q, k, v, how)?;
    let shape = result.shape()[..result.rank() - usize::from(is_vector)].to_vec();
    Ok(call.builder.reshape(result, &shape)?)
}

fn real(number: Number) -> f64 {
    match number {
        Number::Int(whole) => whole as f64,
        Number::Float(real) => real,
    }
}
