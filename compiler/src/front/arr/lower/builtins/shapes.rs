//! Functions that make arrays, or move their elements about.

use tensim_isa::{BinaryOp, CompareOp, DType, Number};

use super::{Built, Call, Item, Operand, refuse};
use crate::array::{Index, Value};

const MAX_ARANGE: u64 = 1 << 24;

/// With no axes it reverses them, with a list it permutes, and with two numbers it swaps.
pub fn transpose(call: &mut Call<'_>) -> Built {
    let x = call.value("x")?;
    let is_reversal = call.arguments.iter().all(|(_, argument)| argument.is_none());
    let mut order: Vec<usize> = (0..x.rank()).collect();
    if is_reversal {
        order.reverse();
    } else if let Some(other) = call.optional("other", Operand::integer)? {
        order.swap(x.axis(call.required("axes", Operand::integer)?)?, x.axis(other)?);
    } else {
        order = call.axes("axes", &x)?;
    }
    Ok(call.builder.transpose(x, &order)?)
}

pub fn reshape(call: &mut Call<'_>) -> Built {
    let (x, mut shape) = (call.value("x")?, call.required("shape", Ok)?);
    // A length that a run sets is given as itself or as -1. The builder knows it by its capacity.
    let mut given = vec![];
    shape.item = shape.item.try_map(|len| {
        let axis = x.lengths().iter().find(|(_, own)| len.index().as_ref() == Some(own));
        given.push(axis.map(|(_, own)| own.clone()));
        Ok(axis.map_or(len, |(axis, _)| (x.shape()[axis] as i64).into()))
    })?;
    let lens = shape.integers()?;
    let shape = &lens;
    let unknown: Vec<_> = shape.iter().filter(|len| **len < 0).collect();
    if !matches!(unknown[..], [] | [-1]) {
        return refuse("one length may be -1, and no other negative");
    }
    let known = shape.iter().fold(1, |known, len| len.unsigned_abs().saturating_mul(known));
    let rest = x.elements().checked_div(known).unwrap_or(0);
    let shape: Vec<u64> = shape.iter().map(|&len| len.try_into().unwrap_or(rest)).collect();
    let result = call.builder.reshape(x, &shape)?;
    let is_named =
        |axis: usize| lens[axis] == -1 || result.lengths().of(axis) == given[axis].as_ref();
    if !(0..lens.len()).all(is_named) {
        return refuse("an axis whose length varies must keep that length: give it as -1");
    }
    Ok(result)
}

pub fn broadcast(call: &mut Call<'_>) -> Built {
    let (x, shape) = (call.value("x")?, call.required("shape", Operand::counts)?);
    Ok(call.builder.broadcast(x, &shape)?)
}

pub fn flip(call: &mut Call<'_>) -> Built {
    let mut x = call.value("x")?;
    for axis in call.axes("axis", &x)? {
        x = call.builder.flip(x, axis)?;
    }
    Ok(x)
}

fn arrays(call: &mut Call<'_>) -> Built<Vec<Value>> {
    let arrays = call.required("arrays", Ok)?;
    match arrays.item {
        Item::List(values) if !values.is_empty() => Ok(values),
        _ => {
            Err(arrays.expected(&format!("a list of arrays, as in `{}([a, b])`", call.name)).into())
        }
    }
}

pub fn concat(call: &mut Call<'_>) -> Built {
    let arrays = arrays(call)?;
    let axis = call.axis(&arrays[0])?;
    Ok(call.builder.concat(arrays, axis)?)
}

pub fn stack(call: &mut Call<'_>) -> Built {
    let (arrays, axis) = (arrays(call)?, call.optional("axis", Operand::integer)?.unwrap_or(0));
    let mut shape = arrays[0].shape().to_vec();
    if let Some(other) = arrays.iter().map(Value::shape).find(|other| *other != shape) {
        return refuse(format!("`stack` needs one shape, not {shape:?} and {other:?}"));
    }
    let rank = shape.len() as i64 + 1;
    if !(-rank..rank).contains(&axis) {
        return refuse(format!("a stack of {} has no axis {axis}", arrays[0]));
    }
    let axis = axis.rem_euclid(rank) as usize;
    shape.insert(axis, 1);
    let arrays = call.builder.alike(arrays)?.into_iter().map(|it| call.builder.reshape(it, &shape));
    let arrays = arrays.collect::<Result<_, _>>()?;
    Ok(call.builder.concat(arrays, axis)?)
}

/// Keeps what lies on diagonal `k` and below it, or above it.
pub fn triangle(call: &mut Call<'_>) -> Built {
    let (x, k) = (call.value("x")?, call.optional("k", Operand::value)?.unwrap_or(0.into()));
    let &[.., rows, columns] = x.shape() else {
        return refuse(format!("`{}` takes matrices, not {x}", call.name));
    };
    let is_whole = k.dtype().map_or(k.index().is_some(), DType::is_integer);
    if !is_whole || k.rank() > 0 {
        return refuse(format!("a diagonal is one whole number, not {k}"));
    }
    let builder = &mut *call.builder;
    let dtype = k.dtype().map_or(DType::I32, DType::accumulator);
    let dtype = if i32::try_from(rows.max(columns)).is_ok() { dtype } else { DType::I64 };
    let [row, column] = [0, 1].map(|axis| {
        let positions = builder.positions_along(&[rows, columns], axis)?;
        builder.cast(positions, dtype)
    });
    let diagonal = builder.binary(BinaryOp::Sub, column?, row?)?;
    let k = builder.cast(k, dtype)?;
    let op = if call.name == "tril" { CompareOp::Le } else { CompareOp::Ge };
    let is_kept = builder.compare(op, diagonal, k)?;
    Ok(builder.select(is_kept, x, 0.into())?)
}

pub fn pad(call: &mut Call<'_>) -> Built {
    let (x, before) = (call.value("x")?, call.required("before", Operand::counts)?);
    let after = call.optional("after", Operand::counts)?.unwrap_or_else(|| before.clone());
    let fill = call.optional("value", Operand::value)?.unwrap_or(0.into());
    if [&before, &after].iter().any(|side| side.len() != 1 && side.len() != x.rank()) {
        return refuse(format!("padding is one width, or one for each of {} axes", x.rank()));
    }
    let widths = |axis| [&before, &after].map(|side| side[axis % side.len()]);
    let widths: Vec<_> = (0..x.rank()).map(widths).collect();
    Ok(call.builder.pad(x, &widths, fill)?)
}

pub fn gather(call: &mut Call<'_>) -> Built {
    let (table, indices) = (call.value("table")?, call.value("indices")?);
    let axis = call.axis(&table)?;
    Ok(call.builder.gather(table, indices, axis)?)
}

pub fn zeros(call: &mut Call<'_>) -> Built {
    let lens = call.required("shape", Operand::lengths)?;
    let dtype = call.optional("dtype", Operand::dtype)?.unwrap_or(DType::F32);
    lens.iter().try_for_each(|len| check_length(call, len))?;
    let (shape, lengths) = call.builder.extents(&lens);
    Ok(call.builder.stretch(Value::literal(dtype, 0), &shape, &lengths)?)
}

pub fn arange(call: &mut Call<'_>) -> Built {
    let n = call.required("n", Operand::length)?;
    let dtype = call.optional("dtype", Operand::dtype)?.unwrap_or(DType::I32);
    check_length(call, &n)?;
    let most = *call.builder.range_of(&n).end();
    if most > MAX_ARANGE.into() {
        return refuse(format!("`arange` makes at most {MAX_ARANGE} numbers"));
    }
    let numbers = (0..most as i64).map(Number::Int);
    let all = call.builder.constant("arange.", dtype, &[most as u64], numbers)?;
    Ok(call.builder.range(all, 0, &0.into(), &n)?)
}

fn check_length(call: &Call<'_>, len: &Index) -> Built<()> {
    match call.builder.least(len) {
        least @ ..0 => refuse(format!("`{}` is given a length that can be {least}", call.name)),
        _ => Ok(()),
    }
}
