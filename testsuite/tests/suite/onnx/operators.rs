//! Meanings that ONNX's node tests do not reach: older opsets, and unusual attributes.

use tensim::DType::{Bool, F16, F32, F64, I8, I32, I64, U8};

use super::wire::{Graph, Message, float, int, ints, word};
use super::{graph, run, tensor};

pub fn whole_numbers(rng: &mut fastrand::Rng, count: u64, range: std::ops::Range<i32>) -> Vec<f64> {
    (0..count).map(|_| rng.i32(range.clone()).into()).collect()
}

/// Within f32's rounding over a few steps, relative to the largest number.
#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64]) {
    let tolerance = 1e-5 * expected.iter().fold(0.0, |most: f64, x| most.max(x.abs()));
    let is_close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_close && found.len() == expected.len(), "{found:?} is not {expected:?}");
}

/// The output `y` of one more node, for an f32 input `x`.
pub fn after(
    graph: Graph,
    node: &str,
    attributes: &[Message],
    shape: &[u64],
    x: &[f64],
) -> Vec<f64> {
    let graph = graph.input("x", F32, &vec!["-1"; shape.len()].join(" "));
    run(&graph.node(node, attributes).model(29), tensor(F32, shape, x)).to_f64()
}

#[test]
fn softmax_has_its_opsets_axis() {
    let graph = graph().input("x", F32, "1 2 2").node("y = Softmax x", &[]);
    for (opset, each) in [(11, 0.25), (13, 0.5)] {
        let y = run(&graph.clone().model(opset), tensor(F32, &[1, 2, 2], &[0.0; 4]));
        assert_eq!(y.to_f64(), [each; 4]);
    }
}

#[test]
fn older_opsets_take_attributes_where_newer_take_inputs() {
    let graph = graph()
        .input("x", F32, "4")
        .node("a = Slice x", &[ints("starts", &[1]), ints("ends", &[i64::MAX])])
        .node("b = Pad a", &[ints("pads", &[2, -1]), word("mode", "edge")])
        .node("y = Unsqueeze b", &[ints("axes", &[2, 0])]);
    let y = run(&graph.model(9), tensor(F32, &[4], &[1.0, 2.0, 3.0, 4.0]));
    assert_eq!(y, tensor(F32, &[1, 4, 1], &[2.0, 2.0, 2.0, 3.0]));
}

#[test]
fn casts_to_integers_truncate_and_wrap() {
    let graph = graph().input("x", F32, "3").node("a = Cast x", &[int("to", 6)]);
    let model = graph.node("y = Cast a", &[int("to", 3)]).model(18);
    let y = run(&model, tensor(F32, &[3], &[-1.9, 200.5, -129.0]));
    assert_eq!(y, tensor(I8, &[3], &[-1.0, -56.0, 127.0]));
}

#[test]
fn a_mean_of_integers_truncates() {
    let model = graph().input("x", I32, "2").node("y = ReduceMean x", &[]).model(18);
    assert_eq!(run(&model, tensor(I32, &[2], &[-3.0, -4.0])), tensor(I32, &[1], &[-3.0]));
    assert_eq!(run(&model, tensor(I32, &[2], &[2e9, 2e9])), tensor(I32, &[1], &[2e9]));
}

#[test]
fn sums_of_narrow_floats_round_once() {
    let graph = graph().input("x", F16, "3").constant("axis", I32, &[], &[0.0]);
    let after = |node, x: [f64; 3]| {
        let model = graph.clone().node("minus = Neg x", &[]).node(node, &[]).model(18);
        run(&model, tensor(F16, &[3], &x)).to_f64()
    };
    assert_eq!(after("y = Sum x x minus", [6e4; 3]), [6e4; 3]);
    assert_eq!(after("y = Mean x x", [6e4; 3]), [6e4; 3]);
    assert_eq!(after("y = CumSum x axis", [2048.0, 1.0, 1.0]), [2048.0, 2048.0, 2050.0]);
}

#[test]
fn a_scale_is_only_as_precise_as_f32() {
    let graph = graph().input("x", F32, "7").constant("scales", F32, &[1], &[0.6]);
    let how = [word("coordinate_transformation_mode", "asymmetric"), word("nearest_mode", "floor")];
    let model = graph.node("y = Resize x  scales", &how).model(18);
    let y = run(&model, tensor(F32, &[7], &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0]));
    assert_eq!(y.to_f64(), [0.0, 1.0, 3.0, 5.0]);
}

#[test]
fn a_transposed_convolution_scatters_each_input() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..24 {
        let [len, taps, stride, dilation] = [5, 5, 5, 4].map(|end| rng.u64(1..end));
        let full = (len - 1) * stride + (taps - 1) * dilation + 1;
        let (before, extra) = (rng.u64(..full), rng.u64(..stride));
        let after = rng.u64(..full - before);
        let [x, w] = [len, taps].map(|count| whole_numbers(&mut rng, count, -9..9));
        let mut expected = vec![0.0; (full + extra) as usize];
        for (i, r) in (0..len).flat_map(|i| (0..taps).map(move |r| (i, r))) {
            expected[(i * stride + r * dilation) as usize] += x[i as usize] * w[r as usize];
        }
        let attributes = [
            ints("strides", &[stride as i64]),
            ints("dilations", &[dilation as i64]),
            ints("pads", &[before as i64, after as i64]),
            ints("output_padding", &[extra as i64]),
        ];
        let graph = graph().input("x", F32, "1 1 len").constant("w", F32, &[1, 1, taps], &w);
        let model = graph.node("y = ConvTranspose x w", &attributes).model(18);
        let y = run(&model, tensor(F32, &[1, 1, len], &x));
        assert_eq!(y.to_f64(), expected[before as usize..(full + extra - after) as usize]);
    }
}

/// With small numbers and scales that are powers of two, both ways are exact.
#[test]
fn integer_products_equal_those_of_the_dequantised_floats() {
    let mut rng = fastrand::Rng::with_seed(2);
    let conv = [int("group", 2), ints("pads", &[1, 0, 2, 1])];
    let volume = [int("group", 2), ints("pads", &[1, 0, 1, 1, 1, 0])];
    let cases: [(_, &[u64], &[u64], _, &[_]); 4] = [
        ("Conv", &[2, 4, 2, 3, 3], &[4, 2, 2, 2, 2], 0, &volume),
        ("Conv", &[2, 4, 3, 3], &[4, 2, 2, 2], 0, &conv),
        ("MatMul", &[2, 3, 5], &[5, 4], 1, &[]),
        ("Gemm", &[3, 5], &[4, 5], 0, &[int("transB", 1)]),
    ];
    for (op, x_shape, w_shape, axis, attributes) in cases {
        let x = whole_numbers(&mut rng, x_shape.iter().product(), 0..256);
        let w = whole_numbers(&mut rng, w_shape.iter().product(), -128..128);
        let factors = graph()
            .input("x", U8, &vec!["-1"; x_shape.len()].join(" "))
            .constant("w", I8, w_shape, &w)
            .constant("scale", F32, &[], &[0.25])
            .constant("zero", U8, &[], &[131.0])
            .constant("scales", F32, &[4], &[0.5, 1.0, 2.0, 4.0])
            .constant("zeros", I8, &[4], &[-7.0, 0.0, 3.0, 100.0])
            .node("a = DequantizeLinear x scale zero", &[])
            .node("b = DequantizeLinear w scales zeros", &[int("axis", axis)])
            .node("float = Max b", &[]);
        let [integer, float] = ["b", "float"].map(|weights| {
            let graph = factors.clone().node(&format!("y = {op} a {weights}"), attributes);
            run(&graph.model(18), tensor(U8, x_shape, &x)).to_f64()
        });
        assert_eq!(integer, float, "{op}");
    }
}

#[test]
fn an_index_past_its_axis_faults_and_reads_no_neighbour() {
    let graph =
        graph().input("x", I32, "1 1").constant("table", F32, &[2, 2], &[1.0, 2.0, 3.0, 4.0]);
    let model = graph.node("y = GatherElements table x", &[int("axis", 1)]).model(18);
    assert_eq!(run(&model, tensor(I32, &[1, 1], &[-1.0])).to_f64(), [2.0]);
    let inputs = tensim::Inputs::new().tensor("x", tensor(I32, &[1, 1], &[2.0]));
    let source = super::open(&model, &inputs, &[]).unwrap();
    assert_eq!(super::simulate(&source, Some(&inputs)).unwrap_err().exit_code(), 3);
}

#[test]
fn aligned_corners_span_the_whole_length() {
    let scaled = || graph().constant("scales", F32, &[1], &[0.6]);
    let how =
        |transform| [word("coordinate_transformation_mode", transform), word("mode", "linear")];
    let x = [0.0, 3.0, 6.0, 9.0, 12.0, 15.0, 18.0, 21.0];
    let y = after(scaled(), "y = Resize x  scales", &how("align_corners"), &[8], &x);
    assert_close(&y, &[0.0, 7.0, 14.0, 21.0]);
    let cropped = scaled().constant("roi", F32, &[2], &[0.0, 0.5]);
    let y = after(cropped, "y = Resize x roi scales", &how("tf_crop_and_resize"), &[8], &x);
    assert_close(&y, &[0.0, 3.5, 7.0, 10.5]);
}

#[test]
fn a_power_has_the_sign_of_an_exponent_that_no_float_holds() {
    let past = |bits: u32| [(1i64 << bits) + 1, (1 << bits) + 2, -(1 << bits) - 1];
    for (dtype, bits) in [(F16, 24), (F32, 24), (F32, 60), (F64, 53)] {
        let exponents = past(bits)
            .into_iter()
            .fold(super::wire::header("e", I64, &[3]), |all, e| all.int(7, e));
        let graph = graph().input("x", dtype, "2 1").initializer(exponents);
        let y =
            run(&graph.node("y = Pow x e", &[]).model(18), tensor(dtype, &[2, 1], &[-1.0, -0.0]));
        assert_eq!(y, tensor(dtype, &[2, 3], &[-1.0, 1.0, -1.0, -0.0, 0.0, f64::NEG_INFINITY]));
    }
    for dtype in [I32, I64, F64] {
        let graph = graph().constant("e", dtype, &[], &[16_777_217.0]);
        assert_eq!(after(graph, "y = Pow x e", &[], &[1], &[-1.0]), [-1.0]);
    }
}

#[test]
fn small_results_are_not_rounded_away() {
    for node in ["y = Log1p x", "y = Expm1 x"] {
        assert_close(&after(graph(), node, &[], &[2], &[1e-9, -2e-9]), &[1e-9, -2e-9]);
    }
    let y = after(graph(), "y = LogSoftmax x", &[], &[2, 2], &[0.0, -20.0, 3.0, 3.0]);
    assert_close(&y[..1], &[-(-20f64).exp()]);
    assert_close(&y[2..], &[0.5f64.ln(); 2]);
}

#[test]
fn a_missing_bound_is_the_largest_number() {
    let graph = graph().constant("zero", F32, &[], &[0.0]);
    let y = after(graph, "y = Clip x zero", &[], &[2], &[f64::NEG_INFINITY, f64::INFINITY]);
    assert_eq!(y, [0.0, f32::MAX.into()]);
}

#[test]
fn what_changes_nothing_is_not_refused() {
    let x = [1.0, 2.0, 3.0, 4.0];
    let constants = graph()
        .constant("zero", F32, &[], &[0.0])
        .constant("yes", Bool, &[], &[1.0])
        .constant("twice", I64, &[2], &[0, -3].map(f64::from))
        .constant("none", I64, &[0], &[])
        .constant("one", F32, &[1, 1], &[1.0])
        .constant("ones", F32, &[3], &[1.0; 3]);
    let unit = || ints("kernel_shape", &[1]);
    let cases: [(_, &[_]); 10] = [
        ("y = Relu x", &[word("__note", "of a tool")]),
        ("y unused = Dropout x zero yes", &[]),
        ("y unused = MaxPool x", &[unit()]),
        ("y = MaxPool x", &[unit(), word("auto_pad", "")]),
        ("y = AveragePool x", &[unit(), word("auto_pad", "VALID"), ints("pads", &[1, 1])]),
        ("y = ReduceSum x twice", &[]),
        ("y = Squeeze x twice", &[]),
        ("y = Split x none", &[]),
        ("y = Resize x  ones", &[ints("axes", &[]), word("nearest_mode", "")]),
        ("y = Einsum x one", &[word("equation", "abc,bc->ac")]),
    ];
    for (node, attributes) in cases {
        assert_eq!(after(constants.clone(), node, attributes, &[1, 1, 4], &x), x, "{node}");
    }
}

#[test]
fn statistics_may_be_wide_or_the_batchs_own() {
    let unit = graph().constant("one", F32, &[1], &[1.0]).constant("zero", F32, &[1], &[0.0]);
    // In f32, their sum would be rounded to twice the first.
    let (x, exact) = ([16_777_216.0, 16_777_218.0], float("epsilon", 0.0));
    let wide = [int("stash_type", 11), exact.clone()];
    assert_eq!(after(unit.clone(), "y = LayerNormalization x one", &wide, &[2], &x), [-1.0, 1.0]);
    let node = "y mean variance a b = BatchNormalization x one zero zero one";
    let model = unit.input("x", F32, "2").node(node, &[exact]).model(9);
    assert_eq!(run(&model, tensor(F32, &[2], &[1.0, 5.0])).to_f64(), [-1.0, 1.0]);
}

#[test]
fn a_cut_may_reach_into_the_padding() {
    let graph = graph().constant("pads", I64, &[2], &[3.0, -3.0]);
    assert_eq!(after(graph, "y = Pad x pads", &[], &[2], &[1.0, 2.0]), [0.0; 2]);
}

#[test]
fn a_grid_samples_between_and_beyond_the_pixels() {
    // The places are -1.5, 0.25 and 3 pixels from the first centre.
    let grid = graph().constant("grid", F32, &[1, 1, 3, 2], &[-2.5, 0.0, -0.75, 0.0, 2.0, 0.0]);
    let cases = [
        ("zeros", [0.0, 5.0, 0.0]),
        ("border", [4.0, 5.0, 16.0]),
        ("reflection", [12.0, 5.0, 8.0]),
    ];
    for (padding, expected) in cases {
        let how = [word("padding_mode", padding), int("align_corners", 1)];
        let y =
            after(grid.clone(), "y = GridSample x grid", &how, &[1, 1, 1, 3], &[4.0, 8.0, 16.0]);
        assert_eq!(y, expected, "{padding}");
    }
}

#[test]
fn a_loss_weighs_the_labels_that_count() {
    let graph = graph().constant("labels", I64, &[3], &[1.0, -100.0, 0.0]).constant(
        "weights",
        F32,
        &[2],
        &[1.0, 3.0],
    );
    let (node, ignore) =
        ("y = NegativeLogLikelihoodLoss x labels weights", int("ignore_index", -100));
    let logs = [-1.0, -2.0, f64::NEG_INFINITY, 0.0, -4.0, -8.0];
    assert_eq!(after(graph, node, &[ignore], &[3, 2], &logs), [2.5]);
}
