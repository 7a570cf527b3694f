//! Operators whose results are known at import.

use std::f64::consts::TAU;

use tensim_isa::Number::{Float, Int};
use tensim_isa::{DType, Number, Round};

use super::Row;
use super::common::{dims, dtype, lengths};
use crate::array::Value;
use crate::front::onnx::graph;
use crate::front::onnx::node::{Node, Result, required};
use crate::front::onnx::proto::AttributeKind;

pub const ROWS: &[Row] = &[
    ("Constant", 1, constant),
    ("ConstantOfShape", 9, constant_of_shape),
    ("Shape", 1, shape),
    ("Size", 1, |n| Ok(Value::literal(DType::I64, n.input(0)?.elements()))),
    ("Range", 11, range),
    ("EyeLike", 9, eye),
    ("HannWindow", 17, |n| cosine_window(n, [0.5, 0.5, 0.0])),
    ("BlackmanWindow", 17, |n| cosine_window(n, [0.42, 0.5, 0.08])),
    ("HammingWindow", 17, hamming),
];

fn value(n: &mut Node) -> Result<Option<Value>> {
    let Some(attribute) = n.attribute("value", AttributeKind::Tensor)? else { return Ok(None) };
    let (tensor, name) = (required("value", attribute.t.as_ref())?, n.proto.output.first());
    Ok(Some(graph::constant(n.b, name.unwrap_or(&n.proto.name), tensor, n.host)?))
}

fn list(n: &mut Node, dtype: DType, numbers: Vec<Number>) -> Result {
    n.table(dtype, &[numbers.len() as u64], |index| numbers[index as usize])
}

fn constant(n: &mut Node) -> Result {
    if let Some(number) = n.int("value_int")? {
        n.cast(number.into(), DType::I64)
    } else if let Some(number) = n.float("value_float")? {
        n.cast(number.into(), DType::F32)
    } else if let Some(numbers) = n.ints("value_ints")? {
        list(n, DType::I64, numbers.into_iter().map(Int).collect())
    } else if let Some(found) = n.attribute("value_floats", AttributeKind::Floats)? {
        list(n, DType::F32, found.floats.iter().map(|&x| Float(x.into())).collect())
    } else {
        let value = value(n)?;
        n.check_all_read()?;
        required("value", value)
    }
}

fn constant_of_shape(n: &mut Node) -> Result {
    let fill = value(n)?.unwrap_or(Value::literal(DType::F32, 0));
    let fill = n.reshape(fill, &[])?;
    let fill = graph::as_literal(n.b, fill);
    Ok(n.b.broadcast(fill, &lengths(&n.known_ints(0)?)?)?)
}

fn shape(n: &mut Node) -> Result {
    let x = n.input(0)?;
    let rank = x.rank() as i64;
    let place = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let (start, end) = (place(n.int("start")?.unwrap_or(0)), place(n.int("end")?.unwrap_or(rank)));
    let lens = x.shape()[start..end.max(start)].iter();
    list(n, DType::I64, lens.map(|&len| Int(len as i64)).collect())
}

fn range(n: &mut Node) -> Result {
    // Floats are always worked out in f64.
    n.ignore(&["stash_type"]);
    let to = dtype(&n.input(0)?);
    match (n.known_number(0)?, n.known_number(1)?, n.known_number(2)?) {
        (Int(start), Int(limit), Int(delta)) if delta != 0 => {
            let [start, limit, delta] = [start, limit, delta].map(i128::from);
            let len = ((limit - start + delta - delta.signum()) / delta).max(0) as u64;
            n.table(to, &[len], |index| Int((start + i128::from(index) * delta) as i64))
        }
        (Float(start), Float(limit), Float(delta)) if delta != 0.0 => {
            let len = ((limit - start) / delta).ceil() as u64;
            n.table(to, &[len], |index| Float(start + index as f64 * delta))
        }
        _ => Err("its inputs must have one type, and the step cannot be 0".to_owned().into()),
    }
}

fn eye(n: &mut Node) -> Result {
    let (x, k) = (n.input(0)?, n.int("k")?.unwrap_or(0));
    let [rows, columns] = dims(&x)?;
    let is_on = |index: u64| (index % columns) as i64 - (index / columns) as i64 == k;
    let to = n.dtype("dtype")?.unwrap_or(dtype(&x));
    n.table(to, &[rows, columns], |index| Int(is_on(index).into()))
}

fn hamming(n: &mut Node) -> Result {
    if n.opset < 29 {
        return cosine_window(n, [25.0 / 46.0, 21.0 / 46.0, 0.0]);
    }
    cosine_window(n, [n.float("alpha")?.unwrap_or(0.54), n.float("beta")?.unwrap_or(0.46), 0.0])
}

/// A sum of cosines over one turn, whose end a periodic window leaves out.
fn cosine_window(n: &mut Node, [a, b, c]: [f64; 3]) -> Result {
    let (shape, to) =
        (lengths(&[n.known_int(0)?])?, n.dtype("output_datatype")?.unwrap_or(DType::F32));
    let period = shape[0] as f64 - if n.flag("periodic", true)? { 0.0 } else { 1.0 };
    let angles = n.table(DType::F64, &shape, |index| Float(TAU * index as f64 / period))?;
    let y = n.call("cosine_sum", [angles.into(), a.into(), b.into(), c.into()])?;
    Ok(n.b.convert(y, to, if to.is_float() { Round::Even } else { Round::Zero }, false, None)?)
}
