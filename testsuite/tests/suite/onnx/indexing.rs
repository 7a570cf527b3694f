//! Scatters and `TopK`, where ONNX's node tests do not reach.

use tensim::DType::{F32, I64};
use tensim::{Inputs, Result};

use super::operators::after;
use super::wire::{Graph, int, word};
use super::{graph, open, refuses, run, simulate, tensor};

/// The output `y` for the indices `x`, which are given only to the run.
fn indexed(graph: Graph, shape: &[u64], x: &[f64]) -> Result<Vec<f64>> {
    let dims: Vec<_> = shape.iter().map(u64::to_string).collect();
    let source = open(&graph.input("x", I64, &dims.join(" ")).model(29), &Inputs::new(), &[])?;
    let inputs = Inputs::new().tensor("x", tensor(I64, shape, x));
    Ok(simulate(&source, Some(&inputs))?.outputs["y"].to_f64())
}

fn table(updates: &[u64], values: &[f64]) -> Graph {
    graph().constant("data", F32, &[2, 3], &[2.0; 6]).constant("new", F32, updates, values)
}

#[test]
fn every_reduction_counts_each_of_several_equal_indices() {
    for (reduction, expected) in
        [("none", 1.0), ("add", 12.0), ("mul", 18.0), ("max", 9.0), ("min", 1.0), ("mean", 4.0)]
    {
        let graph = table(&[2], &[9.0, 1.0])
            .node("y = ScatterND data x new", &[word("reduction", reduction)]);
        let y = indexed(graph, &[2, 2], &[1.0, 0.0, -1.0, -3.0]).unwrap();
        assert_eq!(y, [2.0, 2.0, 2.0, expected, 2.0, 2.0], "{reduction}");
    }
}

#[test]
fn an_index_outside_its_own_axis_faults_or_is_refused() {
    let graph = table(&[1, 1], &[9.0]).node("y = ScatterElements data x new", &[int("axis", 1)]);
    let fault = indexed(graph.clone(), &[1, 1], &[3.0]).unwrap_err();
    assert!(fault.to_string().contains("index 3 is out of range"), "{fault}");
    let known = graph.constant("x", I64, &[1, 1], &[3.0]).model(29);
    refuses(open(&known, &Inputs::new(), &[]), &["index 3 is outside an axis of length 3"]);
}

#[test]
fn a_linear_cache_does_not_wrap_at_either_end() {
    let write = |mode, start| {
        let attributes = [word("mode", mode), int("axis", 1)];
        let graph = table(&[2, 2], &[5.0, 6.0, 7.0, 8.0]);
        indexed(graph.node("y = TensorScatter data new x", &attributes), &[2], &[0.0, start])
    };
    assert_eq!(write("linear", 1.0).unwrap(), [5.0, 6.0, 2.0, 2.0, 7.0, 8.0]);
    assert_eq!(write("circular", 2.0).unwrap(), [5.0, 6.0, 2.0, 8.0, 2.0, 7.0]);
    assert!(write("linear", 2.0).is_err() && write("linear", -1.0).is_err());
}

#[test]
fn the_mean_of_large_integers_is_exact_and_rounds_down() {
    let large = 2f64.powi(62);
    let graph = graph()
        .constant("data", I64, &[2], &[large, -3.0])
        .constant("new", I64, &[3], &[large, large, 0.0])
        .node("y = ScatterElements data x new", &[word("reduction", "mean")]);
    assert_eq!(indexed(graph, &[3], &[0.0, 0.0, 1.0]).unwrap(), [large, -2.0]);
}

#[test]
fn top_k_takes_its_count_as_its_opset_says() {
    let x = [1.0, 3.0, 3.0, 2.0];
    let old = graph().input("x", F32, "4").node("values y = TopK x", &[int("k", 3)]);
    assert_eq!(run(&old.model(9), tensor(F32, &[4], &x)).to_f64(), [1.0, 2.0, 3.0]);
    let new = graph().constant("k", I64, &[1], &[2.0]);
    assert_eq!(after(new, "y places = TopK x k", &[int("largest", 0)], &[4], &x), [1.0, 2.0]);
}
