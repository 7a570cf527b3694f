//! Layers that keep several units at work, and that fuse across reshapes and shuffles. Every run has
//! the oracle's bits.

use rayon::prelude::*;
use tensim_compiler::Pass;
use tensim_isa::Unit;
use tensim_testsuite::differential::machine;
use tensim_testsuite::doubling::{TOLERANCE, doublings};

use super::{run, time, typical};

#[test]
fn units_that_a_tile_comes_back_to_do_not_take_turns() {
    let text = "input x: f32[700, 128]; input w: f16[128, 64]; output y: f16[700, 64]
        y = convert(exp(tanh(matmul(convert(x, f16), w))), f16)";
    let fast_dram = machine("typical", &["dram.channels=16"]).unwrap();
    let report = run(text, &fast_dram);
    let [matrix, vector] = [Unit::Matrix, Unit::Vector].map(|unit| report.units[&unit].busy);
    assert_eq!((matrix, vector), (5600, 5600));
    assert!(report.cycles * 10 < matrix * 13, "{}", report.cycles);
}

#[test]
fn both_units_share_a_depthwise_convolution() {
    for (channels, stride) in [(64, 1), (40, 2)] {
        let side = 28 / stride;
        let text = format!(
            "input x: f16[1, {channels}, 28, 28]; input w: f16[{channels}, 1, 5, 5]
             output y: f32[1, {channels}, {side}, {side}] = conv(x, w, pad = 2, stride = {stride}, groups = {channels})"
        );
        let fast_dram = machine("typical", &["dram.channels=8"]).unwrap();
        let report = run(&text, &fast_dram);
        assert!(report.cycles < report.macs / 64, "{}", report.cycles);
    }
}

#[test]
fn a_convolution_with_few_filters_is_transposed() {
    for (taps, stride, side) in [(1, 1, 30), (1, 2, 15), (3, 1, 28)] {
        let text = format!(
            "input x: f16[2, 24, 30, 30]; input w: f16[4, 24, {taps}, {taps}]
             output y: f32[2, 4, {side}, {side}] = conv(x, w, stride = {stride})"
        );
        let wide = machine(
            "typical",
            &["dram.channels=16", "convert.lanes=1024", "nbin.width=2048", "sb.width=2048"],
        )
        .unwrap();
        let (turned, plain) = (run(&text, &wide), time(&text, &wide, &[Pass::Pad]));
        let busy = [turned, plain].map(|it| it.units[&Unit::Matrix].busy);
        assert!(busy[0] > 0 && busy[0] * 2 < busy[1], "{busy:?} in {text}");
    }
}

#[test]
fn statements_fuse_across_reshapes() {
    let rows =
        "input x: f16[1200, 32]; input w: f16[32, 96]; input b: f32[96]; output y: f32[30, 40, 96]
        y = softmax(reshape(matmul(x, w), (30, 40, 96)) + b)";
    // The convolution keeps its rows and columns apart, so the matmul must take them so too.
    let image = "input x: f16[1, 32, 60, 60]; input v: f16[32, 1, 3, 3]; input w: f16[32, 48]; output y: f32[3600, 48]
        let z = convert(transpose(conv(x, v, pad = 1, groups = 32), (0, 2, 3, 1)), f16)
        y = relu(matmul(reshape(z, (3600, 32)), w))";
    for (text, elements) in [(rows, 1200 * 96), (image, 3600 * 48)] {
        let report = run(text, &typical());
        assert_eq!((report.layers.len(), report.dram.write_bytes), (1, elements * 4), "{text}");
    }
}

#[test]
fn a_roll_and_a_cut_into_windows_are_one_load() {
    let text = "input x: f32[28, 28, 96]; output y: f32[16, 49, 96]
        let down = concat([x[3..], x[..3]], axis = 0)
        let across = concat([down[.., 3..], down[.., ..3]], axis = 1)
        y = exp(reshape(transpose(reshape(across, (4, 7, 4, 7, 96)), (0, 2, 1, 3, 4)), (16, 49, 96)))";
    let (dram, image) = (run(text, &typical()).dram, 28 * 28 * 96 * 4);
    assert_eq!(
        [dram.read_bytes, dram.write_bytes, dram.minimum_bytes],
        [image + 28 * 28 * 4, image, 2 * image]
    );
}

/// The estimate is not exact, so a few do cost more. docs/compiler.md says how many.
#[test]
fn doubling_a_resource_hardly_ever_costs_two_percent() {
    let all: Vec<_> = (0..60).into_par_iter().flat_map(|seed| doublings(seed).unwrap()).collect();
    let slower: Vec<_> = all.iter().filter(|it| it.ratio > TOLERANCE).collect();
    let cases: String =
        slower.iter().map(|it| format!("{:.3}×: {}\n", it.ratio, it.case)).collect();
    assert!(slower.len() * 100 <= all.len() && slower.iter().all(|it| it.ratio < 1.15), "{cases}");
}
