//! Faults that users of similar simulators have met, as far as assembly can show them.

use tensim_isa::{Memory, Tensor, Unit};

use super::{Case, gemm, machine};

fn floats((_, tensor): &(String, Tensor)) -> Vec<f32> {
    tensor.bits().map(|bits| f32::from_bits(bits as u32)).collect()
}

/// `y = x · w` in i8 on 96 × 96 matrices, in output tiles of `tile` × `tile`.
fn tiled_gemm(tile: u64) -> String {
    format!(
        ".input x: i8[96, 96]
         .input w: i8[96, 96]
         .output y: i8[96, 96]
         .equ T = {tile}
                tensor.i8 t0, nbin[0], (T, 96)
                tensor.i8 t1, sb[0], (96, T)
                tensor.i32 t2, nbout[0], (T, T)
                tensor.i8 t3, nbout[4 * T * T], (T, T)
                move.i64 r1, 0
         row:   tensor.i8 t4, dram[x + r1], (T, 96)
                loadv.nbin.dram t0, t4
                move.i64 r2, 0
         tile:  tensor.i8 t5, dram[w + r2], (96, T), (96, 1)
                loadv.sb.dram t1, t5
                gemm t2, t0, t1
                convert.i8.i32 t3, t2
                add.i64 r3, r1, r2
                tensor.i8 t6, dram[y + r3], (T, T), (96, 1)
                storev.dram.nbout t6, t3
                add.i64 r2, r2, T
                less.i64 r4, r2, 96
                branch r4, tile
                add.i64 r1, r1, 96 * T
                less.i64 r4, r1, 96 * 96
                branch r4, row
                halt"
    )
}

#[test]
fn counters_add_up_at_any_bandwidth_and_buffer_size() {
    for (size, tile) in [(2, 16), (8, 32), (64, 96)] {
        let cycles = [1, 10, 1000].map(|bandwidth| {
            let [nbin, sb, nbout] =
                Memory::SCRATCHPADS.map(|memory| format!("{memory}.size={size}KiB"));
            let dram = format!("dram={{device: ideal, bandwidth: {bandwidth}}}");
            let report = Case::new(&tiled_gemm(tile), machine(&[&nbin, &sb, &nbout, &dram])).time();
            assert_eq!((report.macs, report.dram.minimum_bytes), (96 * 96 * 96, 3 * 96 * 96));
            assert_eq!(report.scratchpads[&Memory::NBout].extent_bytes, 5 * tile * tile);
            report.cycles
        });
        assert!(cycles[0] > cycles[1] && cycles[1] > cycles[2], "{cycles:?}");
    }
}

#[test]
fn a_product_that_fits_moves_each_byte_once() {
    let dram = Case::new(&tiled_gemm(96), machine(&[])).time().dram;
    assert_eq!((dram.read_bytes, dram.write_bytes), (18_432, 9_216));
}

#[test]
fn one_multiplier_does_one_mac_a_cycle() {
    for dataflow in ["ws", "os", "is", "tree"] {
        for overlap in [true, false] {
            let array =
                format!("matrix={{rows: 1, cols: 1, dataflow: {dataflow}, overlap: {overlap}}}");
            let report = Case::new(&gemm("f16", [2, 2, 3]), machine(&[&array])).time();
            assert!(report.units[&Unit::Matrix].busy >= 12, "{array}");
        }
    }
}

#[test]
fn utilisation_is_against_each_types_own_peak() {
    for (ty, cycles_at_peak) in [("f16", 256), ("i8", 128)] {
        let report = Case::new(&gemm(ty, [64; 3]), machine(&[])).time();
        assert_eq!(report.lower_bound_cycles, cycles_at_peak);
        assert_eq!(report.matrix_utilization, cycles_at_peak as f64 / report.cycles as f64);
    }
}

#[test]
fn idle_lanes_are_not_work() {
    let machine = machine(&["matrix.rows=16", "matrix.cols=16"]);
    assert_eq!(Case::new(&gemm("f16", [5, 17, 3]), machine).time().macs, 255);
}

#[test]
fn weights_are_read_once_whatever_the_batch() {
    for (batch, macs) in [(1, 2_048), (5, 10_240)] {
        let weights =
            "tensor.i8 t4, dram[w], (64, 32)\ntensor.i8 t5, sb[0], (64, 32)\nloadv.sb.dram t5, t4";
        let text = format!(".input w: i8[64, 32]\n{weights}\n{}", gemm("i8", [batch, 32, 64]));
        let report = Case::new(&text, machine(&[])).time();
        assert_eq!((report.macs, report.dram.read_bytes), (macs, 2_048));
    }
}

#[test]
fn huge_products_are_counted_exactly() {
    let machine = machine(&["nbin.size=6GiB", "sb.size=6GiB", "nbout.size=32GiB"]);
    let report = Case::new(&gemm("f32", [20_000; 3]), machine.clone()).time();
    assert_eq!((report.macs, report.lower_bound_cycles), (8_000_000_000_000, 31_250_000_000));
    let conv = "tensor.f32 t0, nbin[0], (1, 4096, 512, 512)
                tensor.f32 t1, sb[0], (16384, 4096, 1, 1)
                tensor.f32 t2, nbout[0], (1, 16384, 512, 512)
                conv t2, t0, t1
                halt";
    assert_eq!(Case::new(conv, machine).time().macs, 1 << 44);
}

#[test]
fn a_sum_waits_for_its_load() {
    let text = ".input x: f32[4]
                .output y: f32[1]
                tensor.f32 t0, dram[x], (4)
                tensor.f32 t1, nbin[0], (4)
                tensor.f32 t2, nbout[0], (1)
                tensor.f32 t3, dram[y], (1)
                loadv.nbin.dram t1, t0
                reduce.sum t2, t1
                storev.dram.nbout t3, t2
                halt";
    let machine = machine(&["dram={device: ideal, bandwidth: 1, latency: 100}"]);
    let run = Case::new(text, machine).run(&[&[1.0, 2.0, 3.0, 4.0]]);
    assert_eq!(floats(&run.outputs[0]), [10.0]);
    // The load takes 16 + 100 cycles, and the sum issues one cycle after it.
    let vector = run.report.units[&Unit::Vector];
    assert_eq!((vector.stalled, vector.stalls.data), (115, 115));
}

#[test]
fn an_overwrite_waits_for_the_store() {
    let text = ".output first: f32[2]
                .output second: f32[2]
                tensor.f32 t0, nbout[0], (2)
                tensor.f32 t1, dram[first], (2)
                tensor.f32 t2, dram[second], (2)
                fill t0, 7
                storev.dram.nbout t1, t0
                fill t0, 9
                storev.dram.nbout t2, t0
                halt";
    let run = Case::new(text, machine(&["dram={device: ideal, bandwidth: 1}"])).run(&[]);
    assert_eq!(run.outputs.iter().map(floats).collect::<Vec<_>>(), [[7.0; 2], [9.0; 2]]);
    assert!(run.report.units[&Unit::Vector].stalls.buffer >= 8);
}
