//! Raises attention that a graph spells out, as MatMul, Softmax and MatMul, to one operation.
//!
//! The nodes before the second product are built as usual, which checks them and gives their shapes.
//! That product then reads the queries and the keys in place of the weights. Nothing reads the
//! scores any more, so they are dropped with the rest of what no output needs.

mod trace;

use tensim_isa::{DType, ReduceOp, UnaryOp};

pub use self::trace::{Links, Trace};
use super::node::{Node, Result};
use super::ops::{HIDDEN, Sight};
use crate::array::{Value, common_shape};

/// Adding this much or less to a score leaves nothing of the score in f32.
const ABSORBING: f64 = -1e30;

pub struct Attention {
    q: Value,
    /// As the first product takes them, a key in each column.
    k: Value,
    v: Value,
    scale: f64,
    softcap: Option<f64>,
    masks: Vec<Mask>,
    /// The shapes of the scores as they are made, masked, and multiplied by the values. They differ
    /// only if the graph merges or splits their leading axes, as BART does with batch and heads.
    shapes: [Vec<u64>; 3],
    /// The names of the first product and of its output.
    spelt: Vec<String>,
}

enum Mask {
    Add(Value),
    /// Replaces a score by `fill` wherever `condition` is not `keeps`.
    Fill {
        condition: Value,
        keeps: bool,
        fill: f64,
    },
}

impl Attention {
    pub fn build(self, n: &mut Node) -> Result {
        let Self { q, k, v, scale, softcap, masks, shapes: [made, masked, used], spelt } = self;
        // The trace has checked both inputs, which leaves the attributes.
        n.all_inputs()?;
        n.check_all_read()?;
        let k = n.move_axis(k.clone(), k.rank() - 1, k.rank() - 2)?;
        let (k, v) = (regroup(n, k, &made, &masked)?, regroup(n, v, &used, &masked)?);
        let (q, batch) = (regroup(n, q, &made, &masked)?, leading(&masked));
        let shared = common_shape([leading(k.shape()), leading(v.shape())])?;
        let (k, v, mut q) = (spread(n, k, &shared)?, spread(n, v, &shared)?, spread(n, q, batch)?);

        let (mut sight, is_alone) = (Sight::new(&masked), masks.len() == 1);
        sight.spelt = spelt;
        for mask in masks {
            let mask = match mask {
                Mask::Add(added) => added,
                Mask::Fill { condition, keeps, fill } => {
                    let is_kept =
                        if keeps { condition } else { n.b.unary(UnaryOp::Not, condition)? };
                    let is_kept = n.keep(is_kept);
                    if fill == HIDDEN || (is_alone && sight.is_full_band(n, &is_kept)?) {
                        is_kept
                    } else {
                        if is_alone && fill > ABSORBING {
                            q = level_hidden_rows(n, q, is_kept.clone())?;
                        }
                        n.b.select(is_kept, Value::literal(DType::F32, 0), fill.into())?
                    }
                }
            };
            sight.mask(n, mask)?;
        }
        let y = sight.attend(n, [q, k, v], scale, softcap)?;
        n.reshape(y.clone(), &[leading(&used), &y.shape()[y.rank() - 2..]].concat())
    }
}

fn leading(shape: &[u64]) -> &[u64] {
    &shape[..shape.len() - 2]
}

/// Broadcasts matrices to the leading axes `batch`.
fn spread(n: &mut Node, x: Value, batch: &[u64]) -> Result {
    let shape = [batch, &x.shape()[x.rank() - 2..]].concat();
    Ok(n.b.broadcast(x, &shape)?)
}

/// Reshapes an operand's leading axes as the scores' are reshaped.
fn regroup(n: &mut Node, x: Value, from: &[u64], to: &[u64]) -> Result {
    if from == to {
        return Ok(x);
    }
    let x = spread(n, x, leading(from))?;
    let shape = [leading(to), &x.shape()[x.rank() - 2..]].concat();
    n.reshape(x, &shape)
}

/// A row whose scores are all replaced by one number weighs its keys equally. Adding that number
/// does the same only if the scores are equal, so such a row's query becomes zero.
fn level_hidden_rows(n: &mut Node, q: Value, is_kept: Value) -> Result {
    let mut shape = vec![1; q.rank() - is_kept.rank()];
    shape.extend(is_kept.shape());
    let is_kept = n.reshape(is_kept, &shape)?;
    let flags = n.cast(is_kept, DType::U8)?;
    let sees_any = n.b.reduce(ReduceOp::Max, flags, &[shape.len() - 1], true, None)?;
    let sees_any = n.cast(sees_any, DType::Bool)?;
    Ok(n.b.select(sees_any, q, 0.into())?)
}
