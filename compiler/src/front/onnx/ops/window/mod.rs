//! Convolutions and pools. One over a line is one over an image of height 1.

mod geometry;
mod transposed;

use tensim_isa::BinaryOp::{Add, Div, Pow};
use tensim_isa::{DType, Number, ReduceOp, UnaryOp, Window};

use self::geometry::{Geometry, as_image, like};
use super::Row;
use super::common::{axis_list, dtype};
use super::product::{Sums, offset};
use crate::array::{Accumulate, Value};
use crate::front::onnx::node::{Node, Quantized, Result, ensure};

pub const ROWS: &[Row] = &[
    ("Conv", 1, conv),
    ("ConvTranspose", 1, transposed::conv),
    ("MaxPool", 1, max_pool),
    ("AveragePool", 1, average_pool),
    ("LpPool", 2, lp_pool),
    ("GlobalMaxPool", 1, |n| global_pool(n, "ReduceMax")),
    ("GlobalAveragePool", 1, |n| global_pool(n, "ReduceMean")),
];

fn groups(n: &Node) -> Result<u64> {
    n.int("group")?.map_or(Ok(1), |_| n.count("group"))
}

/// An optional input with a number for each channel of `y`.
pub fn channel_bias(n: &mut Node, index: usize, y: &Value) -> Result<Option<Value>> {
    let Some(bias) = n.optional(index) else { return Ok(None) };
    ensure!(bias.shape() == [y.shape()[1]], "{} filters cannot take {bias}", y.shape()[1]);
    n.along(bias, 1, y.rank()).map(Some)
}

/// Adds the bias to the sums, and rounds them to the input's type.
fn finish(n: &mut Node, mut y: Value) -> Result {
    if let Some(bias) = channel_bias(n, 2, &y)? {
        let bias = n.widen(bias)?;
        y = n.binary(Add, y, bias)?;
    }
    n.cast(y, dtype(&n.input(0)?))
}

fn conv(n: &mut Node) -> Result {
    let (x, w) = (n.operand(0)?, n.operand(1)?);
    if let (Some(x), Some(w)) = (x.quantized, w.quantized)
        && let Some((sums, scales)) = integer_conv(n, &x, &w)?
    {
        let y = sums.dequantize(n, scales)?;
        return finish(n, y);
    }
    let window = Geometry::of_conv(n, &x.value, &w.value)?.padded(&x.value);
    let images = [as_image(n, x.value.clone())?, as_image(n, w.value)?];
    let y = n.b.conv(images, window, groups(n)?, Number::ZERO, Accumulate::default())?;
    let y = like(n, y, &x.value)?;
    finish(n, y)
}

/// The sums, and the two scales laid out for them. `None` unless the input has one scale and one
/// zero point, and the weights at most one for each filter.
pub fn integer_conv(
    n: &mut Node,
    x: &Quantized,
    w: &Quantized,
) -> Result<Option<(Sums, [Value; 2])>> {
    let mut window = Geometry::of_conv(n, &x.integers, &w.integers)?.padded(&x.integers);
    let rank = x.integers.rank();
    if !(x.is_factor_along(0..rank) && w.is_factor_along(1..rank)) {
        return Ok(None);
    }
    let (mut image, weights) = (as_image(n, x.integers.clone())?, as_image(n, w.integers.clone())?);
    // Padding stands for zero, so it holds the zero point. An instruction's own fill is fixed.
    let fill = n.b.known(&x.zero).and_then(|known| known.bits().next());
    if fill.is_none() {
        let Window { before, after, .. } = window;
        let widths = [[0; 2], [0; 2], [before[0], after[0]], [before[1], after[1]]];
        let padded = n.b.pad(image, &widths, x.zero.clone())?;
        (image, window) = (n.keep(padded), Window { before: [0; 2], after: [0; 2], ..window });
    }
    let (fill, groups) = (Number::from_bits(fill.unwrap_or(0), dtype(&image)), groups(n)?);
    let convolve = |n: &mut Node, weights| {
        let y = n.b.conv([image.clone(), weights], window, groups, fill, Accumulate::default())?;
        like(n, y, &x.integers)
    };
    let raw = convolve(n, weights.clone())?;
    let (filters, filter) = (weights.shape()[0], &weights.shape()[1..]);
    let sum_windows = |n: &mut Node| {
        let ones = n.b.broadcast(Value::literal(DType::I8, 1), &[&[groups], filter].concat())?;
        let sums = convolve(n, ones)?;
        if groups == 1 { Ok(sums) } else { n.repeat(sums, 1, filters / groups) }
    };
    let sum_filters = |n: &mut Node| {
        let sums = n.b.reduce(ReduceOp::Sum, weights.clone(), &[1, 2, 3], false, None)?;
        n.along(sums, 1, rank)
    };
    let (zero, scale) = (n.along(w.zero.clone(), 1, rank)?, n.along(w.scale.clone(), 1, rank)?);
    let offset = offset(n, [&x.zero, &zero], filter.iter().product(), sum_windows, sum_filters)?;
    Ok(Some((Sums { raw, offset }, [x.scale.clone(), scale])))
}

fn pool(n: &mut Node, op: ReduceOp, x: Value, window: Window) -> Result {
    let image = as_image(n, x.clone())?;
    let y = n.b.pool(op, image, window, None, None)?;
    like(n, y, &x)
}

fn max_pool(n: &mut Node) -> Result {
    // It orders the indices, which are refused.
    n.ignore(&["storage_order"]);
    let x = n.input(0)?;
    let window = Geometry::of_pool(n, &x)?.rounded(&x);
    pool(n, ReduceOp::Max, x, window)
}

fn average_pool(n: &mut Node) -> Result {
    let x = n.input(0)?;
    let geometry = Geometry::of_pool(n, &x)?;
    let (padded, window) = (geometry.padded(&x), geometry.rounded(&x));
    let sums = pool(n, ReduceOp::Sum, x.clone(), window)?;
    // The terms are counted by pooling ones. What `ceil_mode` adds to the padding never counts.
    let (mut lens, mut counted) = (geometry::plane(&x), window);
    if n.flag("count_include_pad", false)? {
        lens = [0, 1].map(|axis| padded.before[axis] + lens[axis] + padded.after[axis]);
        counted.before = [0; 2];
        counted.after = [0, 1].map(|axis| window.after[axis] - padded.after[axis]);
    }
    let counts = if [counted.before, counted.after] == [[0; 2]; 2] {
        Value::from((window.size[0] * window.size[1]) as i64)
    } else {
        let one = n.cast(1.into(), dtype(&sums))?;
        let ones = n.b.broadcast(one, &[1, 1, lens[0], lens[1]])?;
        let counts = n.b.pool(ReduceOp::Sum, ones, counted, None, None)?;
        let counts = n.keep(counts);
        like(n, counts, &x)?
    };
    let y = n.binary(Div, sums, counts)?;
    n.cast(y, dtype(&x))
}

fn lp_pool(n: &mut Node) -> Result {
    let (x, p) = (n.input(0)?, n.int("p")?.map_or(Ok(2), |_| n.count("p"))? as f64);
    let (to, window) = (dtype(&x), Geometry::of_pool(n, &x)?.rounded(&x));
    let wide = n.widen(x)?;
    let sizes = n.b.unary(UnaryOp::Abs, wide)?;
    let powers = n.binary(Pow, sizes, p)?;
    let sums = pool(n, ReduceOp::Sum, powers, window)?;
    let y = n.binary(Pow, sums, 1.0 / p)?;
    n.cast(y, to)
}

fn global_pool(n: &mut Node, function: &str) -> Result {
    let x = n.input(0)?;
    let (to, axes) = (dtype(&x), axis_list(2..x.rank()));
    let y = n.call(function, [x.into(), axes])?;
    n.cast(y, to)
}
