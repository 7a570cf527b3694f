//! Sampling an image at places that are known only in the run, and making a grid of such places.

use tensim_isa::BinaryOp::{Add, And, Mul, Sub};
use tensim_isa::Number::Float;
use tensim_isa::{CompareOp, DType, ReduceOp, UnaryOp};

use super::Row;
use super::common::{dtype, lengths};
use super::index::gather_leading;
use crate::array::{Accumulate, Value};
use crate::front::arr::Item;
use crate::front::onnx::node::{Node, Result, ensure};

pub const ROWS: &[Row] =
    &[("GridSample", 16, |n| n.in_floats(n.input(0)?, sample)), ("AffineGrid", 20, affine_grid)];

/// How far the coordinates -1 and 1 lie past the centres of the outer pixels.
fn margin(n: &Node) -> Result<f64> {
    Ok(if n.flag("align_corners", false)? { 0.0 } else { 0.5 })
}

/// Gathers the neighbours of each place as `(batch, places, taps of each axis…, channels)`, and
/// adds them up by their weights.
fn sample(n: &mut Node, x: Value) -> Result {
    let (grid, axes) = (n.input(1)?, x.rank().saturating_sub(2));
    let fits = axes > 0 && grid.rank() == x.rank() && grid.shape()[axes + 1] == axes as u64;
    ensure!(fits && grid.shape()[0] == x.shape()[0], "{grid} is no grid for {x}");
    let mode = n.word("mode", &["linear", "bilinear", "nearest", "cubic", "bicubic"])?;
    let padding = n.word("padding_mode", &["zeros", "border", "reflection"])?;
    let (to, plane) = (dtype(&x), grid.shape()[1..=axes].to_vec());
    let grid = n.widen(grid)?;
    let grid = n.merge_axes(grid, 1..axes + 1)?;
    let laid = [&grid.shape()[..2], &vec![1; axes]].concat();

    let mut indices = vec![n.positions(DType::I64, &laid, 0)?];
    let (mut weights, mut is_inside) = (Value::from(1), Value::from(true));
    for (axis, &len) in x.shape().iter().enumerate().skip(2) {
        // A grid has its coordinates from the last axis to the first.
        let place = n.pick(grid.clone(), 2, (axes + 1 - axis) as i64)?;
        let place = n.reshape(place, &laid)?;
        let [size, margin] = [len as f64, margin(n)?].map(Item::from);
        let place = n.call("unnormalize", [place.into(), size.clone(), margin.clone()])?;
        let (mut taps, own) = neighbours(n, place, axis, mode)?;
        let own = n.cast(own, to)?;
        weights = n.binary(Mul, own, weights)?;
        if padding == "reflection" {
            taps = n.call("reflect", [taps.into(), size, margin])?;
        }
        let nearest = n.call("clip", [taps.clone().into(), 0.into(), (len as i64 - 1).into()])?;
        let nearest = n.keep(nearest);
        if padding == "zeros" {
            let is_same = n.b.compare(CompareOp::Eq, nearest.clone(), taps)?;
            is_inside = n.binary(And, is_same, is_inside)?;
        }
        indices.push(n.cast(nearest, DType::I64)?);
    }
    let pixels = n.move_axis(x, 1, axes + 1)?;
    let terms = gather_leading(n, pixels, indices)?;
    let [weights, is_inside] = [weights, is_inside].map(|x| n.insert_axis(x.clone(), x.rank()));
    let terms = n.b.select(is_inside?, terms, 0.into())?;
    let terms = n.binary(Mul, terms, weights?)?;
    let y = n.b.reduce(ReduceOp::Sum, terms, &Vec::from_iter(2..axes + 2), false, None)?;
    let y = n.move_axis(y, 2, 1)?;
    n.split_axis(y, 2, &plane)
}

/// The whole coordinates around each place, laid along `axis`, and their weights.
fn neighbours(n: &mut Node, place: Value, axis: usize, mode: &str) -> Result<(Value, Value)> {
    let place = n.keep(place);
    let (radius, weight) = match mode {
        "nearest" => return Ok((n.b.unary(UnaryOp::Round, place)?, 1.into())),
        "linear" | "bilinear" => (1, "linear_weight"),
        _ => (2, "cubic_weight"),
    };
    let offset = |tap: u64| Float((tap + 1) as f64 - radius as f64);
    let offsets = n.table(dtype(&place), &[2 * radius], offset)?;
    let offsets = n.along(offsets, axis, place.rank())?;
    let floor = n.b.unary(UnaryOp::Floor, place.clone())?;
    let taps = n.binary(Add, floor, offsets)?;
    let taps = n.keep(taps);
    let distances = n.binary(Sub, taps.clone(), place)?;
    Ok((taps, n.call(weight, [distances.into()])?))
}

/// Multiplies each pixel's `(x, y, …, 1)` by the matrix of its image.
fn affine_grid(n: &mut Node) -> Result {
    let (theta, size, margin) = (n.input(0)?, lengths(&n.known_ints(1)?)?, margin(n)?);
    let [batch, _, plane @ ..] = &size[..] else {
        return Err(format!("{size:?} is no size of images").into());
    };
    let axes = plane.len() as u64;
    ensure!(theta.shape() == [*batch, axes, axes + 1], "{theta} cannot move images of {size:?}");
    let shape = [plane, &[axes + 1]].concat();
    n.in_floats(theta, |n, theta| {
        let pixels = n.table(dtype(&theta), &shape, |at| {
            let Some(axis) = plane.len().checked_sub((at % (axes + 1)) as usize + 1) else {
                return Float(1.0);
            };
            let stride: u64 = shape[axis + 1..].iter().product();
            let (index, len) = (at / stride % plane[axis], plane[axis] as f64);
            Float(2.0 * (index as f64 + margin) / (len - 1.0 + 2.0 * margin).max(1.0) - 1.0)
        })?;
        let (pixels, theta) = (n.merge_axes(pixels, 0..plane.len())?, n.move_axis(theta, 2, 1)?);
        let grid = n.b.matmul(pixels, theta, Accumulate::default())?;
        n.split_axis(grid, 1, plane)
    })
}
