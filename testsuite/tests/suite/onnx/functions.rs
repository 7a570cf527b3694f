//! A model's own functions, and the opsets that give nodes their meaning.

use tensim::DType::{Bool, F32};
use tensim::Inputs;

use super::wire::{Function, Graph, Message, branch, int, reference};
use super::{graph, open, refuses, run, simulate, tensor};

fn square() -> Graph {
    graph().input("x", F32, "1 2 2")
}

fn values(model: &[u8]) -> Vec<f64> {
    run(model, tensor(F32, &[1, 2, 2], &[1.0, -2.0, 3.0, -4.0])).to_f64()
}

fn with(graph: Graph, functions: impl IntoIterator<Item = Function>) -> Vec<u8> {
    functions.into_iter().fold(graph.model(18), |model, function| function.add_to(model))
}

fn softmax_of_zeros(model: &[u8]) -> f64 {
    run(model, tensor(F32, &[1, 2, 2], &[0.0; 4])).to_f64()[0]
}

#[test]
fn the_highest_import_of_a_domain_counts() {
    for (first, second) in [(11, 13), (13, 11)] {
        let model = Message(square().node("y = Softmax x", &[]).model(first));
        let model = model.bytes(8, Message::default().bytes(1, "ai.onnx").int(2, second));
        assert_eq!(softmax_of_zeros(&model.0), 0.5);
    }
}

#[test]
fn a_later_opset_is_refused_only_for_operators_that_may_have_changed() {
    let relu = square().node("y = Relu x", &[]);
    for (opset, warnings) in [(29, 0), (30, 1)] {
        let model = relu.clone().model(opset);
        assert_eq!(values(&model), [1.0, 0.0, 3.0, 0.0]);
        assert_eq!(open(&model, &Inputs::new(), &[]).unwrap().warnings().len(), warnings);
    }
    let norm = square().node("y = LpNormalization x", &[]);
    open(&norm.clone().model(29), &Inputs::new(), &[]).unwrap();
    refuses(open(&norm.model(30), &Inputs::new(), &[]), &["`LpNormalization`", "opset 30"]);
}

#[test]
fn calls_nest_and_keep_their_tensors_apart() {
    let twice = Function::new("b = twice a").node("t = Add a a", &[]).node("b = Identity t", &[]);
    let outer = Function::new("y = outer x").node("t = lib.twice x", &[]);
    let outer = outer.node("u = lib.twice t", &[]).node("y = Add t u", &[]);
    let graph = square().node("to_y/t = Neg x", &[]).node("y = lib.outer to_y/t", &[]);
    let model = with(graph, [twice, outer]);
    assert_eq!(values(&model), [-6.0, 12.0, -18.0, 24.0]);
    let report = simulate(&open(&model, &Inputs::new(), &[]).unwrap(), None).unwrap().report;
    assert!(report.to_json().contains("\"to_y/to_y\""));
}

#[test]
fn an_attribute_comes_from_the_call_or_its_default_or_is_left_out() {
    let sums = || {
        let sums = Function::new("b = sums a").node("one = Constant", &[int("value_int", 1)]);
        sums.node("b = CumSum a one", &[reference("reverse", "back")])
    };
    let call = |attributes: &[Message]| square().node("y = lib.sums x", attributes);
    let (forwards, backwards) = ([1.0, -2.0, 4.0, -6.0], [4.0, -6.0, 3.0, -4.0]);
    assert_eq!(values(&with(call(&[]), [sums()])), forwards);
    assert_eq!(values(&with(call(&[]), [sums().default(int("back", 1))])), backwards);
    assert_eq!(values(&with(call(&[int("back", 0)]), [sums().default(int("back", 1))])), forwards);

    let outer = Function::new("b = outer a").node("b = lib.sums a", &[reference("back", "way")]);
    let graph = square().node("y = lib.outer x", &[int("way", 1)]);
    assert_eq!(values(&with(graph, [sums(), outer])), backwards);
}

#[test]
fn a_function_has_its_own_opset_and_its_overloads() {
    let soft = Function::new("b = soft a").opset(11).node("b = Softmax a", &[]);
    assert_eq!(softmax_of_zeros(&with(square().node("y = lib.soft x", &[]), [soft])), 0.25);

    let plain = Function::new("b = f a").node("b = Abs a", &[]);
    let other = Function::new("b = f:minus a").node("b = Neg a", &[]);
    let graph = square().node("t = lib.f x", &[]).node("y = lib.f:minus t", &[]);
    assert_eq!(values(&with(graph, [other, plain])), [-1.0, -2.0, -3.0, -4.0]);
}

#[test]
fn a_call_may_leave_out_inputs_and_outputs() {
    let clip = || Function::new("b same = clip a low high").node("b = Clip a low high", &[]);
    let start = square().constant("zero", F32, &[], &[0.0]);
    let call = |text| values(&with(start.clone().node(text, &[]), [clip()]));
    assert_eq!(call("y = lib.clip x zero"), [1.0, 0.0, 3.0, 0.0]);
    assert_eq!(call("y = lib.clip x  zero"), [0.0, -2.0, 0.0, -4.0]);

    let swap = Function::new("b a = swap a b");
    assert_eq!(values(&with(start.node("t y = lib.swap x zero", &[]), [swap]))[3], -4.0);
}

#[test]
fn a_branch_in_a_function_reads_the_calls_tensors() {
    let arm = |name, text| branch(name, graph().node(text, &[]).output("t"));
    let arms = [arm("then_branch", "t = lib.minus a"), arm("else_branch", "t = Unheard a")];
    let choose = Function::new("b = choose c a").node("b = If c", &arms);
    let minus = Function::new("b = minus a").node("b = Neg a", &[]);
    let graph = square().constant("yes", Bool, &[], &[1.0]).node("a = Abs x", &[]);
    let graph = graph.node("t = lib.choose yes x", &[]).node("y = Add t a", &[]);
    assert_eq!(values(&with(graph, [choose, minus])), [0.0, 4.0, 0.0, 8.0]);
}

#[test]
fn calls_without_end_are_refused() {
    let is_refused = |functions: Vec<Function>, cause| {
        let model = with(square().node("y = lib.f0 x", &[]), functions);
        refuses(open(&model, &Inputs::new(), &[]), &[cause]);
    };
    let calls = |from: u32, to: u32| {
        let function = Function::new(&format!("b = f{from} a"));
        function.node(&format!("t = lib.f{to} a"), &[]).node(&format!("b = lib.f{to} t"), &[])
    };
    let chain = |len| (0..len).map(|level| calls(level, level + 1)).collect();
    is_refused(vec![calls(0, 1), calls(1, 0)], "`f0` calls itself");
    is_refused(chain(40), "expand past");
    is_refused(chain(100), "more than 64 deep");
    is_refused(chain(1), "`lib.f1` is not supported");
}
