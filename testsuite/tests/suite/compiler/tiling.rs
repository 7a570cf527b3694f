//! Tiles of any size give the same bits, count the same work, and move no more than they must.

use tensim_compiler::Pass;
use tensim_isa::Machine;
use tensim_testsuite::differential::{Subject, machine, preset, typical_with};
use tensim_testsuite::layers::{conv, gemm};

use super::{run, time, typical};

fn on_every_size(subject: &Subject) {
    let machines = [4, 16, 64, 256, 1024].map(|kib| typical_with(kib).unwrap());
    let builds: Vec<_> = machines.iter().map(|machine| (machine, &[][..])).collect();
    subject.check(&subject.inputs(7), &builds).unwrap();
}

fn i8_gemm(m: u64, n: u64, k: u64) -> String {
    format!(
        "input a: i8[{m}, {k}]\ninput b: i8[{k}, {n}]\noutput c: i8[{m}, {n}]
         c = convert(matmul(a, b), i8)"
    )
}

fn set(overrides: &[&str]) -> Machine {
    machine("typical", overrides).unwrap()
}

#[test]
fn the_dense_layer_at_odd_sizes() {
    for [m, k, n] in [[1, 1, 1], [67, 131, 29], [3, 1021, 257], [251, 17, 199]] {
        let defines = [("m", m), ("k", k), ("n", n)];
        on_every_size(
            &Subject::parse(include_str!("../../../../examples/dense.arr"), &defines).unwrap(),
        );
    }
}

#[test]
fn convolutions_at_odd_sizes() {
    let dilated =
        "input x: f32[2, 6, 19, 23]\ninput w: f32[9, 2, 3, 2]\noutput y: f32[2, 9, 19, 25]
                   y = conv(x, w, pad = 2, dilation = 2, groups = 3)";
    // One window alone is larger than 4 KiB, so it is split.
    let wide = "input x: f32[1, 2, 41, 43]\ninput w: f32[3, 2, 37, 39]\noutput y: f32[1, 3, 11, 11]
                y = conv(x, w, pad = 3)";
    let layers =
        [conv("", 37, 29, 13, 3, 1).1, conv("", 5, 47, 3, 7, 2).1, conv("", 33, 17, 65, 1, 2).1];
    for text in layers.iter().map(String::as_str).chain([dilated, wide]) {
        on_every_size(&Subject::parse(text, &[]).unwrap());
    }
}

#[test]
fn padded_and_folded_products_reach_the_matrix_unit_with_the_same_bits() {
    for (_, text) in [conv("", 40, 35, 3, 5, 2), conv("", 30, 14, 30, 3, 1), gemm("", 75, 91, 83)] {
        assert!(run(&text, &preset("tensor-core").unwrap()).matrix_utilization > 0.0, "{text}");
    }
}

#[test]
fn code_does_not_grow_with_the_tensors() {
    let size = |side| time(&gemm("", side, side, side).1, &typical(), &[]).instructions.r#static;
    let (small, large) = (size(1024), size(4096));
    assert!(large <= small * 3 / 2, "{small} instructions, then {large}");
}

#[test]
fn counters_add_up_whatever_the_bandwidth_and_the_buffers() {
    for (bandwidth, kib) in [1, 10, 1000].into_iter().flat_map(|b| [2, 8, 64].map(|k| (b, k))) {
        let ideal = ["dram.device=ideal".into(), format!("dram.bandwidth={bandwidth}")];
        let report =
            time(&i8_gemm(96, 96, 96), &typical_with(kib).unwrap().with(&ideal).unwrap(), &[]);
        for unit in report.units.values() {
            assert_eq!(unit.busy + unit.stalled + unit.idle, report.cycles);
        }
        assert!(report.cycles >= report.lower_bound_cycles);
    }
}

#[test]
fn idle_lanes_and_padding_are_not_work() {
    assert_eq!(
        time(&i8_gemm(5, 17, 3), &set(&["matrix.rows=16", "matrix.cols=16"]), &[]).macs,
        255
    );
    assert_eq!(
        time(&gemm("", 75, 91, 83).1, &preset("tensor-core").unwrap(), &[]).macs,
        75 * 91 * 83
    );
    let one = set(&["matrix.rows=1", "matrix.cols=1", "matrix.rate.i8=1", "vector.lanes=1"]);
    let report = time(&i8_gemm(2, 2, 3), &one, &[]);
    assert!(report.cycles >= 12 && report.matrix_utilization <= 1.0);
}

#[test]
fn what_fits_on_chip_crosses_dram_once() {
    let dram = run(&i8_gemm(96, 96, 96), &typical()).dram;
    assert_eq!((dram.read_bytes, dram.write_bytes), (18_432, 9_216));
    for batch in [1, 5] {
        let report = run(&i8_gemm(batch, 32, 64), &typical());
        assert_eq!((report.macs, report.dram.read_bytes), (batch * 2048, 2048 + batch * 64));
    }
}

#[test]
fn padding_is_never_read_from_dram() {
    assert_eq!(run(&conv("", 1, 3, 1, 3, 1).1, &typical()).dram.read_bytes, (9 + 9) * 2);
}

#[test]
fn huge_layers_compile_and_count_their_macs() {
    let gemm = gemm("", 20_000, 20_000, 20_000).1.replace("f16", "f32");
    let roomy = typical_with(16 * 1024).unwrap();
    assert_eq!(time(&gemm, &roomy, &[]).macs, 8_000_000_000_000);
    assert_eq!(time(&conv("", 16_384, 512, 4096, 1, 1).1, &roomy, &[]).macs, 1 << 44);
}

#[test]
fn a_sum_in_many_tiles_starts_once_and_short_tiles_do_not_collide() {
    let tiny = set(&["nbin.size=64", "sb.size=64", "nbout.size=16"]);
    run(&gemm("", 1, 1, 40).1, &tiny);
    run("input a: i32[3]\ninput b: i32[3]\noutput c: i32[3]\nc = a + b", &tiny);
}

#[test]
fn a_tile_may_lie_wholly_in_the_padding_of_a_reversed_image() {
    let tiny = set(&["nbin.size=128", "sb.size=128", "nbout.size=128"]);
    let start = "input x: f32[1, 1, 2, 2]; input w: f32[1, 1, 1, 1]; output y: f32[1, 1, 14, 14]";
    for window in ["maxpool(r, 1, pad = 6)", "conv(r, w, pad = 6)"] {
        run(&format!("{start}; let r = flip(flip(x, 2), 3); y = {window}"), &tiny);
    }
}

#[test]
fn a_stencil_whose_halo_cannot_fit_loads_each_read_on_its_own() {
    let start = "input x: f64[10, 11, 12]; output y: f64[10, 11, 12]; y = x";
    for (a, b) in [("x", "x"), ("y", "y"), ("x", "y")] {
        let reads = format!("{a}@[4, -4, -4] + {b}@[-4, 4, 4] * {b}@[4, 4, -4]");
        run(&format!("{start}; [4..6, 4..7, 4..8] y = {reads}"), &preset("diannao").unwrap());
    }
    let corners = "input x: f64[20, 21, 22]; output y: f64[20, 21, 22]; y = x
                   [4..16, 4..17, 4..18] y = y@[4, -4, -4] + y@[-4, 4, 4]";
    run(corners, &preset("diannao").unwrap());
}

#[test]
fn a_loop_moves_a_view_of_the_highest_rank() {
    let text = "input a: f32[3, 2, 2, 2, 2, 2, 2, 3]; output y: f32[3, 2, 2, 2, 2, 2, 2, 3]
                for i in 0..2 { y[i..i + 2] = flip(a[1 - i..3 - i], 7) + y[0..2] * a[i] }";
    run(text, &typical());
    run(text, &set(&["nbin.size=128", "sb.size=128", "nbout.size=128"]));
}

#[test]
fn buffers_too_small_for_one_element_are_named() {
    let subject = Subject::parse(&gemm("", 4, 4, 4).1, &[]).unwrap();
    let error = subject.compile(&set(&["nbin.size=4", "nbout.size=8"]), &[]).unwrap_err();
    assert!(error.contains("`y` cannot be tiled") && error.contains("> 4 bytes"), "{error}");
}

#[test]
fn constant_weights_are_packed_tile_by_tile() {
    let mut subject = Subject::parse(&gemm("", 40, 1001, 300).1, &[]).unwrap();
    let mut inputs = subject.inputs(3);
    subject.embed("w", &mut inputs);
    let machine = typical_with(8).unwrap();
    let symbols = subject.compile(&machine, &[]).unwrap().program.symbols;
    assert!(symbols.iter().any(|symbol| symbol.name == "w.packed"));
    let reports = subject.check(&inputs, &[(&machine, &[]), (&machine, &[Pass::Layout])]).unwrap();
    assert!(reports[0].cycles < reports[1].cycles);
}

#[test]
fn an_image_that_is_read_across_its_channels_is_stored_channels_last() {
    let text = "input x: f32[1, 24, 24, 256]\noutput y: f32[1, 24, 24, 256]
                let t = -transpose(x, (0, 3, 1, 2))
                y = abs(transpose(t, (0, 2, 3, 1)))";
    let (subject, machine) = (Subject::parse(text, &[]).unwrap(), typical_with(4).unwrap());
    let arrays = subject.compile(&machine, &[Pass::Fuse]).unwrap().source().arrays.clone();
    assert_eq!(
        arrays.values().find(|array| array.name == "t").unwrap().shape[..],
        [1, 24, 24, 256]
    );
    subject.check(&subject.inputs(3), &[(&machine, &[Pass::Fuse])]).unwrap();
}
