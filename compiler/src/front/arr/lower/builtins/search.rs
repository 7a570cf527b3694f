//! Functions that give indices: `argmax`, `argmin` and `topk`.

use tensim_isa::{DType, ReduceOp};

use super::{Built, Call, Item, Operand, refuse};

/// The type in which to give indices into an axis of `len`.
fn index_type(call: &mut Call<'_>, len: u64) -> Built<DType> {
    let dtype = call.optional("dtype", Operand::dtype)?.unwrap_or(DType::I32);
    match dtype.range().filter(|_| dtype.is_integer()) {
        None => refuse(format!("indices are integers, not {dtype}")),
        Some(range) if *range.end() < len as i64 - 1 => {
            refuse(format!("{dtype} cannot hold every index of an axis of length {len}"))
        }
        Some(_) => Ok(dtype),
    }
}

pub fn extreme(call: &mut Call<'_>) -> Built {
    let x = call.value("x")?;
    let rank = x.rank();
    let (x, axis) = call.along(x)?;
    let (dtype, mut shape) = (index_type(call, x.shape()[axis])?, x.shape().to_vec());
    shape.remove(axis);
    if call.optional("keepdims", Operand::truth)? == Some(true) {
        shape.splice(axis..axis, vec![1; rank - shape.len()]);
    }
    let op = if call.name == "argmax" { ReduceOp::Max } else { ReduceOp::Min };
    let found = call.builder.locate(op, x, axis, false)?;
    let found = call.builder.cast(found, dtype)?;
    Ok(call.builder.reshape(found, &shape)?)
}

pub fn top(call: &mut Call<'_>) -> Built<Item> {
    let (x, k) = (call.value("x")?, call.required("k", Operand::count)?);
    let axis = x.axis(call.optional("axis", Operand::integer)?.unwrap_or(-1))?;
    let largest = call.optional("largest", Operand::truth)?.unwrap_or(true);
    let dtype = index_type(call, x.shape()[axis])?;
    let [values, indices] = call.builder.top_k(x, k, axis, largest)?;
    Ok(Item::List(vec![values, call.builder.cast(indices, dtype)?]))
}
