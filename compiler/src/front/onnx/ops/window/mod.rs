//! Convolutions and pools.

mod geometry;
mod planar;
mod pool;
mod transposed;

use std::mem::take;

use tensim_isa::BinaryOp::Add;
use tensim_isa::{DType, Number, ReduceOp};

use self::geometry::{Geometry, Slide};
use self::planar::convolve;
use super::Row;
use super::common::{dims, dtype};
use super::product::{Sums, has_zero_point, offset};
use crate::array::{Accumulate, Value};
use crate::front::onnx::node::{MAX_LIST, Node, Quantized, Result, ensure};

pub const ROWS: &[Row] = &[
    ("Conv", 1, conv),
    ("CausalConvWithState", 27, causal_conv),
    ("ConvTranspose", 1, transposed::conv),
    ("Col2Im", 18, transposed::fold),
    ("MaxPool", 1, pool::max),
    ("AveragePool", 1, pool::average),
    ("LpPool", 2, pool::lp),
    ("GlobalMaxPool", 1, |n| pool::global(n, "ReduceMax")),
    ("GlobalAveragePool", 1, |n| pool::global(n, "ReduceMean")),
    ("GlobalLpPool", 2, pool::global_lp),
];

/// The most taps or phases that an operator gives a statement each.
const MAX_PARTS: u64 = 4096;

fn groups(n: &Node) -> Result<u64> {
    n.int("group")?.map_or(Ok(1), |_| n.count("group"))
}

/// An optional input with a number for each channel of `y`.
pub fn channel_bias(n: &mut Node, index: usize, y: &Value) -> Result<Option<Value>> {
    let Some(bias) = n.optional(index) else { return Ok(None) };
    ensure!(bias.shape() == [y.shape()[1]], "{} filters cannot take {bias}", y.shape()[1]);
    n.along(bias, 1, y.rank()).map(Some)
}

fn add_bias(n: &mut Node, sums: Value) -> Result {
    let Some(bias) = channel_bias(n, 2, &sums)? else { return Ok(sums) };
    let bias = n.widen(bias)?;
    n.binary(Add, sums, bias)
}

/// Adds the bias to the sums, and rounds them to the input's type.
fn finish(n: &mut Node, sums: Value) -> Result {
    let y = add_bias(n, sums)?;
    n.cast(y, dtype(&n.input(0)?))
}

fn conv(n: &mut Node) -> Result {
    let (x, w) = (n.operand(0)?, n.operand(1)?);
    if let (Some(x), Some(w)) = (&x.quantized, &w.quantized)
        && let Some((sums, scales)) = integer_conv(n, x, w)?
    {
        let y = sums.dequantize(n, scales)?;
        return finish(n, y);
    }
    let slides = Geometry::of_conv(n, &x.value, &w.value)?.padded();
    ensure!(dtype(&x.value) == dtype(&w.value), "its input and its weights must have one type");
    let ((w, scales), mut sums) =
        (if slides.len() == 2 { w.into_factor(1) } else { (w.value, None) }, Accumulate::default());
    sums.companions.scales[1] = scales;
    let y = convolve(n, [x.value, w], &slides, groups(n)?, (Number::ZERO, sums))?;
    finish(n, y)
}

/// A depthwise convolution over a line that continues the samples in its state.
fn causal_conv(n: &mut Node) -> Result {
    let (x, w) = (n.input(0)?, n.input(1)?);
    let ([batch, channels, len], [filters, _, size]) = (dims(&x)?, dims(&w)?);
    ensure!(filters == channels && (1..=MAX_LIST).contains(&size), "{w} cannot filter {x}");
    let dilation = n.int("dilation")?.map_or(Ok(1), |_| n.count("dilation"))?;
    let (slide, to) = (Slide { size, dilation, ..Slide::UNIT }, dtype(&x));
    let history = slide.reach() - 1;
    let past = n.b.typed(n.optional(3).unwrap_or(0.into()), to)?;
    let past = n.b.broadcast(past, &[batch, channels, history])?;
    let samples = n.b.concat(vec![past, x.clone()], 2)?;
    let samples = n.keep(samples);
    let present = n.slice(samples.clone(), 2, len, history)?;
    n.others.push(present);
    let sums = match len {
        0 => n.widen(x)?,
        _ => convolve(n, [samples, w], &[slide], channels, (Number::ZERO, Accumulate::default()))?,
    };
    let mut y = add_bias(n, sums)?;
    if n.word("activation", &["none", "silu", "swish"])? != "none" {
        y = n.call("silu", [y.into()])?;
    }
    n.cast(y, to)
}

/// The sums, and the two scales laid out for them. `None` unless the input has one scale and one
/// zero point, and the weights at most one for each filter.
pub fn integer_conv(
    n: &mut Node,
    x: &Quantized,
    w: &Quantized,
) -> Result<Option<(Sums, [Value; 2])>> {
    let mut slides = Geometry::of_conv(n, &x.integers, &w.integers)?.padded();
    let rank = x.integers.rank();
    if !(x.is_factor_along(0..rank) && w.is_factor_along(1..rank)) {
        return Ok(None);
    }
    let (mut image, weights) = (x.integers.clone(), &w.integers);
    // Padding stands for zero, so it holds the zero point. An instruction's own fill is fixed.
    let fill = n.b.known(&x.zero).and_then(|known| known.bits().next());
    if fill.is_none() {
        let mut widths = vec![[0; 2]; 2];
        widths.extend(
            slides.iter_mut().map(|slide| [take(&mut slide.before), take(&mut slide.after)]),
        );
        let padded = n.b.pad(image, &widths, x.zero.clone())?;
        image = n.keep(padded);
    }
    let (fill, groups) = (Number::from_bits(fill.unwrap_or(0), dtype(&image)), groups(n)?);
    let sums = Accumulate {
        has_offset: [x, w].iter().any(|it| has_zero_point(n, &it.zero)),
        ..Default::default()
    };
    let apply = |n: &mut Node, weights| {
        convolve(n, [image.clone(), weights], &slides, groups, (fill, sums.clone()))
    };
    let raw = apply(n, weights.clone())?;
    let (filters, filter) = (weights.shape()[0], &weights.shape()[1..]);
    let sum_windows = |n: &mut Node| {
        let ones = n.b.broadcast(Value::literal(DType::I8, 1), &[&[groups], filter].concat())?;
        let sums = apply(n, ones)?;
        if groups == 1 { Ok(sums) } else { n.repeat(sums, 1, filters / groups) }
    };
    let sum_filters = |n: &mut Node| {
        let sums =
            n.b.reduce(ReduceOp::Sum, weights.clone(), &Vec::from_iter(1..rank), false, None)?;
        n.along(sums, 1, rank)
    };
    let (zero, scale) = (n.along(w.zero.clone(), 1, rank)?, n.along(w.scale.clone(), 1, rank)?);
    let offset = offset(n, [&x.zero, &zero], filter.iter().product(), sum_windows, sum_filters)?;
    Ok(Some((Sums { raw, offset }, [x.scale.clone(), scale])))
}
