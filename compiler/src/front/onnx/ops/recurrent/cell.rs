//! One step of each kind of recurrent layer.

use std::ops::Range;

use tensim_isa::BinaryOp::{Add, Mul, Sub};

use super::activation::Activation;
use crate::array::Value;
use crate::front::onnx::node::{Node, Result, ensure};
use crate::front::onnx::ops::common::dtype;

pub struct Cell {
    pub gates: u64,
    /// The hidden state, and perhaps the cell's own.
    pub states: usize,
    /// Unless the node names others.
    pub activations: &'static [&'static str],
    /// The next states, each kept.
    pub step: fn(&mut Node, &TimeStep) -> Result<Vec<Value>>,
}

pub const RNN: Cell = Cell { gates: 1, states: 1, activations: &["Tanh"], step: rnn };
pub const GRU: Cell = Cell { gates: 3, states: 1, activations: &["Sigmoid", "Tanh"], step: gru };
pub const LSTM: Cell =
    Cell { gates: 4, states: 2, activations: &["Sigmoid", "Tanh", "Tanh"], step: lstm };

/// What one step of one direction works on.
pub struct TimeStep<'a> {
    pub direction: i64,
    pub activations: &'a [Activation],
    /// The projected input with its bias, `(batch, gates × hidden)`.
    pub x: Value,
    /// The recurrent weights, `(hidden, gates × hidden)`, and their bias.
    pub weights: Value,
    pub bias: Value,
    pub states: Vec<Value>,
}

impl TimeStep<'_> {
    /// The columns of `x` that belong to some of the gates.
    fn part(&self, n: &mut Node, x: &Value, gates: Range<u64>) -> Result {
        let hidden = self.states[0].shape()[1];
        n.slice(x.clone(), x.rank() - 1, gates.start * hidden, (gates.end - gates.start) * hidden)
    }

    /// What a hidden state adds to some of the gates.
    fn recur(&self, n: &mut Node, hidden: Value, gates: Range<u64>) -> Result {
        let [weights, bias] = [&self.weights, &self.bias].map(|x| self.part(n, x, gates.clone()));
        n.call("recur", [hidden.into(), weights?.into(), bias?.into()])
    }

    /// Adds the input's share to the state's.
    fn with_input(&self, n: &mut Node, sums: Value, gates: Range<u64>) -> Result {
        let x = self.part(n, &self.x, gates)?;
        n.binary(Add, sums, x)
    }

    /// Clips the sums of a gate, and applies one of the activations.
    fn activate(&self, n: &mut Node, which: usize, mut sums: Value) -> Result {
        if let Some(limit) = n.float("clip")?.filter(|&limit| limit >= 0.0) {
            sums = n.call("clip", [sums.into(), (-limit).into(), limit.into()])?;
        }
        self.activations[which].apply(n, sums)
    }
}

fn rnn(n: &mut Node, step: &TimeStep) -> Result<Vec<Value>> {
    let sums = step.recur(n, step.states[0].clone(), 0..1)?;
    let sums = step.with_input(n, sums, 0..1)?;
    let hidden = step.activate(n, 0, sums)?;
    Ok(vec![n.keep(hidden)])
}

/// ONNX orders the gates update, reset, new.
fn gru(n: &mut Node, step: &TimeStep) -> Result<Vec<Value>> {
    let (old, is_linear) = (&step.states[0], n.flag("linear_before_reset", false)?);
    let shares = step.recur(n, old.clone(), 0..if is_linear { 3 } else { 2 })?;
    let sums = step.part(n, &shares, 0..2)?;
    let sums = step.with_input(n, sums, 0..2)?;
    let gates = step.activate(n, 0, sums)?;
    let gates = n.keep(gates);
    let (update, reset) = (step.part(n, &gates, 0..1)?, step.part(n, &gates, 1..2)?);
    let share = if is_linear {
        let share = step.part(n, &shares, 2..3)?;
        n.binary(Mul, reset, share)?
    } else {
        let wide = n.widen(old.clone())?;
        let left = n.binary(Mul, reset, wide)?;
        let left = n.cast(left, dtype(old))?;
        step.recur(n, left, 2..3)?
    };
    let sums = step.with_input(n, share, 2..3)?;
    let new = step.activate(n, 1, sums)?;
    let hidden = n.call("gru_blend", [update, new, old.clone()].map(Into::into))?;
    Ok(vec![n.keep(hidden)])
}

/// ONNX orders the gates input, output, forget, new. The first three may see the cell.
fn lstm(n: &mut Node, step: &TimeStep) -> Result<Vec<Value>> {
    let sums = step.recur(n, step.states[0].clone(), 0..4)?;
    let (sums, old) = (step.with_input(n, sums, 0..4)?, n.widen(step.states[1].clone())?);
    let (sums, old) = (n.keep(sums), n.keep(old));
    let gate = |n: &mut Node, index: u64, cell: &Value| -> Result {
        let mut own = step.part(n, &sums, index..index + 1)?;
        if let Some(all) = n.optional(7) {
            let fits = all.rank() == 2 && all.shape()[1] == 3 * cell.shape()[1];
            ensure!(fits, "{all} does not fit the layer");
            let peepholes = n.pick(all, 0, step.direction)?;
            let peepholes = step.part(n, &peepholes, index..index + 1)?;
            own = n.call("peep", [own, peepholes, cell.clone()].map(Into::into))?;
        }
        step.activate(n, 0, own)
    };
    let admit = gate(n, 0, &old)?;
    let forget = match n.flag("input_forget", false)? {
        true => n.binary(Sub, 1.into(), admit.clone())?,
        false => gate(n, 2, &old)?,
    };
    let new = step.part(n, &sums, 3..4)?;
    let new = step.activate(n, 1, new)?;
    let cell = n.call("lstm_cell", [admit, forget, new, old].map(Into::into))?;
    let cell = n.keep(cell);
    // The cell is no gate, and is not clipped.
    let (show, shown) = (gate(n, 1, &cell)?, step.activations[2].apply(n, cell.clone())?);
    let hidden = n.binary(Mul, show, shown)?;
    Ok(vec![n.keep(hidden), cell])
}
