use super::*;
use crate::instr::{Field, Int, Source, TABLE, TReg};
use crate::op::Numbered;
use crate::{BinaryOp, Descriptor, Instr, UnaryOp};

const T: [TReg; 3] = [TReg(0), TReg(1), TReg(2)];

fn with_op<R>(instr: Instr, tensors: &[Descriptor], then: impl Fn(&Op) -> R) -> R {
    then(&Op::resolve(&instr, &Numbered { tensors, scalars: &[] }).unwrap().unwrap())
}

/// Of the first three tensors, and then `rest`.
fn product<const N: usize>(mnemonic: &str, acc: bool, rest: [Field; N]) -> Instr {
    let row = TABLE.iter().find(|row| row.mnemonic == mnemonic).unwrap();
    let fields = [acc.into(), crate::Arithmetic::Fused.into()]
        .into_iter()
        .chain(T.map(Field::from))
        .chain(rest);
    Instr::from_fields(row, fields.collect()).unwrap()
}

fn machine(overrides: &[&str]) -> Machine {
    Machine::default().with(overrides).unwrap()
}

fn with_gemm<R>(dtype: DType, [batch, m, n, k]: [u64; 4], then: impl Fn(&Op) -> R) -> R {
    let tensors = [
        Descriptor::dense(Memory::NBout, 0, dtype.accumulator(), &[batch, m, n]),
        Descriptor::dense(Memory::NBin, 0, dtype, &[batch, m, k]),
        Descriptor::dense(Memory::Sb, 0, dtype, &[batch, k, n]),
    ];
    with_op(product("gemm", true, []), &tensors, then)
}

fn gemm(machine: &Machine, dtype: DType, sizes: [u64; 4]) -> Cost {
    with_gemm(dtype, sizes, |op| cycles(machine, op))
}

/// 3 × 3 filters over 12 × 12 inputs: 100 output positions.
fn conv(machine: &Machine, channels: u64, filters: u64, groups: u64) -> u64 {
    let tensors = [
        Descriptor::dense(Memory::NBout, 0, DType::F32, &[1, filters, 10, 10]),
        Descriptor::dense(Memory::NBin, 0, DType::F16, &[1, channels, 12, 12]),
        Descriptor::dense(Memory::Sb, 0, DType::F16, &[filters, channels / groups, 3, 3]),
    ];
    let [steps, pad] = [[Int::constant(1); 2].into(), [Int::constant(0); 4].into()];
    let conv = product(
        "conv",
        false,
        [Field::clone(&steps), pad, steps, Int::constant(groups as i64).into()],
    );
    with_op(conv, &tensors, |op| cycles(machine, op).busy)
}

#[test]
fn typical_runs_large_products_at_its_peak() {
    for dataflow in ["ws", "os", "is"] {
        let machine = machine(&[&format!("matrix.dataflow={dataflow}")]);
        for (dtype, peak) in [(DType::F16, 1024), (DType::I8, 2048), (DType::F64, 64)] {
            assert_eq!(peak_macs(&machine, Unit::Matrix, dtype), peak as f64);
            assert_eq!(gemm(&machine, dtype, [2, 128, 256, 512]).busy, 2 * 128 * 256 * 512 / peak);
        }
    }
}

#[test]
fn overlap_pays_fill_and_drain_once() {
    // 50 × 20 by 20 × 9 on 8 × 4, as (folds, streamed, fill and drain).
    let cases = [("ws", 9, 50, 18), ("is", 39, 9, 18), ("os", 21, 20, 10), ("tree", 9, 50, 3)];
    for (dataflow, folds, streamed, fill) in cases {
        let dataflow = format!("matrix.dataflow={dataflow}");
        let overlapped = machine(&["matrix.rows=8", "matrix.cols=4", &dataflow]);
        let plain = overlapped.with(&["matrix.overlap=false"]).unwrap();
        let cost = |machine| gemm(machine, DType::F16, [1, 50, 9, 20]);
        assert_eq!(cost(&overlapped), Cost { busy: folds * streamed, latency: fill });
        assert_eq!(cost(&plain), Cost { busy: folds * (streamed + fill), latency: 0 });
    }
}

#[test]
fn arrays_take_whole_folds_and_share_the_stream_of_those_left_over() {
    let four = machine(&["matrix.count=4", "nbout.width=1KiB"]);
    assert_eq!(peak_macs(&four, Unit::Matrix, DType::F16), 4096.0);
    let busy =
        |machine: &Machine, folds: u64| gemm(machine, DType::F16, [1, 200, 32 * folds, 32]).busy;
    assert_eq!([1, 2, 3, 4, 5, 8].map(|folds| busy(&four, folds)), [50, 100, 150, 200, 250, 400]);
    // Each array of a team has to load the whole fold.
    let slow = four.with(&["matrix.min_fold=80"]).unwrap();
    assert_eq!([1, 2, 3, 5].map(|folds| busy(&slow, folds)), [80, 100, 200, 280]);
    // Under `os` the stream is a sum.
    let os = four.with(&["matrix.dataflow=os"]).unwrap();
    assert_eq!(
        [32, 128, 160].map(|n| gemm(&os, DType::F16, [1, 32, n, 200]).busy),
        [200, 200, 400]
    );
}

#[test]
fn arrays_share_the_width_of_a_scratchpad() {
    // Each takes 128 B of sums a cycle, of NBout's 256.
    let busy = |count| gemm(&machine(&[count]), DType::F16, [1, 256, 64, 64]).busy;
    assert_eq!(["matrix.count=1", "matrix.count=2", "matrix.count=4"].map(busy), [1024, 512, 512]);
}

#[test]
fn a_narrow_memory_sets_the_pace() {
    // 2 × 2 folds: the inputs pass twice, the weights once, and the sums twice each way.
    let cases = [(Memory::NBin, 2 * 8192), (Memory::Sb, 8192), (Memory::NBout, 2 * 16384)];
    for (memory, bytes) in cases {
        let machine = machine(&[&format!("{memory}.width=4")]);
        assert_eq!(gemm(&machine, DType::F16, [1, 64, 64, 64]).busy, bytes / 4);
        let narrow = with_gemm(DType::F16, [1, 64, 64, 64], |op| narrow_memory(&machine, op));
        assert_eq!(narrow, Some(memory));
    }
}

#[test]
fn diannao_is_just_wide_enough_for_its_trees() {
    let diannao = Machine::preset("diannao").unwrap();
    assert_eq!(gemm(&diannao, DType::I16, [1, 8, 32, 64]), Cost { busy: 64, latency: 8 });
}

#[test]
fn short_folds_and_start_up_cost_what_the_machine_says() {
    let machine = machine(&["matrix.min_fold=9", "matrix.startup=100", "matrix.latency=6"]);
    assert_eq!(gemm(&machine, DType::F16, [1, 2, 64, 64]), Cost { busy: 136, latency: 100 });
}

#[test]
fn convolutions_fold_by_mapping_and_group() {
    assert_eq!(conv(&machine(&[]), 3, 32, 1), 100);
    assert_eq!(conv(&machine(&["matrix.conv=per-tap"]), 3, 32, 1), 900);
    assert_eq!(conv(&machine(&[]), 16, 16, 16), 1600);
}

#[test]
fn per_tap_pays_the_shortest_fold_on_each_step_of_each_row() {
    let machine = machine(&["matrix.conv=per-tap", "matrix.min_fold=3", "matrix.rows=4"]);
    assert_eq!(conv(&machine, 3, 32, 1), 9 * 10 * (4 + 4 + 3));
}

#[test]
fn vector_work_is_limited_by_lanes_rates_and_widths() {
    let machine = machine(&[]);
    let busy = |dtype, instr| {
        let tensor = Descriptor::dense(Memory::NBout, 0, dtype, &[640]);
        with_op(instr, &[tensor], |op| cycles(&machine, op).busy)
    };
    let (dst, x) = (T[0], Source::Tensor(T[0]));
    let add = || Instr::Binary { op: BinaryOp::Add, dst, a: x, b: x };
    assert_eq!(busy(DType::F16, add()), 10);
    assert_eq!(busy(DType::F32, add()), 20);
    assert_eq!(busy(DType::F32, Instr::Unary { op: UnaryOp::Exp, dst, src: dst }), 40);
}

#[test]
fn rates_are_exact_and_huge_counts_saturate() {
    assert_eq!((cycles_at(3, 0.1), cycles_at(3, 2.0)), (30, 2));
    assert_eq!(cycles_at((1 << 60) + 1, 0.25), (1 << 62) + 4);
    assert_eq!(gemm(&machine(&[]), DType::F64, [1, 1 << 29, 1 << 29, 1 << 29]).busy, u64::MAX);
}

#[test]
fn energy_counts_macs_and_bytes() {
    let machine = machine(&["nbin.size=8KiB", "sb.size=32KiB", "nbout.size=8KiB"]);
    let energy = with_gemm(DType::F16, [1, 10, 32, 32], |op| energy(&machine, op));
    assert_eq!(energy.unit, 10240.0 * (1.1 + 0.9));
    assert_eq!(energy.memories, [0.0, 640.0 * 1.25, 2048.0 * 2.5, 2.0 * 1280.0 * 1.25]);
}

#[test]
fn energy_at_7_nm_is_near_jouppis() {
    let near = |picojoules: f64, published: f64| (picojoules / published - 1.0).abs() < 0.1;
    for (size, per_word) in [("8KiB", 7.5), ("32KiB", 8.5), ("1MiB", 14.0)] {
        let machine = machine(&["process=7nm", &format!("sb.size={size}")]);
        assert!(near(8.0 * byte_energy(&machine, Memory::Sb), per_word), "{size}");
    }
    let machine = machine(&["process=7nm"]);
    for (dtype, per_mac) in [(DType::F16, 0.34 + 0.38), (DType::F32, 1.31 + 0.38)] {
        let energy = with_gemm(dtype, [1, 10, 32, 32], |op| energy(&machine, op));
        assert!(near(energy.unit / 10240.0, per_mac), "{dtype}");
    }
}

#[test]
fn a_byte_of_a_large_sram_costs_less_than_one_of_hbm() {
    for (process, most) in [("process=45nm", 0.4), ("process=7nm", 0.06)] {
        let machine = machine(&[process, "sb.size=16MiB", "l2.size=16MiB", "dram.device=hbm2"]);
        let [small, large, hbm] =
            [Memory::NBin, Memory::Sb, Memory::Dram].map(|it| byte_energy(&machine, it));
        assert!(small < large && large < most * hbm, "{process}: {small} {large} {hbm}");
        assert_eq!(l2_energy(&machine), large);
    }
}

/// A 64 × 256 by 256 × 64 product in f16, whose right factor has `companions` of the given types.
fn with_companions<R>(
    elements: DType,
    companions: [Option<DType>; 2],
    then: impl Fn(&Op) -> R,
) -> R {
    let kept = if companions[1].is_some() { 128 } else { 256 };
    let mut tensors = vec![
        Descriptor::dense(Memory::NBout, 0, DType::F32, &[64, 64]),
        Descriptor::dense(Memory::NBin, 0, DType::F16, &[64, 256]),
        Descriptor::dense(Memory::Sb, 0, elements, &[kept, 64]),
    ];
    let [scale, index] = [(companions[0], 8), (companions[1], kept)].map(|(dtype, rows)| {
        tensors.push(Descriptor::dense(Memory::Sb, 0, dtype?, &[rows, 64]));
        Some(Source::Tensor(TReg(tensors.len() as u8 - 1)))
    });
    with_op(
        product("gemm", false, [None, None, scale, None, index].map(Field::from)),
        &tensors,
        then,
    )
}

#[test]
fn only_a_unit_with_the_pattern_gains_from_sparsity() {
    let busy = |sparsity: &str, index| {
        let machine = machine(&[&format!("matrix.sparsity=[{sparsity}]")]);
        with_companions(DType::F16, [None, index], |op| cycles(&machine, op).busy)
    };
    let dense = busy("any", None);
    assert_eq!(
        ["", "'1:4'", "'2:4'", "any"].map(|it| busy(it, Some(DType::U2))),
        [dense, dense, dense / 2, dense / 2]
    );
}

#[test]
fn scales_and_indices_count_among_the_bytes_that_a_product_reads() {
    let machine = Machine::default();
    let bytes = |elements, companions| {
        let picojoules = with_companions(elements, companions, |op| energy(&machine, op));
        (picojoules.memories[Memory::Sb as usize] / byte_energy(&machine, Memory::Sb)).round()
            as u64
    };
    assert_eq!(bytes(DType::F16, [None, None]), 256 * 64 * 2);
    assert_eq!(bytes(DType::I4, [Some(DType::F16), None]), 256 * 64 / 2 + 8 * 64 * 2);
    assert_eq!(bytes(DType::F16, [None, Some(DType::U2)]), 128 * 64 * 2 + 128 * 64 / 4);
}
