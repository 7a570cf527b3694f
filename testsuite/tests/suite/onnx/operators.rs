//! Meanings that ONNX's node tests do not reach: older opsets, and unusual attributes.

use tensim::DType::{F16, F32, I8, I32, U8};

use super::wire::{int, ints, word};
use super::{graph, run, tensor};

fn whole_numbers(rng: &mut fastrand::Rng, count: u64, range: std::ops::Range<i32>) -> Vec<f64> {
    (0..count).map(|_| rng.i32(range.clone()).into()).collect()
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
    let cases: [(_, &[u64], &[u64], _, &[_]); 3] = [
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
