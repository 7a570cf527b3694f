//! A graph's inputs, initialisers and outputs: which are needed, and what the user may give.

use std::fs;

use tempfile::TempDir;
use tensim::DType::{self, F16, F32, F64, I8, I32, I64, U16, U32};
use tensim::{Inputs, Machine, Program, Source};

use super::wire::{Graph, Message, header, int, ints};
use super::{graph, open, refuses, run, simulate, tensor};

fn pair() -> Graph {
    graph().input("x", F32, "2")
}

fn given(name: &str, values: &[f64]) -> Inputs {
    let x = Inputs::new().tensor("x", tensor(F32, &[2], &[1.0, 2.0]));
    x.tensor(name, tensor(F32, &[values.len() as u64], values))
}

fn compile(source: &Source) -> Program {
    source.compile(&Machine::default(), &Default::default()).unwrap()
}

#[test]
fn an_output_may_be_an_input_an_initialiser_or_repeated() {
    let graph = pair().constant("w", F32, &[2], &[5.0, 6.0]).node("y = Neg x", &[]);
    let model = graph.output("x").output("w").output("y").output("x").model(18);
    let inputs = Inputs::new().tensor("x", tensor(F32, &[2], &[1.0, 2.0]));
    let outputs = simulate(&open(&model, &inputs, &[]).unwrap(), Some(&inputs)).unwrap().outputs;
    let values: Vec<_> = outputs.values().map(|output| output.to_f64()).collect();
    assert_eq!(values, [[5.0, 6.0], [1.0, 2.0], [-1.0, -2.0]]);
}

#[test]
fn what_no_output_needs_is_no_reason_to_refuse() {
    let complex = Message::default().bytes(8, "z").int(2, 14);
    let graph = pair().initializer(complex).input("spare", F32, "open").untyped_input("list");
    let graph = graph.node("a = Unheard z list", &[]).node("b = other.Thing a", &[]);
    let model = graph.node("y extra = Neg x", &[]).model(18);
    assert_eq!(run(&model, tensor(F32, &[2], &[1.0, 2.0])).to_f64(), [-1.0, -2.0]);
    let (source, inputs) = (open(&model, &Inputs::new(), &[]).unwrap(), given("spare", &[0.0]));
    assert_eq!(simulate(&source, Some(&inputs)).unwrap().outputs["y"].to_f64(), [-1.0, -2.0]);
}

fn with_default() -> Vec<u8> {
    let graph = pair().input("w", F32, "2").constant("w", F32, &[2], &[10.0, 20.0]);
    graph.node("v = Neg w", &[]).node("y = Sub x v", &[]).model(18)
}

#[test]
fn a_given_tensor_replaces_an_initialiser_at_import_or_in_the_run() {
    let (model, other) = (with_default(), given("w", &[100.0, 200.0]));
    let only_x = Inputs::new().tensor("x", tensor(F32, &[2], &[1.0, 2.0])).random(1);
    let y = |import, inputs| {
        let run = simulate(&open(&model, import, &[]).unwrap(), Some(inputs));
        run.unwrap().outputs["y"].to_f64()
    };
    assert_eq!(y(&only_x, &only_x), [11.0, 22.0]);
    assert_eq!(y(&other, &other), [101.0, 202.0]);
    assert_eq!(y(&other, &only_x), [101.0, 202.0]);
    assert_eq!(y(&only_x, &other), [101.0, 202.0]);
    assert_eq!(y(&other, &given("w", &[0.0, 0.0])), [1.0, 2.0]);
    refuses(open(&model, &given("w", &[1.0]), &[]), &["`w` is declared f32[2]"]);
}

#[test]
fn a_stored_program_knows_the_values_that_were_built_in() {
    let (folder, built) = (TempDir::new().unwrap(), given("w", &[100.0, 200.0]));
    let program = compile(&open(&with_default(), &built, &[]).unwrap());
    for (name, bytes) in [("p.tbin", program.to_bytes()), ("p.tasm", program.disassemble().into())]
    {
        fs::write(folder.path().join(name), bytes).unwrap();
        let source = Source::open(folder.path().join(name), &Default::default()).unwrap();
        assert_eq!(compile(&source).to_bytes(), program.to_bytes());
        assert_eq!(simulate(&source, Some(&built)).unwrap().outputs["y"].to_f64(), [101.0, 202.0]);
        refuses(simulate(&source, Some(&given("w", &[10.0, 20.0]))), &["`w` is built into"]);
    }
}

#[test]
fn other_values_for_an_initialiser_that_is_no_input_are_refused() {
    let model = pair().constant("w", F32, &[2], &[10.0, 20.0]).node("y = Add x w", &[]).model(18);
    refuses(open(&model, &given("w", &[1.0, 2.0]), &[]), &["`w` is given other values"]);
}

#[test]
fn a_reused_symbol_takes_each_axis_from_the_given_tensor() {
    let start = graph().input("x", F32, "dynamic 3 dynamic dynamic");
    let conv = start.constant("w", F32, &[2, 3, 3, 3], &[1.0; 54]);
    let model = conv.clone().node("y = Conv x w", &[ints("pads", &[1; 4])]).model(13);
    let image = |channels: u64| {
        let zeros = vec![0.0; channels as usize * 32 * 48];
        Inputs::new().tensor("x", tensor(F32, &[1, channels, 32, 48], &zeros))
    };
    assert_eq!(
        simulate(&open(&model, &image(3), &[]).unwrap(), None).unwrap().report.macs(),
        82_944
    );
    refuses(open(&model, &image(4), &[]), &["declared f32[1, 3, 32, 48]", "[1, 4, 32, 48]"]);
    refuses(open(&model, &image(3), &[("dynamic", "32")]), &["declared f32[32, 3, 32, 32]"]);

    let unsure = conv.input("b", F32, "dynamic").node("y = Add x b", &[]).model(13);
    refuses(open(&unsure, &image(3), &[]), &["make `dynamic` `1`, `32` and `48`"]);
}

#[test]
fn wide_unsigned_integers_keep_their_values() {
    for (dtype, most) in [(U16, 65_535.0), (U32, 4_294_967_295.0)] {
        let x = tensor(dtype, &[3], &[most, 0.0, 2.0]);
        let start = graph().input("x", dtype, "3").constant("w", dtype, &[1], &[most - 1.0]);
        let y = |graph: Graph| run(&graph.model(18), x.clone());
        let apply = |text, attributes: &[Message]| y(start.clone().node(text, attributes)).to_f64();

        let joined = start.clone().node("all = Concat x w", &[int("axis", 0)]);
        let picked = joined.constant("at", U16, &[2], &[3.0, 0.0]).node("y = Gather all at", &[]);
        assert_eq!(y(picked), tensor(dtype, &[2], &[most - 1.0, most]));
        assert_eq!(apply("y = Cast x", &[int("to", 11)]), [most, 0.0, 2.0]);
        assert_eq!(apply("y = Cast x", &[int("to", 3)]), [-1.0, 0.0, 2.0]);
        assert_eq!(apply("y = Add x w", &[]), [most - 2.0, most - 1.0, 0.0]);
        assert_eq!(apply("y = Div x w", &[]), [1.0, 0.0, 0.0]);
        assert_eq!(apply("y = Greater x w", &[]), [1.0, 0.0, 0.0]);
        assert_eq!(apply("y = ReduceMax x", &[]), [most]);
        let product = start.clone().constant("v", dtype, &[3], &[4.0, 0.0, 1.0]);
        assert_eq!(y(product.node("y = MatMul x v", &[])).to_f64(), [most - 1.0]);
        assert_eq!(apply("y = ReduceSum x", &[]), [1.0]);
    }
}

#[test]
fn a_cast_to_a_wide_unsigned_integer_keeps_the_low_bits() {
    let cast = |from: DType, code, value| {
        let model = graph().input("x", from, "1").node("y = Cast x", &[int("to", code)]).model(18);
        run(&model, tensor(from, &[1], &[value])).to_f64()[0]
    };
    for from in [I8, I32, I64] {
        assert_eq!([cast(from, 4, -2.0), cast(from, 12, -2.0)], [65_534.0, 4_294_967_294.0]);
    }
    assert_eq!(cast(F64, 12, 4e9 + 0.5), 4e9);
    assert_eq!([cast(U32, 6, 4_294_967_294.0), cast(U16, 5, 65_534.0)], [-2.0; 2]);
}

#[test]
fn a_uint32_has_a_field_of_its_own() {
    let w = header("y", U32, &[2]).int(11, 4_000_000_000).int(11, 7);
    let y = run(&pair().initializer(w).model(18), tensor(F32, &[2], &[0.0; 2]));
    assert_eq!(y, tensor(U32, &[2], &[4e9, 7.0]));
}

#[test]
fn an_overflow_is_named_by_its_node() {
    let squares = |graph: Graph| {
        graph.node("s = Mul w w", &[]).node("r = Sqrt s", &[]).node("y = Div x r", &[]).model(18)
    };
    let halves = || graph().input("x", F16, "2");
    let folded = squares(halves().constant("w", F16, &[2], &[1.0, 300.0]));
    let source = open(&folded, &Inputs::new(), &[]).unwrap();
    let [warning] = source.warnings() else { panic!("{:?}", source.warnings()) };
    assert!(warning.message().contains("`to_s`, finite constants give an infinity"), "{warning}");

    let large = tensor(F16, &[2], &[1.0, 300.0]);
    let inputs = Inputs::new().tensor("x", large.clone()).tensor("w", large);
    let source = open(&squares(halves().input("w", F16, "2")), &inputs, &[]).unwrap();
    let warning = simulate(&source, Some(&inputs)).unwrap().warnings[0].to_string();
    assert!(warning.contains("`to_s`"), "{warning}");
}
