//! Attention that a graph spells out. With the softmax as one more output it stays as it is written,
//! and that is the oracle for what is raised.

use tensim::DType::{Bool, F32, I64};
use tensim::Inputs;

use super::operators::assert_close;
use super::program::{names, program};
use super::wire::{Graph, int};
use super::{graph, open, simulate};

const INF: f64 = f64::INFINITY;

fn band(rows: i64, columns: i64, sees: impl Fn(i64) -> bool, [on, off]: [f64; 2]) -> Vec<f64> {
    let at = |index| if sees(index % columns - index / columns) { on } else { off };
    (0..rows * columns).map(at).collect()
}

/// Three queries and four keys in each of 2 × 2 heads, and nodes with `;` between them.
fn spelt(nodes: &str) -> Graph {
    let numbers = [("c", 3.0), ("zero", 0.0), ("fill", -1e4), ("lowest", -3e38), ("hidden", -INF)];
    let start = numbers.iter().fold(graph(), |it, (name, x)| it.constant(name, F32, &[], &[*x]));
    let start = start
        .input("q", F32, "2 2 3 5")
        .input("k", F32, "2 2 5 4")
        .input("v", F32, "2 2 4 6")
        .input("shared_k", F32, "5 4")
        .input("shared_v", F32, "2 1 4 6")
        .input("added", F32, "2 1 1 4")
        .input("wide", F32, "3 1 1 3 4")
        .constant("causal", Bool, &[3, 4], &band(3, 4, |at| at <= 1, [1.0, 0.0]))
        .constant("window", F32, &[3, 4], &band(3, 4, |at| (0..=1).contains(&at), [0.0, -1e9]))
        .constant("blind", Bool, &[3, 4], &band(3, 4, |at| at < 0, [1.0, 0.0]))
        .constant("dim", F32, &[3, 4], &band(3, 4, |at| at < 0, [0.0, -1e30]))
        .constant("holed", F32, &[3, 4], &band(3, 4, |at| at != 1, [0.0, -INF]))
        .constant("flat", I64, &[3], &[4.0, 3.0, -1.0])
        .constant("flat_k", I64, &[3], &[4.0, 5.0, 4.0])
        .constant("flat_v", I64, &[3], &[4.0, 4.0, 6.0])
        .constant("heads", I64, &[4], &[2.0, 2.0, 3.0, 4.0]);
    nodes.split("; ").fold(start, |graph, node| match node.split_once(" along ") {
        Some((node, axis)) => graph.node(node, &[int("axis", axis.parse().unwrap())]),
        None => graph.node(node, &[]),
    })
}

fn is_raised(graph: Graph) -> bool {
    !names(&program(graph)).contains(&"to_p")
}

#[track_caller]
fn assert_same_when_raised(graph: Graph) {
    assert!(is_raised(graph.clone()) && !is_raised(graph.clone().output("p")));
    let [raised, plain] = [graph.clone(), graph.output("p")].map(|graph| {
        let source = open(&graph.model(24), &Inputs::new(), &[]).unwrap();
        simulate(&source, Some(&Inputs::new().random(1))).unwrap().outputs["y"].to_f64()
    });
    assert_close(&raised, &plain);
}

fn masked(steps: &str) -> Graph {
    spelt(&format!("s = MatMul q k; {steps}; p = Softmax m; y = MatMul p v"))
}

#[test]
fn scales_caps_and_masks_keep_their_meaning() {
    for steps in [
        "m = Identity s",
        "t = Div s c; m = Add added t",
        "t = Mul c s; m = Where causal t fill",
        "off = Not causal; m = Where off hidden s",
        "t = Where causal s lowest; m = Add t added",
        "t = Add s window; u = Add t added; m = Where causal u hidden",
        "a = Div s c; b = Tanh a; t = Mul b c; m = Add t window",
        "m = Add s holed",
    ] {
        assert_same_when_raised(masked(steps));
    }
}

#[test]
fn a_row_that_is_all_hidden_keeps_its_meaning() {
    for steps in ["m = Where blind s fill", "m = Where blind s lowest", "m = Add s dim"] {
        assert_same_when_raised(masked(steps));
    }
    let guard = "nan = IsNaN p; w = Where nan zero p; y = MatMul w v";
    assert_same_when_raised(spelt(&format!(
        "s = MatMul q k; m = Where blind s hidden; p = Softmax m; {guard}"
    )));
}

#[test]
fn operands_may_be_scaled_shared_or_have_their_heads_merged() {
    let scaled = spelt("a = Mul q c; b = Div k c; s = MatMul a b; p = Softmax s; y = MatMul p v");
    assert!(names(&program(scaled.clone())).iter().all(|name| *name == "to_y"));
    assert_same_when_raised(scaled);
    assert_same_when_raised(spelt("s = MatMul q shared_k; p = Softmax s; y = MatMul p shared_v"));
    assert_same_when_raised(spelt(
        "a = Reshape q flat; b = Reshape k flat_k; w = Reshape v flat_v; s = MatMul a b; \
         t = Reshape s heads; u = Add t added; size = Shape s; m = Reshape u size; \
         p = Softmax m; d = Dropout p; y = MatMul d w",
    ));
}

#[test]
fn what_is_no_attention_stays_as_it_is() {
    for steps in [
        "m = Add s wide",
        "m = Where causal s zero",
        "t = Add s added; m = Mul t c",
        "t = Where causal s fill; m = Add t added",
        "t = Add s added; m = Where causal t lowest",
        "m = Mul s added",
        "m = Div c s",
        "m = Add s s",
    ] {
        assert!(!is_raised(masked(steps)), "{steps}");
    }
    assert!(!is_raised(masked("m = Add s added").output("s")));
    assert!(!is_raised(spelt("s = MatMul q k; p = Softmax s along 2; y = MatMul p v")));
}

#[test]
fn a_constant_band_leaves_no_mask() {
    let reads = |steps, mask| program(masked(steps)).arrays.values().any(|it| it.name == mask);
    assert!(!reads("m = Where causal s fill", "causal") && !reads("m = Add s window", "window"));
    assert!(reads("m = Add s holed", "holed") && reads("m = Add s dim", "dim"));
}

#[test]
fn a_band_is_found_in_a_mask_that_is_too_large_to_fold() {
    let graph = graph()
        .input("q", F32, "300 2")
        .input("k", F32, "2 300")
        .input("v", F32, "300 2")
        .constant("hidden", F32, &[], &[-INF])
        .constant("sides", I64, &[2], &[300.0; 2])
        .constant("one", I64, &[], &[1.0])
        .node("all = Expand hidden sides", &[])
        .node("mask = Trilu all one", &[]);
    let nodes = ["s = MatMul q k", "m = Add s mask", "p = Softmax m", "y = MatMul p v"];
    let graph = nodes.iter().fold(graph, |graph, node| graph.node(node, &[]));
    assert!(names(&program(graph.clone().output("p"))).contains(&"to_mask"));
    assert!(!names(&program(graph.clone())).contains(&"to_mask"));
    assert_same_when_raised(graph);
}
