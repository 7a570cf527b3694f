//! Normalisations. Their statistics are always kept in f32 or wider.

use tensim_isa::DType;

use super::Row;
use super::common::{axis_list, dtype};
use crate::array::Value;
use crate::front::arr::Given;
use crate::front::onnx::node::{Node, Result, ensure};

pub const ROWS: &[Row] = &[
    ("BatchNormalization", 7, batch),
    ("InstanceNormalization", 6, instance),
    ("GroupNormalization", 18, group),
    ("LayerNormalization", 17, layer),
    ("RMSNormalization", 23, rms),
    ("LpNormalization", 1, lp),
    ("MeanVarianceNormalization", 9, |n| n.formula(1)),
    ("LRN", 1, local_response),
];

fn epsilon(n: &Node) -> Result<Given> {
    Ok(n.float("epsilon")?.unwrap_or(1e-5).into())
}

/// Checks that the node asks for statistics no wider than those that it gets.
fn stash_type(n: &Node, x: &Value) -> Result<DType> {
    let asked = n.dtype("stash_type")?.unwrap_or(DType::F32);
    ensure!(dtype(x).accumulator().holds(asked), "statistics in {asked} are not supported");
    Ok(asked)
}

/// An input with a number for each channel of `x`.
fn per_channel(n: &mut Node, index: usize, x: &Value) -> Result {
    let (numbers, channels) = (n.input(index)?, x.shape()[x.axis(1)?]);
    ensure!(numbers.shape() == [channels], "{channels} channels cannot take {numbers}");
    n.along(numbers, 1, x.rank())
}

fn batch(n: &mut Node) -> Result {
    n.ignore(&["momentum"]);
    ensure!(!n.flag("training_mode", false)?, "training is not supported");
    ensure!(n.flag("spatial", true)?, "statistics for each position are not supported");
    let x = n.input(0)?;
    let [scale, bias, mean, variance] =
        [1, 2, 3, 4].map(|i| per_channel(n, i, &x).map(Given::from));
    n.call("batch_norm", [x.into(), scale?, bias?, mean?, variance?, epsilon(n)?])
}

/// Normalises over the axes from `axis` on.
fn standardize(n: &mut Node, x: Value, scale: Value, bias: Value, axis: usize) -> Result {
    let (axes, shape) = (axis_list(axis..x.rank()), x.shape().to_vec());
    let y = n.call("layer_norm", [x.into(), scale.into(), bias.into(), epsilon(n)?, axes])?;
    ensure!(y.shape() == shape, "the scale and the bias must broadcast to the input");
    Ok(y)
}

fn instance(n: &mut Node) -> Result {
    let x = n.input(0)?;
    let (scale, bias) = (per_channel(n, 1, &x)?, per_channel(n, 2, &x)?);
    standardize(n, x, scale, bias, 2)
}

/// The scale and the bias were for each group until opset 21, and are for each channel since.
fn group(n: &mut Node) -> Result {
    let (x, groups) = (n.input(0)?, n.count("num_groups")?);
    stash_type(n, &x)?;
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
    let (axis, stash) = (n.axis(&x, -1)?, stash_type(n, &x)?);
    if n.wants(1) || n.wants(2) {
        let axes = axis_list(axis..x.rank());
        let mean = n.call("ReduceMean", [x.clone().into(), axes.clone()])?;
        let inverse = n.call("inverse_deviation", [x.clone().into(), axes, epsilon(n)?])?;
        n.others = vec![n.cast(mean, stash)?, n.cast(inverse, stash)?];
    }
    standardize(n, x, n.input(1)?, n.optional(2).unwrap_or((-0.0).into()), axis)
}

fn rms(n: &mut Node) -> Result {
    let x = n.input(0)?;
    stash_type(n, &x)?;
    let axes = axis_list(n.axis(&x, -1)?..x.rank());
    n.call("rms_norm", [x.into(), n.input(1)?.into(), axes, epsilon(n)?])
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
        .map(|(name, default)| n.float(name).map(|given| Given::from(given.unwrap_or(default))));
    let y = n.call("local_response", [x.into(), size.into(), alpha?, beta?, bias?])?;
    n.reshape(y, &shape)
}
