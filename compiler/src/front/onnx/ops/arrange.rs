//! Operators that move elements about by their shapes alone. Most give views.

use tensim_isa::MAX_RANK;

use super::Row;
use super::common::{axes, axis_set, dims, dtype, lengths};
use crate::array::{Value, common_shape};
use crate::front::onnx::node::{Node, Operand, Quantized, Result, ensure, required};

pub const ROWS: &[Row] = &[
    ("Reshape", 5, reshape),
    ("Flatten", 1, |n| flatten(n, n.input(0)?, n.int("axis")?.unwrap_or(1))),
    ("Squeeze", 1, squeeze),
    ("Unsqueeze", 1, unsqueeze),
    ("Transpose", 1, transpose),
    ("Expand", 8, expand),
    ("Tile", 6, tile),
    ("Slice", 1, slice),
    ("Split", 2, split),
    ("Concat", 4, concat),
    ("Pad", 2, pad),
    ("CenterCropPad", 18, center_crop_pad),
    ("DepthToSpace", 1, depth_to_space),
    ("SpaceToDepth", 1, space_to_depth),
];

fn reshape(n: &mut Node) -> Result {
    let (x, asked, allow_zero) = (n.input(0)?, n.known_ints(1)?, n.flag("allowzero", false)?);
    let len = |(axis, &len): (usize, &i64)| match len {
        0 if !allow_zero => x.shape().get(axis).copied(),
        -1 => Some(1),
        _ => len.try_into().ok(),
    };
    let shape = asked.iter().enumerate().map(len).collect::<Option<Vec<u64>>>();
    let shape = shape.filter(|_| asked.iter().filter(|&&len| len == -1).count() <= 1);
    let mut shape = shape.ok_or_else(|| format!("{asked:?} is not a shape for {x}"))?;
    if let Some(open) = asked.iter().position(|&len| len == -1) {
        let rest = shape.iter().fold(1, |rest: u64, &len| rest.saturating_mul(len));
        ensure!(rest > 0 && x.elements() % rest == 0, "cannot reshape {x} to {asked:?}");
        shape[open] = x.elements() / rest;
    }
    n.reshape(x, &shape)
}

/// A matrix with the axes before `axis` as its rows.
pub fn flatten(n: &mut Node, x: Value, axis: i64) -> Result {
    let axis = if axis == x.rank() as i64 { x.rank() } else { x.axis(axis)? };
    let (rows, columns) = x.shape().split_at(axis);
    let shape = [rows, columns].map(|lens| lens.iter().product());
    n.reshape(x, &shape)
}

fn squeeze(n: &mut Node) -> Result {
    let x = n.input(0)?;
    let dropped = match n.moved_ints("axes", 1, 13)?.filter(|named| !named.is_empty()) {
        Some(named) => axis_set(&x, &named)?,
        None => (0..x.rank()).filter(|&axis| x.shape()[axis] == 1).collect(),
    };
    ensure!(dropped.iter().all(|&axis| x.shape()[axis] == 1), "only axes of 1 can be squeezed");
    let kept = (0..x.rank()).filter(|axis| !dropped.contains(axis));
    let shape: Vec<u64> = kept.map(|axis| x.shape()[axis]).collect();
    n.reshape(x, &shape)
}

fn unsqueeze(n: &mut Node) -> Result {
    let (x, named) = (n.input(0)?, required("axes", n.moved_ints("axes", 1, 13)?)?);
    let mut shape = [x.shape(), &vec![1; named.len()]].concat();
    let y = n.reshape(x, &shape)?;
    let mut added = axes(&y, &named)?;
    added.sort_unstable();
    added.into_iter().for_each(|axis| shape[axis..].rotate_right(1));
    n.reshape(y, &shape)
}

fn transpose(n: &mut Node) -> Result {
    let x = n.operand(0)?;
    let order = n.ints("perm")?.unwrap_or_else(|| (0..x.value.rank() as i64).rev().collect());
    let order = axes(&x.value, &order)?;
    let y = permute(n, x, &order)?;
    (n.quantized, n.blocks) = (y.quantized, y.blocks);
    Ok(y.value)
}

/// Transposes a tensor, and with it the integers that it stands for.
pub fn permute(n: &mut Node, x: Operand, order: &[usize]) -> Result<Operand> {
    let mut y = Operand::from(n.transpose(x.value, order)?);
    y.blocks = x.blocks.map(|it| it.transpose(n, order).map(Box::new)).transpose()?;
    if let Some(Quantized { integers, scale, zero }) = x.quantized.map(|boxed| *boxed) {
        let [integers, scale, zero] = [integers, scale, zero].map(|x| n.transpose(x, order));
        y.quantized = Some(Box::new(Quantized { integers: integers?, scale: scale?, zero: zero? }));
    }
    Ok(y)
}

fn expand(n: &mut Node) -> Result {
    let (x, shape) = (n.input(0)?, lengths(&n.known_ints(1)?)?);
    let shape = common_shape([x.shape(), &shape])?;
    Ok(n.b.broadcast(x, &shape)?)
}

fn tile(n: &mut Node) -> Result {
    let (x, repeats) = (n.input(0)?, lengths(&n.known_ints(1)?)?);
    ensure!(repeats.len() == x.rank(), "{x} needs {} repeats", x.rank());
    let (mut narrow, mut wide, mut shape) = (vec![], vec![], vec![]);
    for (&len, &times) in x.shape().iter().zip(&repeats) {
        // Axes of 1 are left out, to stay within the limit on rank.
        for (from, to) in [(1, times), (len, len)].into_iter().filter(|&(_, to)| to != 1) {
            narrow.push(from);
            wide.push(to);
        }
        shape.push(len.saturating_mul(times));
    }
    let x = n.reshape(x, &narrow)?;
    let x = n.b.broadcast(x, &wide)?;
    n.reshape(x, &shape)
}

/// The axes that a list of `count` numbers applies to: the first ones, unless they are named.
fn listed_axes(x: &Value, named: Option<Vec<i64>>, count: usize) -> Result<Vec<usize>> {
    let named = named.unwrap_or_else(|| (0..count.min(MAX_RANK + 1) as i64).collect());
    ensure!(named.len() == count, "{count} numbers are given for {} axes", named.len());
    axes(x, &named)
}

fn slice(n: &mut Node) -> Result {
    let mut x = n.input(0)?;
    let starts = required("starts", n.moved_ints("starts", 1, 10)?)?;
    let ends = required("ends", n.moved_ints("ends", 2, 10)?)?;
    let sliced = listed_axes(&x, n.moved_ints("axes", 3, 10)?, starts.len())?;
    let steps = n.moved_ints("steps", 4, 10)?.unwrap_or_else(|| vec![1; starts.len()]);
    ensure!([ends.len(), steps.len()] == [starts.len(); 2], "its lists differ in length");
    for (index, (axis, step)) in sliced.into_iter().zip(steps).enumerate() {
        ensure!(step != 0, "a step cannot be 0");
        let size = x.shape()[axis] as i64;
        let [start, end] =
            [starts[index], ends[index]].map(|at| if at < 0 { at + size } else { at });
        let (start, distance) = if step > 0 || size == 0 {
            (start.clamp(0, size), end.clamp(0, size) - start.clamp(0, size))
        } else {
            (start.clamp(0, size - 1), start.clamp(0, size - 1) - end.clamp(-1, size - 1))
        };
        let len = (distance.max(0) as u64).div_ceil(step.unsigned_abs());
        x = n.b.slice(x, axis, &start.into(), len, step)?;
    }
    Ok(x)
}

fn split(n: &mut Node) -> Result {
    let (x, parts) = (n.input(0)?, n.proto.output.len() as u64);
    let axis = n.axis(&x, 0)?;
    let (size, asked) = (x.shape()[axis], n.int("num_outputs")?);
    ensure!(parts > 0 && asked.is_none_or(|asked| asked as u64 == parts), "it has {parts} outputs");
    let lens = match n.moved_ints("split", 1, 13)?.filter(|lens| !lens.is_empty()) {
        Some(lens) => lengths(&lens)?,
        None if asked.is_none() => vec![size / parts; parts as usize],
        None => {
            let each = size.div_ceil(parts);
            (0..parts).map(|part| size.saturating_sub(part * each).min(each)).collect()
        }
    };
    let total = lens.iter().fold(0, |total: u64, &len| total.saturating_add(len));
    ensure!(total == size && lens.len() as u64 == parts, "{size} does not split into {lens:?}");
    let mut start = 0;
    for len in lens {
        let part = n.slice(x.clone(), axis, start, len)?;
        n.others.push(part);
        start += len;
    }
    Ok(n.others.remove(0))
}

fn concat(n: &mut Node) -> Result {
    let parts = n.all_inputs()?;
    let axis = parts[0].axis(required("axis", n.int("axis")?)?)?;
    Ok(n.b.concat(parts, axis)?)
}

fn pad(n: &mut Node) -> Result {
    let (x, pads) = (n.input(0)?, required("pads", n.moved_ints("pads", 1, 11)?)?);
    let mode = n.word("mode", &["constant", "reflect", "edge", "wrap"])?;
    let named = n.optional(3).map(|_| n.known_ints(3)).transpose()?;
    let count = named.as_ref().map_or(x.rank(), Vec::len);
    ensure!(pads.len() == 2 * count, "{count} axes need {} pads", 2 * count);
    let mut widths = vec![[0; 2]; x.rank()];
    for (index, axis) in listed_axes(&x, named, count)?.into_iter().enumerate() {
        widths[axis] = [pads[index], pads[count + index]];
    }
    let (mut x, widths) = crop(n, x, &widths)?;
    let fill = if n.opset < 11 { n.float("value")?.map(Value::from) } else { n.optional(2) };
    if mode == "constant" {
        let fill = n.b.typed(fill.filter(|x| x.elements() > 0).unwrap_or(0.into()), dtype(&x))?;
        return Ok(n.b.pad(x, &widths, fill)?);
    }
    for (axis, [before, after]) in widths.into_iter().enumerate().filter(|(_, w)| *w != [0, 0]) {
        let size = x.shape()[axis] as i64;
        ensure!(size > 0, "an empty axis has nothing to pad with");
        let period = (2 * size - 2).max(1);
        let source = |at: i64| match mode {
            "edge" => at.clamp(0, size - 1),
            "wrap" => at.rem_euclid(size),
            _ => at.rem_euclid(period).min(period - at.rem_euclid(period)),
        };
        let middle = n.keep(x);
        let head = n.take(middle.clone(), axis, before, |at| source(at as i64 - before as i64))?;
        let tail = n.take(middle.clone(), axis, after, |at| source(at as i64 + size))?;
        x = n.b.concat(vec![head, middle, tail], axis)?;
    }
    Ok(x)
}

/// Cuts off what negative widths ask for, and returns the padding that is left to add.
fn crop(n: &mut Node, mut x: Value, widths: &[[i64; 2]]) -> Result<(Value, Vec<[u64; 2]>)> {
    let mut left = vec![];
    for (axis, &[before, after]) in widths.iter().enumerate() {
        let size = x.shape()[axis];
        let total = u64::try_from(i128::from(size) + i128::from(before) + i128::from(after));
        let total = total.map_err(|_| format!("the pads leave axis {axis} no length"))?;
        // A cut at one end may reach into the padding of the other.
        let [head, tail] = [before, after].map(|width| width.min(0).unsigned_abs());
        let (len, added) = (size.saturating_sub(head).saturating_sub(tail), before.max(0) as u64);
        x = n.slice(x, axis, head.min(size), len)?;
        left.push([added.min(total), total - added.min(total) - len]);
    }
    Ok((x, left))
}

fn center_crop_pad(n: &mut Node) -> Result {
    let (x, lens) = (n.input(0)?, lengths(&n.known_ints(1)?)?);
    let mut widths = vec![[0; 2]; x.rank()];
    for (axis, len) in listed_axes(&x, n.ints("axes")?, lens.len())?.into_iter().zip(lens) {
        let change = len as i64 - x.shape()[axis] as i64;
        widths[axis] = [change / 2, change - change / 2];
    }
    let (x, widths) = crop(n, x, &widths)?;
    Ok(n.b.pad(x, &widths, 0.into())?)
}

fn depth_to_space(n: &mut Node) -> Result {
    let (x, block) = (n.input(0)?, n.count("blocksize")?);
    let [images, channels, rows, columns] = dims(&x)?;
    let depth = channels / block / block;
    let (lens, order) = match n.word("mode", &["DCR", "CRD"])? {
        "DCR" => ([block, block, depth], [0, 3, 4, 1, 5, 2]),
        _ => ([depth, block, block], [0, 1, 4, 2, 5, 3]),
    };
    let x = n.split_axis(x, 1, &lens)?;
    let x = n.transpose(x, &order)?;
    n.reshape(x, &[images, depth, rows * block, columns * block])
}

fn space_to_depth(n: &mut Node) -> Result {
    let (x, block) = (n.input(0)?, n.count("blocksize")?);
    let [images, channels, rows, columns] = dims(&x)?;
    let (rows, columns) = (rows / block, columns / block);
    let x = n.reshape(x, &[images, channels, rows, block, columns, block])?;
    let order = match n.word("mode", &["DCR", "CRD"])? {
        "DCR" => [0, 3, 5, 1, 2, 4],
        _ => [0, 1, 3, 5, 2, 4],
    };
    let x = n.transpose(x, &order)?;
    n.reshape(x, &[images, channels * block * block, rows, columns])
}
