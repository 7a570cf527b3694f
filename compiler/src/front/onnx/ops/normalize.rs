//! Normalisations. Their statistics are always kept in f32 or wider.

use tensim_isa::BinaryOp::Add;
use tensim_isa::DType;

use super::Row;
use super::common::{axis_list, axis_set, dtype, for_columns};
use crate::array::Value;
use crate::front::arr::Item;
use crate::front::onnx::node::{Node, Result, ensure, required};

pub const ROWS: &[Row] = &[
    ("BatchNormalization", 7, batch),
    ("InstanceNormalization", 6, instance),
    ("GroupNormalization", 18, group),
    ("LayerNormalization", 17, layer),
    ("RMSNormalization", 23, rms),
    // onnxruntime's own, although it has the standard domain.
    ("SimplifiedLayerNormalization", 1, rms),
    ("LpNormalization", 1, lp),
    ("MeanVarianceNormalization", 9, mean_variance),
    ("LRN", 1, local_response),
];

pub const MICROSOFT_ROWS: &[Row] =
    &[("SkipLayerNormalization", 1, skip_layer), ("SkipSimplifiedLayerNormalization", 1, skip_rms)];

fn epsilon(n: &Node) -> Result<Item> {
    Ok(n.float("epsilon")?.unwrap_or(1e-5).into())
}

/// Statistics are in f32 or wider anyway, so `stash_type` widens an operand only if it is f64.
fn stashed(n: &mut Node, x: Value) -> Result {
    if n.dtype("stash_type")? == Some(DType::F64) { n.cast(x, DType::F64) } else { Ok(x) }
}

/// The mean and the variance, which keep their axes.
fn moments(n: &mut Node, x: Value, axes: Item) -> Result<[Value; 2]> {
    let mean = n.call("ReduceMean", [x.clone().into(), axes.clone()])?;
    let mean = n.keep(mean);
    let variance = n.call("variance_of", [x.into(), mean.clone().into(), axes])?;
    Ok([mean, n.keep(variance)])
}

/// An input with a number for each channel of `x`.
fn per_channel(n: &mut Node, index: usize, x: &Value) -> Result {
    let (numbers, channels) = (n.input(index)?, x.shape()[x.axis(1)?]);
    ensure!(numbers.elements() == channels, "{channels} channels cannot take {numbers}");
    n.along(numbers, 1, x.rank())
}

fn batch(n: &mut Node) -> Result {
    let (x, momentum) = (n.input(0)?, n.float("momentum")?.unwrap_or(0.9));
    // A vector is one channel, and without `spatial` each position is a channel of its own.
    let channel_axes = if n.flag("spatial", true)? { x.rank().min(2) } else { x.rank() };
    let shape = x.shape().to_vec();
    ensure!(!shape.is_empty(), "its input has no batch");
    let x = n.merge_axes(x, 1..channel_axes)?;
    let [scale, bias, mean, variance] = [1, 2, 3, 4].map(|index| per_channel(n, index, &x));
    let mut statistics = [mean?, variance?];
    // Before opset 14, asking for statistics is what says that the node is being trained.
    if n.flag("training_mode", n.opset < 14 && (1..5).any(|index| n.wants(index)))? {
        let current = moments(n, x.clone(), axis_list((0..x.rank()).filter(|&axis| axis != 1)))?;
        let mut shown = vec![];
        for (old, new) in statistics.into_iter().zip(current.clone()) {
            shown.push(n.call("moving_average", [old.into(), new.into(), momentum.into()])?);
        }
        let inverse = n.call("inverse_deviation", [current[1].clone().into(), epsilon(n)?])?;
        let like = n.input(3)?;
        for statistic in shown.into_iter().chain([current[0].clone(), inverse]) {
            let statistic = n.reshape(statistic, like.shape())?;
            let statistic = n.cast(statistic, dtype(&like))?;
            n.others.push(statistic);
        }
        statistics = current;
    }
    let [mean, variance] = statistics.map(Item::from);
    let y =
        n.call("batch_norm", [x.into(), scale?.into(), bias?.into(), mean, variance, epsilon(n)?])?;
    n.reshape(y, &shape)
}

/// Normalises over the axes from `axis` on.
fn standardize(n: &mut Node, x: Value, scale: Value, bias: Value, axis: usize) -> Result {
    let (axes, shape, to) = (axis_list(axis..x.rank()), x.shape().to_vec(), dtype(&x));
    let [x, scale, bias] = [x, scale, bias].map(|operand| stashed(n, operand).map(Item::from));
    let y = n.call("layer_norm", [x?, scale?, bias?, epsilon(n)?, axes])?;
    ensure!(y.shape() == shape, "the scale and the bias must broadcast to the input");
    n.cast(y, to)
}

fn instance(n: &mut Node) -> Result {
    let x = n.input(0)?;
    let (scale, bias) = (per_channel(n, 1, &x)?, per_channel(n, 2, &x)?);
    standardize(n, x, scale, bias, 2)
}

/// The scale and the bias were for each group until opset 21, and are for each channel since.
fn group(n: &mut Node) -> Result {
    let (x, groups) = (n.input(0)?, n.count("num_groups")?);
    let (shape, each) = (x.shape().to_vec(), x.shape()[x.axis(1)?] / groups);
    let x = n.split_axis(x, 1, &[groups, each])?;
    let mut lens = vec![1; x.rank()];
    lens[1..3].copy_from_slice(&[groups, if n.opset < 21 { 1 } else { each }]);
    let (scale, bias) = (n.reshape(n.input(1)?, &lens)?, n.reshape(n.input(2)?, &lens)?);
    let y = standardize(n, x, scale, bias, 2)?;
    n.reshape(y, &shape)
}

fn layer(n: &mut Node) -> Result {
    let x = n.input(0)?;
    let (axis, stash) = (n.axis(&x, -1)?, n.dtype("stash_type")?.unwrap_or(DType::F32));
    if n.wants(1) || n.wants(2) {
        let wide = stashed(n, x.clone())?;
        let [mean, variance] = moments(n, wide, axis_list(axis..x.rank()))?;
        let inverse = n.call("inverse_deviation", [variance.into(), epsilon(n)?])?;
        n.others = vec![n.cast(mean, stash)?, n.cast(inverse, stash)?];
    }
    standardize(n, x, n.input(1)?, n.optional(2).unwrap_or((-0.0).into()), axis)
}

fn rms(n: &mut Node) -> Result {
    let x = stashed(n, n.input(0)?)?;
    let axes = axis_list(n.axis(&x, -1)?..x.rank());
    n.call("rms_norm", [x.into(), n.input(1)?.into(), axes, epsilon(n)?])
}

/// An input with a number for each element of a row of `x`.
fn per_column(n: &Node, index: usize, x: &Value) -> Result<Option<Value>> {
    n.optional(index).map(|numbers| for_columns(numbers, x)).transpose()
}

/// The sum of the first two inputs and a bias, which is the fourth output; the gains; and epsilon.
/// The sum is rounded before it is normalised, as it is where the addition is a node of its own.
fn skip(n: &mut Node, bias: usize) -> Result<(Value, Value, Item)> {
    ensure!(!n.wants(1) && !n.wants(2), "its statistics for training are not supported");
    let (x, skipped) = (n.input(0)?, n.input(1)?);
    let (gains, to) = (required("gamma", per_column(n, 2, &x)?)?, dtype(&x));
    let mut sum = n.widen(x.clone())?;
    for term in [skipped].into_iter().chain(per_column(n, bias, &x)?) {
        let wide = n.widen(term.clone())?;
        sum = n.binary(Add, sum, wide)?;
        ensure!(sum.shape() == x.shape() && dtype(&term) == to, "{term} cannot be added to {x}");
    }
    let sum = n.cast(sum, to)?;
    let sum = n.keep(sum);
    n.others = vec![sum.clone(); 3];
    Ok((sum, gains, n.float("epsilon")?.unwrap_or(1e-12).into()))
}

fn skip_layer(n: &mut Node) -> Result {
    let (x, gains, epsilon) = skip(n, 4)?;
    let offsets = per_column(n, 3, &x)?.unwrap_or((-0.0).into());
    n.call("layer_norm", [x.into(), gains.into(), offsets.into(), epsilon])
}

fn skip_rms(n: &mut Node) -> Result {
    let (x, gains, epsilon) = skip(n, 3)?;
    let axes = axis_list([x.rank() - 1]);
    n.call("rms_norm", [x.into(), gains.into(), axes, epsilon])
}

fn mean_variance(n: &mut Node) -> Result {
    let (x, named) = (n.input(0)?, n.ints("axes")?.unwrap_or(vec![0, 2, 3]));
    let axes = if named.is_empty() { (0..x.rank()).collect() } else { axis_set(&x, &named)? };
    let epsilon = n.float("epsilon")?.unwrap_or(1e-9);
    n.in_floats(x, |n, x| n.call("mean_variance_norm", [x.into(), axis_list(axes), epsilon.into()]))
}

fn lp(n: &mut Node) -> Result {
    let (x, p) = (n.input(0)?, n.int("p")?.unwrap_or(2));
    ensure!(matches!(p, 1 | 2), "`p` must be 1 or 2");
    let axes = axis_list([n.axis(&x, -1)?]);
    let norm = n.call(&format!("ReduceL{p}"), [x.clone().into(), axes])?;
    n.call("divide_by_norm", [x.into(), norm.into()])
}

fn local_response(n: &mut Node) -> Result {
    let (x, size) = (n.input(0)?, n.count("size")? as i64);
    let shape = x.shape().to_vec();
    let channels = shape[x.axis(1)?];
    let x = n.reshape(x, &[shape[0], 1, channels, shape[2..].iter().product()])?;
    let [alpha, beta, bias] = [("alpha", 1e-4), ("beta", 0.75), ("bias", 1.0)]
        .map(|(name, default)| n.float(name).map(|given| Item::from(given.unwrap_or(default))));
    let y = n.call("local_response", [x.into(), size.into(), alpha?, beta?, bias?])?;
    n.reshape(y, &shape)
}
