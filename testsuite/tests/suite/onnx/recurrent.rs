//! Recurrent layers with one input and one unit, against their equations.

use tensim::DType::{F32, I32};
use tensim::Inputs;

use super::operators::{after, assert_close};
use super::wire::{Graph, Message, float, floats, int, word, words};
use super::{graph, open, refuses, simulate, tensor};

const X: [f64; 3] = [0.5, -1.5, 2.0];
/// For each gate.
const W: [f64; 4] = [1.0, 0.5, -0.75, 1.25];
const R: [f64; 4] = [0.25, -0.5, 0.75, -1.0];

fn weights(directions: usize, gates: usize) -> Graph {
    let shape = [directions as u64, gates as u64, 1];
    let [w, r] = [W, R].map(|all| all[..gates].repeat(directions));
    graph().constant("w", F32, &shape, &w).constant("r", F32, &shape, &r)
}

fn layer(op: &str, gates: usize, attributes: &[Message]) -> Vec<f64> {
    after(weights(1, gates), &format!("y = {op} x w r"), attributes, &[3, 1, 1], &X)
}

/// The hidden state after each input, from zero.
fn unrolled(inputs: &[f64], mut step: impl FnMut(f64, f64) -> f64) -> Vec<f64> {
    let next = |h: &mut f64, &x: &f64| {
        *h = step(x, *h);
        Some(*h)
    };
    inputs.iter().scan(0.0, next).collect()
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

#[test]
fn every_activation_takes_its_alpha_and_beta() {
    type Function = fn(f64) -> f64;
    let functions: [(_, Function); 11] = [
        ("Relu", |x| x.max(0.0)),
        ("tanh", f64::tanh),
        ("SIGMOID", sigmoid),
        ("Affine", |x| 0.75 * x + 0.25),
        ("LeakyRelu", |x| x.max(0.75 * x)),
        ("ThresholdedRelu", |x| if x > 0.75 { x } else { 0.0 }),
        ("ScaledTanh", |x| 0.75 * (0.25 * x).tanh()),
        ("hardsigmoid", |x| (0.75 * x + 0.25).clamp(0.0, 1.0)),
        ("Elu", |x| if x < 0.0 { 0.75 * x.exp_m1() } else { x }),
        ("Softsign", |x| x / (1.0 + x.abs())),
        ("Softplus", |x| x.exp().ln_1p()),
    ];
    for (name, f) in functions {
        let how = [
            words("activations", &[name]),
            floats("activation_alpha", &[0.75]),
            floats("activation_beta", &[0.25]),
        ];
        assert_close(&layer("RNN", 1, &how), &unrolled(&X, |x, h| f(W[0] * x + R[0] * h)));
    }
}

#[test]
fn an_lstm_hands_out_parameters_in_order_and_clips_its_gates() {
    for is_coupled in [false, true] {
        let how = [
            words("activations", &["HardSigmoid", "Tanh", "Affine"]),
            floats("activation_alpha", &[0.25, 3.0]),
            float("clip", 0.5),
            int("input_forget", is_coupled.into()),
        ];
        let mut cell = 0.0;
        let expected = unrolled(&X, |x, h| {
            let sums = |gate: usize| (W[gate] * x + R[gate] * h).clamp(-0.5, 0.5);
            let [admit, show, forget] = [0, 1, 2].map(|gate| 0.25 * sums(gate) + 0.5);
            cell = cell * if is_coupled { 1.0 - admit } else { forget } + admit * sums(3).tanh();
            show * 3.0 * cell
        });
        assert_close(&layer("LSTM", 4, &how), &expected);
    }
}

#[test]
fn a_gru_has_one_activation_for_its_gates_and_one_for_its_state() {
    let expected = unrolled(&X, |x, h| {
        let [update, reset] =
            [0, 1].map(|gate| (0.2 * (W[gate] * x + R[gate] * h) + 0.5).clamp(0.0, 1.0));
        (1.0 - update) * (W[2] * x + R[2] * reset * h).max(0.0) + update * h
    });
    // Without a bias, one unit gives the same either way.
    for is_linear in [0, 1] {
        let how =
            [words("activations", &["HardSigmoid", "relu"]), int("linear_before_reset", is_linear)];
        assert_close(&layer("GRU", 3, &how), &expected);
    }
}

/// A bidirectional layer over a batch of two copies of `X`, whose lengths are an input or not.
fn ragged(lens: [usize; 2], is_constant: bool) -> tensim::Result<tensim::Run> {
    let (lens, graph) = (lens.map(|len| len as f64), weights(2, 1).input("x", F32, "3 2 1"));
    let inputs = Inputs::new().tensor("x", tensor(F32, &[3, 2, 1], &X.map(|x| [x; 2]).concat()));
    let (graph, inputs) = match is_constant {
        true => (graph.constant("lens", I32, &[2], &lens), inputs),
        false => (graph.input("lens", I32, "2"), inputs.tensor("lens", tensor(I32, &[2], &lens))),
    };
    let graph = graph.node("y last = RNN x w r  lens", &[word("direction", "bidirectional")]);
    simulate(&open(&graph.output("last").model(22), &inputs, &[])?, Some(&inputs))
}

#[test]
fn each_sequence_ends_at_its_own_length() {
    for lens in [[2, 2], [3, 1], [0, 2], [0, 0]] {
        let (mut y, mut last) = ([[[0.0; 2]; 2]; 3], [[0.0; 2]; 2]);
        for (row, &len) in lens.iter().enumerate() {
            let orders = [Vec::from_iter(0..len), Vec::from_iter((0..len).rev())];
            for (direction, times) in orders.into_iter().enumerate() {
                let h = &mut last[direction][row];
                for time in times {
                    *h = (W[0] * X[time] + R[0] * *h).tanh();
                    y[time][direction][row] = *h;
                }
            }
        }
        for is_constant in [false, true] {
            let outputs = ragged(lens, is_constant).unwrap().outputs;
            assert_close(&outputs["y"].to_f64(), y.as_flattened().as_flattened());
            assert_close(&outputs["last"].to_f64(), last.as_flattened());
        }
    }
}

#[test]
fn known_lengths_save_the_steps_past_them_and_none_may_be_too_long() {
    let macs = |lens| ragged(lens, true).unwrap().report.macs();
    assert_eq!([macs([3, 3]), macs([2, 1])], [24, 16]);
    refuses(ragged([4, 1], true), &["3 steps", "4"]);
    assert_eq!(ragged([4, 1], false).unwrap_err().exit_code(), 3);
}
