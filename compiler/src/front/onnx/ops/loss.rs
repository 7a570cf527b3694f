//! The losses of a classifier, as a model that reports its own perplexity or error has them.

use tensim_isa::BinaryOp::{Div, Mul};
use tensim_isa::{CompareOp, DType, ReduceOp, UnaryOp};

use super::Row;
use super::common::{axis_list, dtype};
use super::index::gather_leading;
use crate::array::Value;
use crate::front::onnx::node::{Node, Result, ensure};

pub const ROWS: &[Row] = &[
    ("NegativeLogLikelihoodLoss", 12, |n| n.in_floats(n.input(0)?, loss)),
    ("SoftmaxCrossEntropyLoss", 12, cross_entropy),
];

fn cross_entropy(n: &mut Node) -> Result {
    let scores = n.input(0)?;
    let (to, classes) = (dtype(&scores), axis_list([scores.axis(1)?]));
    n.in_floats(scores, |n, scores| {
        let logs = n.call("log_softmax", [scores.into(), classes])?;
        let logs = n.keep(logs);
        n.others = vec![n.cast(logs.clone(), to)?];
        loss(n, logs)
    })
}

/// `logs` are log-probabilities, with the classes along axis 1.
fn loss(n: &mut Node, logs: Value) -> Result {
    let (labels, mut shape) = (n.input(1)?, logs.shape().to_vec());
    let classes = shape.remove(logs.axis(1)?);
    ensure!(dtype(&labels).is_integer() && labels.shape() == shape, "{labels} cannot label {logs}");
    let labels = n.cast(labels, DType::I64)?;
    let counts = match n.int("ignore_index")? {
        Some(ignored) => n.b.compare(CompareOp::Ne, labels.clone(), ignored.into())?,
        None => true.into(),
    };
    let counts = n.keep(counts);
    let labels = n.b.select(counts.clone(), labels, 0.into())?;
    let labels = n.keep(labels);

    let weights = match n.optional(2) {
        Some(all) => {
            ensure!(all.shape() == [classes], "{classes} classes cannot take {all}");
            gather_leading(n, all, vec![labels.clone()])?
        }
        None => 1.into(),
    };
    let weights = n.cast(weights, dtype(&logs))?;
    let weights = n.b.select(counts.clone(), weights, 0.into())?;
    let weights = n.b.broadcast(weights, &shape)?;
    let weights = n.keep(weights);

    let indices = (0..shape.len()).map(|axis| n.positions(DType::I64, &shape, axis));
    let mut indices = indices.collect::<Result<Vec<_>>>()?;
    indices.insert(1, labels);
    let chosen = gather_leading(n, logs, indices)?;
    let losses = n.b.unary(UnaryOp::Neg, chosen)?;
    let losses = n.binary(Mul, losses, weights.clone())?;
    let losses = n.b.select(counts, losses, 0.into())?;
    match n.word("reduction", &["mean", "sum", "none"])? {
        "none" => Ok(losses),
        "sum" => total(n, losses),
        _ => {
            let (sum, weight) = (total(n, losses)?, total(n, weights)?);
            n.binary(Div, sum, weight)
        }
    }
}

fn total(n: &mut Node, x: Value) -> Result {
    let axes: Vec<usize> = (0..x.rank()).collect();
    Ok(n.b.reduce(ReduceOp::Sum, x, &axes, false, None)?)
}
