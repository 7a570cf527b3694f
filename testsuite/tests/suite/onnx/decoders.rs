//! What exported decoders need: derived dimensions, inputs that `-D` sets, and caches.

use tensim::DType::{Bool, F32, I64};
use tensim::{Inputs, Result};
use tensim_compiler::array::Op;

use super::program::program;
use super::wire::{Graph, branch, int, word};
use super::{graph, open, refuses, simulate, tensor};

/// The length of a mask whose one dimension is `name`, beside inputs of `past` and `new` positions.
fn mask_length(name: &str, [past, new]: [&str; 2], defines: &[(&str, &str)]) -> Result<u64> {
    let graph = graph().input("past", F32, past).input("x", F32, new).input("mask", F32, name);
    let model = graph.node("y = Neg mask", &[]).output("past").output("x").model(18);
    let source = open(&model, &Inputs::new(), defines)?;
    Ok(simulate(&source, Some(&Inputs::new().random(1)))?.outputs["y"].shape()[0])
}

#[test]
fn a_dimension_follows_from_its_parts_unless_it_is_defined() {
    let (parts, sizes) = (["p", "s"], [("p", "5"), ("s", "3")]);
    for (name, len) in [("p+s", 8), ("p+1", 6), ("2*(p-s)", 4)] {
        assert_eq!(mask_length(name, parts, &sizes).unwrap(), len);
    }
    assert_eq!(mask_length("p+1", parts, &[sizes[0], sizes[1], ("p+1", "8")]).unwrap(), 8);
    assert_eq!(mask_length("p+s", parts, &[("p", "0"), ("s", "3")]).unwrap(), 3);
    assert_eq!(mask_length("p+s", ["1", "s"], &sizes).unwrap(), 8);
    refuses(mask_length("p+s", ["1", "s"], &sizes[1..]), &["no size is given for `p`"]);
    refuses(mask_length("s-p", parts, &sizes), &["`s-p` is negative"]);
    refuses(mask_length("batch-size", parts, &sizes), &["no size is given for `batch-size`"]);
}

#[test]
fn the_total_length_is_the_past_and_the_new_by_default() {
    let (total, parts) = ("total_sequence_length", ["past_sequence_length", "sequence_length"]);
    let sizes = [(parts[0], "6"), (parts[1], "1"), (total, "4")];
    assert_eq!(mask_length(total, parts, &sizes[..2]).unwrap(), 7);
    assert_eq!(mask_length(total, parts, &sizes).unwrap(), 4);
    refuses(mask_length(total, ["1", parts[1]], &sizes[1..2]), &["no size is given for `total"]);
}

/// As optimum merges its two decoders: both branches call their result by the graph's own name.
fn merged() -> Vec<u8> {
    let first = graph().node("y = Identity x", &[]).output("y");
    let later = graph().node("y = Concat past x", &[int("axis", 0)]).output("y");
    let graph = graph().input("x", F32, "s").input("past", F32, "p").input("cached", Bool, "1");
    let branches = [branch("then_branch", later), branch("else_branch", first)];
    graph.node("y = If cached", &branches).model(18)
}

#[test]
fn a_define_chooses_a_branch() {
    let step = |past: &[f64], cached: &str| {
        let inputs = Inputs::new().tensor("x", tensor(F32, &[1], &[9.0]));
        let inputs = inputs.tensor("past", tensor(F32, &[past.len() as u64], past));
        let source = open(&merged(), &inputs, &[("cached", cached)]).unwrap();
        simulate(&source, Some(&inputs)).unwrap().outputs["y"].to_f64()
    };
    assert_eq!(step(&[7.0, 8.0], "1"), [7.0, 8.0, 9.0]);
    assert_eq!(step(&[7.0, 8.0], "false"), [9.0]);
    assert_eq!(step(&[], "true"), [9.0]);
}

#[test]
fn a_define_must_suit_its_input() {
    let with = |inputs: &Inputs, define| open(&merged(), inputs, &[("s", "1"), ("p", "2"), define]);
    let (none, unset) = (Inputs::new(), Inputs::new().tensor("cached", tensor(Bool, &[1], &[0.0])));
    refuses(with(&none, ("p", "2")), &["depends on the values of input `cached`"]);
    refuses(with(&none, ("cached", "2")), &["-D cached=2", "a number that bool holds"]);
    refuses(with(&none, ("cachd", "1")), &["no such dimension or input"]);
    refuses(with(&unset, ("cached", "1")), &["`cached` is given other values than `-D` sets"]);
    refuses(simulate(&with(&none, ("cached", "1")).unwrap(), Some(&unset)), &["`cached`"]);
}

#[test]
fn a_define_fills_a_whole_input_or_replaces_a_default() {
    let graph = graph().input("x", F32, "n").input("w", F32, "").constant("w", F32, &[], &[1.0]);
    let (model, none) = (graph.node("y = Add x w", &[]).model(18), Inputs::new());
    let source = open(&model, &none, &[("n", "3"), ("x", "0.5"), ("w", "-2")]).unwrap();
    assert_eq!(simulate(&source, Some(&none)).unwrap().outputs["y"].to_f64(), [-1.5; 3]);
    refuses(open(&model, &none, &[("n", "99999999"), ("x", "1")]), &["at most 2^24 elements"]);
}

/// Two sequences write 1 and 2 into caches of four zeros.
fn writing(start: Graph, mode: &str) -> Graph {
    let graph = start.input("x", F32, "2 4 1").constant("new", F32, &[2, 2, 1], &[1., 2., 1., 2.]);
    graph.node("y = TensorScatter x new at", &[word("mode", mode)])
}

#[test]
fn a_cache_is_written_alike_from_known_starts_and_from_data() {
    let cases = [
        ("linear", [1.0, 1.0], [0.0, 1.0, 2.0, 0.0, 0.0, 1.0, 2.0, 0.0]),
        ("linear", [2.0, 0.0], [0.0, 0.0, 1.0, 2.0, 1.0, 2.0, 0.0, 0.0]),
        ("circular", [7.0, 7.0], [2.0, 0.0, 0.0, 1.0, 2.0, 0.0, 0.0, 1.0]),
        ("circular", [-1.0, 4.0], [2.0, 0.0, 0.0, 1.0, 1.0, 2.0, 0.0, 0.0]),
    ];
    for (mode, starts, expected) in cases {
        let known = writing(graph().constant("at", I64, &[2], &starts), mode);
        let scatters =
            program(known.clone()).statements().any(|it| matches!(it.op, Op::Scatter { .. }));
        assert_eq!(scatters, starts[0] != starts[1]);
        let inputs = Inputs::new().tensor("x", tensor(F32, &[2, 4, 1], &[0.0; 8]));
        let inputs = inputs.tensor("at", tensor(I64, &[2], &starts));
        for graph in [known.input("at", I64, "2"), writing(graph().input("at", I64, "2"), mode)] {
            let source = open(&graph.model(24), &Inputs::new(), &[]).unwrap();
            assert_eq!(simulate(&source, Some(&inputs)).unwrap().outputs["y"].to_f64(), expected);
        }
    }
}
