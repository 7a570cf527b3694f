//! Recurrent layers, with their default activations.
//!
//! The inputs of all steps are projected in one product. A loop then carries the state.

use tensim_isa::BinaryOp::Add;

use super::Row;
use super::common::{dims, dtype};
use super::product::multiply;
use crate::array::{Index, Role, Value};
use crate::front::onnx::node::{Node, Result, ensure};
use crate::front::onnx::proto::Kind;

pub const ROWS: &[Row] = &[
    ("RNN", 7, |n| layer(n, &Cell { gates: 1, states: 1, activations: &["Tanh"], step: rnn })),
    ("GRU", 7, |n| {
        layer(n, &Cell { gates: 3, states: 1, activations: &["Sigmoid", "Tanh"], step: gru })
    }),
    ("LSTM", 7, |n| {
        let activations = &["Sigmoid", "Tanh", "Tanh"];
        layer(n, &Cell { gates: 4, states: 2, activations, step: lstm })
    }),
];

struct Cell {
    gates: u64,
    /// The hidden state, and perhaps the cell's own.
    states: usize,
    activations: &'static [&'static str],
    /// The next states, each kept.
    step: fn(&mut Node, &Step) -> Result<Vec<Value>>,
}

/// What one step of one direction works on.
struct Step {
    direction: Index,
    /// The projected input with its bias, `(batch, gates × hidden)`.
    x: Value,
    /// The recurrent weights, `(hidden, gates × hidden)`, and their bias.
    weights: Value,
    bias: Value,
    states: Vec<Value>,
}

fn layer(n: &mut Node, cell: &Cell) -> Result {
    let backwards: &[bool] = match n.word("direction", &["forward", "reverse", "bidirectional"])? {
        "forward" => &[false],
        "reverse" => &[true],
        _ => &[false, true],
    };
    let named = n.attribute("activations", Kind::Strings)?.into_iter().flat_map(|a| &a.strings);
    let mut pairs = named.zip(cell.activations.iter().cycle());
    ensure!(pairs.all(|(a, b)| a == b.as_bytes()), "only the default activations are supported");

    let is_batch_first = n.flag("layout", false)?;
    let swap: &[usize] = if is_batch_first { &[1, 0, 2] } else { &[0, 1, 2] };
    let x = n.transpose(n.input(0)?, swap)?;
    let ([steps, batch, _], [_, _, hidden]) = (dims(&x)?, dims(&n.input(2)?)?);
    let said = n.int("hidden_size")?;
    ensure!(said.is_none_or(|said| said as u64 == hidden), "`hidden_size` is not the weights'");
    let is_whole =
        n.optional(4).is_none() || n.known_ints(4)?.iter().all(|&len| len as u64 == steps);
    ensure!(is_whole, "sequences of different lengths are not supported");

    let (shape, name) = ([backwards.len() as u64, batch, hidden], &n.proto.name);
    let y = n.b.declare(name, dtype(&x), &[&[steps], &shape[..]].concat(), Role::Temporary)?;
    let mut states = vec![];
    for index in (5..).take(cell.states) {
        let state = n.b.declare(name, dtype(&x), &shape, Role::Temporary)?;
        let first = n.optional(index).map_or(Ok(0.into()), |first| n.transpose(first, swap))?;
        n.b.assign(&state, first)?;
        let last = n.transpose(state.clone(), swap)?;
        n.others.push(last);
        states.push(state);
    }
    for (direction, &is_backward) in (0..).zip(backwards) {
        let step = prepare(n, cell, &x, &states, direction.into())?;
        let y = n.b.pick(y.clone(), 1, &direction.into())?;
        sweep(n, cell, step, y, is_backward)?;
    }
    n.transpose(y, if is_batch_first { &[2, 0, 1, 3] } else { &[0, 1, 2, 3] })
}

/// A step of one direction, but with the inputs of every step.
fn prepare(
    n: &mut Node,
    cell: &Cell,
    x: &Value,
    states: &[Value],
    direction: Index,
) -> Result<Step> {
    let [directions, _, hidden] = dims(&states[0])?;
    let width = cell.gates * hidden;
    let [input, weights] = [1, 2].map(|index| {
        let all = n.input(index)?;
        ensure!(dims::<3>(&all)?[..2] == [directions, width], "{all} does not fit the layer");
        let own = n.b.pick(all, 0, &direction)?;
        n.transpose(own, &[1, 0])
    });
    let (mut x, mut bias) = (multiply(n, x.clone(), input?)?, Value::from(-0.0));
    if let Some(all) = n.optional(3) {
        ensure!(all.shape() == [directions, 2 * width], "{all} does not fit the layer");
        let own = n.b.pick(all, 0, &direction)?;
        let own = n.widen(own)?;
        let own = n.keep(own);
        let first = n.slice(own.clone(), 0, 0, width)?;
        (x, bias) = (n.binary(Add, x, first)?, n.slice(own, 0, width, width)?);
    }
    let bias = n.b.typed(bias, dtype(&x))?;
    let bias = n.b.broadcast(bias, &[width])?;
    let states = states.iter().map(|state| Ok(n.b.pick(state.clone(), 0, &direction)?));
    let states = states.collect::<Result<_>>()?;
    Ok(Step { direction, x: n.keep(x), weights: weights?, bias, states })
}

fn sweep(n: &mut Node, cell: &Cell, mut step: Step, y: Value, is_backward: bool) -> Result<()> {
    let steps = y.shape()[0];
    n.b.begin_loop(steps)?;
    let (first, by) = if is_backward { (steps as i64 - 1, -1) } else { (0, 1) };
    let time = Index { first, steps: vec![by] };
    step.x = n.b.pick(step.x, 0, &time)?;
    for (state, next) in step.states.iter().zip((cell.step)(n, &step)?) {
        let next = n.cast(next, dtype(state))?;
        n.b.assign(state, next)?;
    }
    let now = n.b.pick(y, 0, &time)?;
    n.b.assign(&now, step.states[0].clone())?;
    n.b.end_loop();
    Ok(())
}

impl Step {
    fn call(&self, n: &mut Node, function: &str) -> Result {
        let [x, h, weights, bias] = [&self.x, &self.states[0], &self.weights, &self.bias];
        let y = n.call(function, [x, h, weights, bias].map(|value| value.clone().into()))?;
        Ok(n.keep(y))
    }
}

fn rnn(n: &mut Node, step: &Step) -> Result<Vec<Value>> {
    Ok(vec![step.call(n, "rnn_step")?])
}

fn gru(n: &mut Node, step: &Step) -> Result<Vec<Value>> {
    let is_linear = n.flag("linear_before_reset", false)?;
    Ok(vec![step.call(n, if is_linear { "gru_linear_step" } else { "gru_step" })?])
}

fn lstm(n: &mut Node, step: &Step) -> Result<Vec<Value>> {
    ensure!(!n.flag("input_forget", false)?, "`input_forget` is not supported");
    let (gates, old) = (step.call(n, "gate_sums")?, n.widen(step.states[1].clone())?);
    let (old, hidden) = (n.keep(old), step.states[1].shape()[1]);
    let gates = n.split_axis(gates, 1, &[4, hidden])?;
    let peepholes = n.optional(7).map(|all| {
        let own = n.b.pick(all, 0, &step.direction)?;
        n.reshape(own, &[3, hidden])
    });
    let peepholes = peepholes.transpose()?;
    // ONNX orders the gates input, output, forget, cell. The first three may see the cell.
    let gate = |n: &mut Node, index: i64, cell: &Value| -> Result {
        let sums = n.b.pick(gates.clone(), 1, &index.into())?;
        let Some(all) = peepholes.clone().filter(|_| index < 3) else { return Ok(sums) };
        let own = n.b.pick(all, 0, &index.into())?;
        n.call("peep", [sums.into(), own.into(), cell.clone().into()])
    };
    let [input, forget, candidate] = [0, 2, 3].map(|index| gate(n, index, &old));
    let cell =
        n.call("lstm_cell", [input?.into(), forget?.into(), candidate?.into(), old.into()])?;
    let cell = n.keep(cell);
    let output = gate(n, 1, &cell)?;
    let hidden = n.call("lstm_hidden", [output.into(), cell.clone().into()])?;
    Ok(vec![n.keep(hidden), cell])
}
