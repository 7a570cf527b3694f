//! What fusion keeps out of DRAM. `cases/fusion` has the dependence graphs and the reasons.

use tensim_compiler::Pass;
use tensim_sim::report::Report;
use tensim_testsuite::differential::{Subject, machine, typical_with};
use tensim_testsuite::layers::{examples, geometric_mean};

use super::{run, time, typical};

fn traffic(report: &Report) -> (u64, u64) {
    (report.dram.read_bytes, report.dram.write_bytes)
}

#[test]
fn a_chain_of_maps_moves_only_its_inputs_and_outputs() {
    let text = "input a: f32[300, 701]\ninput b: f32[300, 701]\ninput bias: f32[701]
                output y: f32[300, 701]
                let s = a + b
                let t = exp(s * 0.1) - a
                let u = max(t, s) + bias
                y = u * u + t";
    let array = 300 * 701 * 4;
    assert_eq!(traffic(&run(text, &typical())), (2 * array + 701 * 4, array));
}

#[test]
fn a_chain_that_starts_from_zero_reads_no_zeros() {
    let array = 300 * 701 * 4;
    for chain in ["var t: f32[300, 701]; t += a; t += b; y = t", "y += a * b", "y = max(a, y) - b"]
    {
        let text = format!("input a, b: f32[300, 701]\noutput y: f32[300, 701]\n{chain}");
        assert_eq!(traffic(&run(&text, &typical())), (2 * array, array), "{chain}");
    }
}

#[test]
fn the_minimum_counts_what_a_loop_walks_over() {
    let text = "input x: f32[50, 8]\noutput y: f32[50, 8]
                for i in 0..49 { y[i] = x[i] + x[i + 1] }";
    assert_eq!(run(text, &typical()).dram.minimum_bytes, (50 + 49) * 8 * 4);
    let text = "input table: f32[100, 8]\ninput rows: i32[10, 3]\noutput y: f32[10, 3, 8]
                for i in 0..10 { y[i] = table[rows[i]] }";
    assert_eq!(run(text, &typical()).dram.minimum_bytes, (2 * 30 * 8 + 30) * 4);
}

#[test]
fn the_minimum_counts_every_slice() {
    let slices: [fn(u64) -> String; 3] =
        [|i| format!("{i}"), |i| format!(".., {i}"), |i| format!("{i}..1200:300")];
    for (slice, count) in slices.into_iter().zip([1000, 300, 300]) {
        let lines = (0..count).map(|i| format!("y[{0}] = x[{0}] * {1}\n", slice(i), i + 2));
        let text = format!(
            "input x: f32[1200, 300]\noutput y: f32[1200, 300]\n{}",
            String::from_iter(lines)
        );
        let dram = run(&text, &typical()).dram;
        assert_eq!(dram.minimum_bytes, dram.read_bytes + dram.write_bytes, "{}", slice(1));
    }
}

#[test]
fn softmax_reads_its_rows_once_if_they_fit() {
    let text = "input x: f32[97, 3001]\noutput y: f32[97, 3001]\ny = softmax(x)";
    let array = 97 * 3001 * 4;
    assert_eq!(traffic(&run(text, &typical())), (array, array));
    assert!(traffic(&run(text, &typical_with(4).unwrap())).0 > array);
}

#[test]
fn the_shifted_reads_of_a_stencil_share_one_tile() {
    let text = "input a: f32[400, 400]\noutput b: f32[400, 400]
                [1..399, 1..399] b = a@(-1, 0) + a@(1, 0) + a@(0, -1) + a@(0, 1)";
    assert!(traffic(&run(text, &typical())).0 < 400 * 400 * 4 * 5 / 4);
}

#[test]
fn attention_and_chained_convolutions_store_only_their_outputs() {
    let attention = "input q: f32[4, 200, 64]\ninput k: f32[4, 200, 64]\ninput v: f32[4, 200, 64]
                     output y: f32[4, 200, 64]
                     y = matmul(softmax(matmul(q, transpose(k, (0, 2, 1)))), v)";
    assert_eq!(traffic(&run(attention, &typical())).1, 4 * 200 * 64 * 4);
    let convs = "input x: f32[1, 8, 96, 96]\ninput v: f32[16, 8, 3, 3]\ninput w: f32[8, 16, 3, 3]
                 output y: f32[1, 8, 96, 96]
                 y = conv(relu(conv(x, v, pad = 1)), w, pad = 1)";
    // On an array that 8 filters do not fill, each is faster alone and transposed.
    let narrow = machine("typical", &["matrix.cols=8"]).unwrap();
    assert_eq!(traffic(&run(convs, &narrow)).1, 8 * 96 * 96 * 4);
    let pooled =
        "input x: f32[1, 8, 96, 96]\ninput w: f32[32, 8, 3, 3]\noutput y: f32[1, 32, 48, 48]
                  y = maxpool(conv(x, w, pad = 1), size = 2, stride = 2)";
    assert_eq!(traffic(&run(pooled, &typical())).1, 32 * 48 * 48 * 4);
}

#[test]
fn a_small_array_stays_on_chip_between_layers() {
    let text = "input a: f32[64, 64]\noutput y: f32[64, 64]\nvar t: f32[64, 64]
                t = a
                for step in 0..20 { t = 0.5 * transpose(t) + 1 }
                y = t";
    assert_eq!(traffic(&run(text, &typical())), (64 * 64 * 4, 64 * 64 * 4));
}

#[test]
fn temporaries_share_dram_by_liveness() {
    let chain: String = (1..=8).map(|n| format!("let t{n} = t{} + 1\n", n - 1)).collect();
    let text = format!("input t0: f32[1024, 1024]\noutput y: f32[1024, 1024]\n{chain}y = -t8");
    let compiled = Subject::parse(&text, &[]).unwrap().compile(&typical(), &Pass::ALL).unwrap();
    assert!(compiled.program.needs.bytes[0] <= 4 * (4 << 20));
}

#[test]
fn the_examples_gain_nearly_twofold_and_none_loses() {
    let gains = examples().unwrap().into_iter().map(|(name, text)| {
        let off = time(&text, &typical(), &[Pass::Fuse, Pass::Contract]).cycles;
        let on = time(&text, &typical(), &[]).cycles;
        assert!(on <= off, "{name}: {on} > {off}");
        off as f64 / on as f64
    });
    let mean = geometric_mean(&gains.collect::<Vec<_>>());
    assert!(mean >= 1.9, "{mean}");
}

/// Fused, it could skip work and bytes that the lower bound counts.
#[test]
fn a_window_with_gaps_is_not_fused_with_its_input() {
    for (window, side, layers) in
        [("stride = 2", 15, 1), ("stride = 3", 10, 2), ("stride = 3, dilation = 2", 10, 2)]
    {
        let text = format!(
            "input x: f32[4, 32, 30, 30]; input w: f32[8, 32, 2, 2]
             output y: f32[4, 8, {side}, {side}] = conv(-x, w, {window})"
        );
        assert_eq!(run(&text, &typical()).layers.len(), layers, "{window}");
    }
}
