//! `Attention` step by step, for a node that shows its scores, works in f64 or mixes types.

use tensim_isa::BinaryOp::Mul;
use tensim_isa::DType;

use super::Sight;
use crate::array::{Accumulate, Value};
use crate::front::onnx::node::{Node, Result};
use crate::front::onnx::ops::common::{dims, dtype};

/// Adds the step that is `shown` to the node's outputs: the scores, those after their cap, those
/// after their mask, or the weights.
pub fn attend(
    n: &mut Node,
    [q, k, v]: [Value; 3],
    sight: Sight,
    scale: f64,
    cap: Option<f64>,
    is_wide: bool,
    shown: usize,
) -> Result {
    let (to, keys) = (dtype(&q), n.transpose(k, &[0, 1, 3, 2])?);
    let scores = grouped_product(n, q, keys)?;
    let scores = n.binary(Mul, scores, scale)?;
    let scores = n.keep(scores);
    let capped = match cap {
        Some(cap) => n.call("soft_cap", [scores.clone().into(), cap.into()])?,
        None => scores.clone(),
    };
    let capped = n.keep(capped);
    let masked = sight.apply(n, capped.clone())?;
    let masked = n.keep(masked);
    let within = n.cast(masked.clone(), if is_wide { DType::F64 } else { dtype(&masked) })?;
    // As in flash attention, the weights are normalised after their product. So the largest is
    // exactly 1, and those of a long row are not lost below a narrow type's range.
    let weights = n.call("softmax_terms", [within.into()])?;
    let weights = n.cast(weights, dtype(&v))?;
    let weights = n.keep(weights);
    let shown = match [scores, capped, masked].into_iter().nth(shown) {
        Some(step) => step,
        None => n.call("normalised", [weights.clone().into(), weights.clone().into()])?,
    };
    let shown = n.cast(shown, to)?;
    n.others.push(shown);
    let y = grouped_product(n, weights.clone(), v)?;
    let y = n.call("normalised", [y.into(), weights.into()])?;
    n.cast(y, to)
}

/// A product in which each head of `b` serves several of `a` in a row, whose rows it takes at once.
fn grouped_product(n: &mut Node, a: Value, b: Value) -> Result {
    let ([batch, count, rows, terms], [_, groups, _, columns]) = (dims(&a)?, dims(&b)?);
    let a = n.reshape(a, &[batch, groups, count / groups * rows, terms])?;
    let y = n.b.matmul(a, b, Accumulate::default())?;
    n.reshape(y, &[batch, count, rows, columns])
}
