//! Which keys a query sees. With equal scores, its output is the mean of their values.

use tensim::DType::{Bool, F32, I64};

use super::operators::{after, assert_close};
use super::wire::{Graph, Message, float, int};
use super::{graph, run, tensor};

/// Two sequences of four keys, whose values are 1 to 4.
fn cache() -> Graph {
    let (shape, values) = ([2, 1, 4, 1], [[1.0, 2.0, 3.0, 4.0]; 2].concat());
    graph().constant("k", F32, &shape, &[1.0; 8]).constant("v", F32, &shape, &values)
}

fn decode(queries: u64, lens: [f64; 2], attributes: &[Message]) -> Vec<f64> {
    let (graph, x) = (cache().constant("lens", I64, &[2], &lens), vec![0.0; 2 * queries as usize]);
    after(graph, "y = Attention x k v    lens", attributes, &[2, 1, queries, 1], &x)
}

#[test]
fn causal_queries_are_the_last_of_each_sequence() {
    let causal = [int("is_causal", 1)];
    assert_close(&decode(1, [4.0, 3.0], &causal), &[2.5, 2.0]);
    assert_close(&decode(2, [3.0, 1.0], &causal), &[1.5, 2.0, 0.0, 1.0]);
}

#[test]
fn a_window_moves_with_its_query() {
    let behind = [int("is_causal", 1), int("left_window_size", 1)];
    assert_close(&decode(2, [4.0, 2.0], &behind), &[2.5, 3.5, 1.0, 1.5]);
    let ahead = [int("left_window_size", 0), int("right_window_size", i64::MAX)];
    assert_close(&decode(2, [4.0, 2.0], &ahead), &[3.5, 4.0, 1.5, 2.0]);
}

#[test]
fn a_mask_of_one_column_broadcasts_until_opset_24() {
    let graph = cache().input("x", F32, "2 1 1 1").constant("mask", Bool, &[1, 1], &[1.0]);
    let graph = graph.node("y = Attention x k v mask", &[]);
    for (opset, mean) in [(23, 2.5), (24, 1.0)] {
        let y = run(&graph.clone().model(opset), tensor(F32, &[2, 1, 1, 1], &[0.0; 2]));
        assert_eq!(y.to_f64(), [mean; 2]);
    }
}

#[test]
fn the_scores_are_shown_before_or_after_their_cap() {
    for (mode, score) in [(0, 3.0), (1, 3f64.tanh())] {
        let how = [float("softcap", 1.0), int("qk_matmul_output_mode", mode)];
        let y = after(cache(), "a b c y = Attention x k v", &how, &[2, 1, 1, 1], &[3.0; 2]);
        assert_close(&y, &[score; 8]);
    }
}

#[test]
fn the_delta_rule_corrects_what_the_faded_state_recalls() {
    let graph = graph()
        .constant("ones", F32, &[1, 2, 1], &[1.0; 2])
        .constant("decay", F32, &[1, 2, 1], &[0.5f64.ln(); 2])
        .constant("rate", F32, &[1, 2, 1], &[0.5; 2]);
    let heads = [int("q_num_heads", 1), int("kv_num_heads", 1)];
    let y = after(
        graph,
        "y = LinearAttention ones ones x  decay rate",
        &heads,
        &[1, 2, 1],
        &[8.0, 4.0],
    );
    assert_close(&y, &[4.0, 3.0]);
}
