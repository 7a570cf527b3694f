//! Recurrent layers.
//!
//! The inputs of all steps are projected in one product. A loop then carries the state.

mod activation;
mod cell;

use tensim_isa::BinaryOp::Add;
use tensim_isa::{CompareOp, DType};

use self::activation::Activation;
use self::cell::{Cell, GRU, LSTM, RNN, TimeStep};
use super::Row;
use super::common::{dims, dtype};
use super::index::sequence_lengths;
use super::product::multiply;
use crate::array::{Index, Role, Value};
use crate::front::onnx::node::{Node, Result, ensure};

pub const ROWS: &[Row] = &[
    ("RNN", 7, |n| layer(n, &RNN)),
    ("GRU", 7, |n| layer(n, &GRU)),
    ("LSTM", 7, |n| layer(n, &LSTM)),
];

fn layer(n: &mut Node, cell: &Cell) -> Result {
    let backwards: &[bool] = match n.word("direction", &["forward", "reverse", "bidirectional"])? {
        "forward" => &[false],
        "reverse" => &[true],
        _ => &[false, true],
    };
    let activations = Activation::read(n, cell.activations, backwards.len())?;
    let is_batch_first = n.flag("layout", false)?;
    let swap: &[usize] = if is_batch_first { &[1, 0, 2] } else { &[0, 1, 2] };
    let x = n.transpose(n.input(0)?, swap)?;
    let ([steps, batch, _], [_, _, hidden]) = (dims(&x)?, dims(&n.input(2)?)?);
    let said = n.int("hidden_size")?;
    ensure!(said.is_none_or(|said| said as u64 == hidden), "`hidden_size` is not the weights'");
    let (trips, is_running) = running(n, steps, batch)?;
    let x = n.slice(x, 0, 0, trips)?;

    let (shape, name) = ([backwards.len() as u64, batch, hidden], &n.proto.name);
    let y = n.b.declare(name, dtype(&x), &[&[steps], &shape[..]].concat(), Role::Temporary)?;
    let mut states = vec![];
    for index in (5..).take(cell.states) {
        let state = n.b.declare(name, dtype(&x), &shape, Role::Temporary)?;
        let mut first = n.optional(index).map_or(Ok(0.into()), |first| n.transpose(first, swap))?;
        // An empty sequence ends in zeros, whatever it starts from.
        if let Some(is_running) = is_running.clone().filter(|_| first.rank() > 0) {
            let starts = n.pick(is_running, 0, 0)?;
            first = n.b.select(starts, first, 0.into())?;
        }
        n.b.assign(&state, first)?;
        let last = n.transpose(state.clone(), swap)?;
        n.others.push(last);
        states.push(state);
    }
    let directions = backwards.iter().zip(activations.chunks(cell.activations.len()));
    for (direction, (&is_backward, activations)) in (0..).zip(directions) {
        let step = prepare(n, cell, &x, &states, direction, activations)?;
        let y = n.pick(y.clone(), 1, direction)?;
        sweep(n, cell, step, y, is_backward, is_running.clone())?;
    }
    n.transpose(y, if is_batch_first { &[2, 0, 1, 3] } else { &[0, 1, 2, 3] })
}

/// How many steps to take; and, unless every sequence lasts that long, whether each has each step,
/// as `(steps, batch, 1)`.
fn running(n: &mut Node, steps: u64, batch: u64) -> Result<(u64, Option<Value>)> {
    if n.optional(4).is_none() {
        return Ok((steps, None));
    }
    let lens = sequence_lengths(n, 4, batch, steps)?;
    let known = n.b.known(&lens);
    let trips = known.as_ref().and_then(|known| known.bits().max()).unwrap_or(steps).max(1);
    if known.is_some_and(|known| known.bits().all(|len| len == trips)) {
        return Ok((trips, None));
    }
    let (times, lens) = (n.positions(DType::I32, &[trips, 1, 1], 0)?, n.along(lens, 1, 3)?);
    let is_running = n.b.compare(CompareOp::Lt, times, lens)?;
    Ok((trips, Some(n.keep(is_running))))
}

/// A step of one direction, but with the inputs of every step.
fn prepare<'a>(
    n: &mut Node,
    cell: &Cell,
    x: &Value,
    states: &[Value],
    direction: i64,
    activations: &'a [Activation],
) -> Result<TimeStep<'a>> {
    let [directions, _, hidden] = dims(&states[0])?;
    let width = cell.gates * hidden;
    let [input, weights] = [1, 2].map(|index| {
        let all = n.input(index)?;
        ensure!(dims::<3>(&all)?[..2] == [directions, width], "{all} does not fit the layer");
        let own = n.pick(all, 0, direction)?;
        n.transpose(own, &[1, 0])
    });
    let (mut x, mut bias) =
        (multiply(n, x.clone(), input?, Default::default())?, Value::from(-0.0));
    if let Some(all) = n.optional(3) {
        ensure!(all.shape() == [directions, 2 * width], "{all} does not fit the layer");
        let own = n.pick(all, 0, direction)?;
        let own = n.widen(own)?;
        let own = n.keep(own);
        let first = n.slice(own.clone(), 0, 0, width)?;
        (x, bias) = (n.binary(Add, x, first)?, n.slice(own, 0, width, width)?);
    }
    let bias = n.b.typed(bias, dtype(&x))?;
    let bias = n.b.broadcast(bias, &[width])?;
    let states = states.iter().map(|state| n.pick(state.clone(), 0, direction));
    let states = states.collect::<Result<_>>()?;
    Ok(TimeStep { direction, activations, x: n.keep(x), weights: weights?, bias, states })
}

/// A step past the end of a sequence leaves its states alone, and its output zero.
fn sweep(
    n: &mut Node,
    cell: &Cell,
    mut step: TimeStep,
    y: Value,
    is_backward: bool,
    is_running: Option<Value>,
) -> Result<()> {
    let trips = step.x.shape()[0];
    n.b.begin_loop(trips)?;
    let (first, by) = if is_backward { (trips as i64 - 1, -1) } else { (0, 1) };
    let time = Index { first, steps: vec![by] };
    step.x = n.b.pick(step.x, 0, &time)?;
    let is_running = is_running.map_or(Ok(true.into()), |all| n.b.pick(all, 0, &time))?;
    for (state, next) in step.states.iter().zip((cell.step)(n, &step)?) {
        let next = n.cast(next, dtype(state))?;
        let next = n.b.select(is_running.clone(), next, state.clone())?;
        n.b.assign(state, next)?;
    }
    let (now, hidden) = (n.b.pick(y, 0, &time)?, step.states[0].clone());
    let output = n.b.select(is_running, hidden, 0.into())?;
    n.b.assign(&now, output)?;
    n.b.end_loop();
    Ok(())
}
