//! Every instruction set of this host against the reference, bit for bit, on random operations.

use std::sync::LazyLock;

use fastrand::Rng;
use pulp::Arch;
use tensim_isa::instr::{Field, Int, Source, TABLE, TReg, Value};
use tensim_isa::num::Scaled;
use tensim_isa::op::Operand::{self, Scalar, Tensor};
use tensim_isa::{
    ArgOp, Arithmetic, BinaryOp, Companion, Companions, CompareOp, DType, Descriptor, Instr,
    Machine, Memory, Number, Op, ReduceOp, Round, UnaryOp, Window, num,
};

use super::Kernels;
use crate::exec::copy::copy;
use crate::exec::memory::Memories;
use crate::exec::reference;
use crate::exec::view::{Layout, View, ViewMut, indices};

const SIZE: u64 = 1 << 24;

// An `Op` is given its operands, so these only complete an `Instr`.
const T: TReg = TReg(0);
const S: Source = Source::Tensor(T);
const ONE: Int = Int::constant(1);
const ZERO: Value = Value::Imm(Number::ZERO);
const FILL: Instr = Instr::Fill { dst: T, value: ZERO };

const TENSOR_CORES: [&str; 8] =
    ["volta", "ampere", "ada", "hopper", "n1f10", "n7f19", "n128f28", "n3f48"];

fn levels() -> Vec<Arch> {
    let mut levels = vec![Arch::Scalar, Arch::new()];
    #[cfg(target_arch = "x86_64")]
    levels.extend(pulp::x86::V3::try_new().map(Arch::V3));
    levels
}

fn pick<T: Copy>(rng: &mut Rng, all: &[T]) -> T {
    all[rng.usize(..all.len())]
}

fn dtype(rng: &mut Rng, wanted: impl Fn(DType) -> bool) -> DType {
    let favoured = DType::ALL.into_iter().chain([DType::F32, DType::F32, DType::F16, DType::I32]);
    pick(rng, &favoured.filter(|&dtype| wanted(dtype)).collect::<Vec<_>>())
}

/// One in `rarity` is an edge or any bits at all, so that long sums are not all NaN.
fn element(rng: &mut Rng, dtype: DType, rarity: u32) -> u64 {
    let edges = [0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, 0.5, -2.5, 127.5, 464.0];
    let value = match (rng.u32(..2 * rarity), dtype.is_float()) {
        (0, true) => pick(rng, &edges),
        (0, false) => return num::wrap(rng.i64(-3..9), dtype),
        (1, _) | (_, false) => return num::wrap(rng.i64(..), dtype),
        _ => (rng.f64() - 0.5) * 6.0,
    };
    Number::Float(value).to_bits(dtype).unwrap()
}

/// Dense, or with gaps, turned, reversed and (unless it is to be written) broadcast.
fn tensor(rng: &mut Rng, memory: Memory, dtype: DType, shape: &[u64], written: bool) -> Descriptor {
    let mut tensor =
        Descriptor::dense(memory, pick(rng, &[0, 8, SIZE / 4, SIZE / 2]), dtype, shape);
    let (mut order, wild): (Vec<_>, _) = ((0..shape.len()).rev().collect(), rng.bool());
    if wild {
        rng.shuffle(&mut order);
    }
    let mut stride = if wild { rng.u64(1..3) } else { 1 };
    for dim in order {
        let step = match rng.u8(..6) {
            0 if !written => 0,
            1 if wild => {
                tensor = tensor.skipping((shape[dim].saturating_sub(1) * stride) as i64).unwrap();
                -(stride as i64)
            }
            _ => stride as i64,
        };
        tensor.strides[dim] = step;
        stride *= shape[dim].max(1) + pick(rng, &[0, 0, 0, 3]);
    }
    tensor
}

/// A valid sparse index: the terms of a group lie together, from a place that varies with the sum.
fn position(op: &Op<'_>, index: &[usize]) -> u64 {
    let (term, pattern) = (index[op.summed_axis(1)] as u64, op.sparsity);
    let group = term / pattern.kept();
    let spare =
        pattern.group().min(op.depth() - group * pattern.group()).saturating_sub(pattern.kept());
    (index.iter().sum::<usize>() as u64 - term + group) % (spare + 1) + term % pattern.kept()
}

/// The reference has its memories in one piece; the kernels have theirs in small blocks at times.
fn compare(rng: &mut Rng, op: Op<'_>, rarity: u32) {
    static MACHINE: LazyLock<Machine> = LazyLock::new(Machine::default);
    op.check_anywhere_on(&MACHINE).unwrap();
    let (seed, share) = (rng.u64(..), pick(rng, &[1, u64::MAX]));
    let result = |block: u64, arch: Option<Arch>| {
        let (rng, mut memories) =
            (&mut Rng::with_seed(seed), Memories::new([SIZE; 4], 1, block as usize));
        for dst in op.uses().map(|it| it.tensor).filter(|tensor| !tensor.is_empty()) {
            let filled = memories.bind(&Op::new(&FILL, dst, &[]), |mut bound| {
                let is_index = op
                    .companion(Companion::Index)
                    .is_some_and(|it| std::ptr::eq(op.source(it), dst));
                for index in indices(&bound.dst.layout.shape) {
                    let bits = if is_index {
                        position(&op, &index)
                    } else {
                        element(rng, dst.dtype, rarity)
                    };
                    bound.dst.set(&index, bits);
                }
                Ok(())
            });
            filled.unwrap();
        }
        let outcome = memories.bind(&op, |mut bound| {
            match arch {
                Some(arch) => Kernels { share, ..Kernels::new(arch) }.run(&op, &mut bound),
                None => reference::run(&op, &mut bound),
            }
            Ok(())
        });
        // All of the span, to see that the gaps in `dst` are left alone.
        let span = op.dst.span();
        let dst =
            &Descriptor::dense(op.dst.memory, span.start, DType::U8, &[span.end - span.start]);
        let mut bytes = Vec::new();
        let read = memories.bind(&Op::new(&FILL, dst, &[]), |bound| {
            bytes.extend_from_slice(&bound.dst.bytes[..dst.elements() as usize]);
            Ok(())
        });
        outcome.and(read).map(|()| bytes)
    };
    let expected = result(SIZE, None);
    for arch in levels() {
        let block = if rng.u8(..4) == 0 { 1001 } else { SIZE };
        assert!(
            result(block, Some(arch)) == expected,
            "{arch:?} with blocks of {block} differs on {op:#?}"
        );
    }
}

fn shape(rng: &mut Rng) -> Vec<u64> {
    let mut shape: Vec<_> = (0..rng.usize(..4)).map(|_| rng.u64(1..5)).collect();
    if let Some(len) = shape.last_mut() {
        *len = pick(rng, &[1, 7, 16, 37, 70, 1100]).min(if *len == 1 { 1100 } else { 70 });
    }
    if rng.bool() {
        rng.shuffle(&mut shape);
    }
    shape
}

fn window(rng: &mut Rng) -> (Window, [u64; 2], [u64; 2]) {
    loop {
        let mut pair = |most: &[u64]| [pick(rng, most), pick(rng, most)];
        let (size, stride, dilation) = (pair(&[1, 2, 3]), pair(&[1, 1, 2, 3]), pair(&[1, 1, 2]));
        let (before, after, input) =
            (pair(&[0, 0, 1, 3]), pair(&[0, 0, 2]), pair(&[1, 4, 7, 19, 40]));
        let window = match rng.u8(..8) {
            0 => Window { size: [1; 2], stride: [1; 2], dilation, before: [0; 2], after: [0; 2] },
            _ => Window { size, stride, dilation, before, after },
        };
        if let (Some(rows), Some(columns)) =
            (window.outputs(0, input[0]), window.outputs(1, input[1]))
        {
            return (window, input, [rows, columns]);
        }
    }
}

#[test]
fn elementwise_operations() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..4000 {
        let (shape, any, other) = (shape(rng), dtype(rng, |_| true), dtype(rng, |_| true));
        let (float, integer) = (dtype(rng, DType::is_float), dtype(rng, DType::is_integer));
        let (kind, wide) = (rng.u8(..14), dtype(rng, |it| it.is_float() && it.computes()));
        let quantised = dtype(rng, |it| num::can_quantize(wide, it));
        let [to, first, second, third] = match kind {
            0..=2 => [other, any, float, float],
            3 => [quantised, wide, wide, quantised],
            4 => [wide, integer, wide, integer],
            5 => [any, DType::Bool, any, any],
            6 => [DType::Bool, any, any, any],
            _ => [any; 4],
        };
        let dst = &tensor(rng, Memory::NBout, to, &shape, true);
        let [src, b, c] =
            &[first, second, third].map(|dtype| match pick(rng, &[Memory::NBin, Memory::NBout]) {
                _ if dtype == to && rng.u8(..4) == 0 => dst.clone(),
                memory => tensor(rng, memory, dtype, &shape, false),
            });
        let [a, b, c] = [src, b, c].map(|tensor| match rng.u8(..4) {
            0 => Scalar(tensor.dtype, element(rng, tensor.dtype, 4)),
            _ => Tensor(tensor),
        });
        let round = if rng.bool() { Round::Even } else { pick(rng, &Round::ALL) };
        let (unary, binary) = (pick(rng, &UnaryOp::ALL), pick(rng, &BinaryOp::ALL));
        let (src, affine) = (Tensor(src), (kind == 0).then_some(S));
        let (instr, sources): (_, &[Operand]) = match kind {
            0..=2 => {
                let (from, sat, [scale, bias]) = (first, rng.bool(), [affine; 2]);
                let convert = Instr::Convert { to, from, round, sat, dst: T, src: T, scale, bias };
                (convert, if kind == 0 { &[src, b, c] } else { &[src] })
            }
            3 => (Instr::Quantize { dst: T, src: T, scale: S, zero: S }, &[src, b, c]),
            4 => (Instr::Dequantize { dst: T, src: T, scale: S, zero: S }, &[src, b, c]),
            5 | 6 | 12.. if !any.computes() => continue,
            5 => (Instr::Select { dst: T, cond: T, a: S, b: S }, &[src, b, c]),
            6 => (Instr::Compare { op: pick(rng, &CompareOp::ALL), dst: T, a: S, b: S }, &[a, b]),
            7 | 8 if unary.accepts(any) => (Instr::Unary { op: unary, dst: T, src: T }, &[src]),
            12.. if any != DType::Bool => (Instr::Fma { dst: T, a: S, b: S, c: S }, &[a, b, c]),
            9.. if binary.accepts(any) => {
                (Instr::Binary { op: binary, dst: T, a: S, b: S }, &[a, b])
            }
            _ if rng.bool() => (Instr::MoveV { dst: T, src: T }, &[src]),
            _ => (FILL, &[Scalar(any, element(rng, any, 2))]),
        };
        compare(rng, Op::new(&instr, dst, sources), 2);
    }
}

/// The reference's operands are staged by the same copies, so these are checked on their own.
#[test]
fn strided_copies() {
    let rng = &mut Rng::with_seed(4);
    for _ in 0..300 {
        let (dtype, shape) =
            (dtype(rng, |it| !it.is_packed()), [2, rng.u64(1..40), rng.u64(1..80)]);
        let [dst, src] = [true, false].map(|written| {
            let tensor = tensor(rng, Memory::Dram, dtype, &shape, written);
            let span = tensor.span();
            let bytes: Vec<_> = span.clone().map(|_| rng.u8(..)).collect();
            (Layout::new(&tensor, span.start as usize), bytes)
        });
        let (layout, src) = (&dst.0, View { layout: &src.0, bytes: &src.1 });
        let (mut copied, mut expected) = (dst.1.clone(), dst.1);
        copy(&mut ViewMut { layout, bytes: &mut copied }, src);
        for index in indices(&layout.shape) {
            ViewMut { layout, bytes: &mut expected }.set(&index, src.get(&index));
        }
        assert!(copied == expected, "{layout:?} from {:?}", src.layout);
    }
}

#[test]
fn reductions_and_pools() {
    let rng = &mut Rng::with_seed(2);
    for _ in 0..500 {
        let (op, acc) = (pick(rng, &ReduceOp::ALL), rng.bool());
        let from = dtype(rng, |dtype| op.combiner().accepts(dtype));
        let to = dtype(rng, |dtype| dtype.holds(from));
        let (window, [rows, columns], [down, across]) = window(rng);
        let (whole, is_pool) = (shape(rng), rng.bool());
        let kept = whole.iter().map(|&len| if rng.bool() { len } else { 1 }).collect();
        let (input, output) = if is_pool {
            (vec![2, 2, rows, columns], vec![2, 2, down, across])
        } else {
            (whole, kept)
        };
        let (src, dst) = (
            &tensor(rng, Memory::NBout, from, &input, false),
            &tensor(rng, Memory::NBout, to, &output, true),
        );
        let ([size, stride, dilation], pad, fill) = ([[ONE; 2]; 3], [ONE; 4], None);
        let (instr, sources): (_, &[Operand]) = if is_pool {
            let pool = Instr::Pool { op, acc, dst: T, src: T, size, stride, pad, dilation, fill };
            (pool, &[Tensor(src), Scalar(to, element(rng, to, 2))])
        } else {
            (Instr::Reduce { op, acc, dst: T, src: T }, &[Tensor(src)])
        };
        compare(rng, Op { window, ..Op::new(&instr, dst, sources) }, 40);
    }
}

#[test]
fn ramps_scans_and_searches() {
    let rng = &mut Rng::with_seed(5);
    for _ in 0..900 {
        let whole = Some(shape(rng)).filter(|shape| !shape.is_empty()).unwrap_or(vec![5000]);
        let op = pick(rng, &ReduceOp::ALL);
        let from = dtype(rng, |dtype| op.combiner().accepts(dtype));
        let to = dtype(rng, |dtype| dtype.holds(from));
        let (src, dst) = (
            Tensor(&tensor(rng, Memory::NBout, from, &whole, false)),
            &tensor(rng, Memory::NBout, to, &whole, true),
        );
        let [start, step] = [(); 2].map(|()| Scalar(to, element(rng, to, 4)));
        match rng.u8(..3) {
            0 if to != DType::Bool => {
                let iota = Instr::Iota { dst: T, start: ZERO, step: ZERO };
                compare(rng, Op::new(&iota, dst, &[start, step]), 1);
            }
            1 => {
                let column = [&whole[..whole.len() - 1], &[1]].concat();
                let column = tensor(rng, Memory::NBout, to, &column, false);
                let init = if rng.bool() { Tensor(&column) } else { start };
                let scan = Instr::Scan { op, dst: T, src: T, init: Some(S) };
                compare(rng, Op::new(&scan, dst, &[src, init]), 40);
            }
            _ => {
                let kept: Vec<_> =
                    whole.iter().map(|&len| if rng.bool() { len } else { 1 }).collect();
                let index = pick(rng, &[DType::I32, DType::I64, DType::U32]);
                let places = &tensor(rng, Memory::NBout, index, &kept, true);
                let search = Instr::ArgReduce { op: pick(rng, &ArgOp::ALL), dst: T, src: T };
                compare(rng, Op::new(&search, places, &[src]), 20);
            }
        }
    }
}

fn scaled(rng: &mut Rng) -> Scaled {
    let draw = || Scaled { elements: dtype(rng, |_| true), scales: dtype(rng, DType::is_float) };
    std::iter::repeat_with(draw).find(|it| it.is_valid()).unwrap()
}

#[test]
fn widening() {
    let rng = &mut Rng::with_seed(6);
    for _ in 0..600 {
        let mut whole = shape(rng);
        whole.push(pick(rng, &[1, 5, 32, 70, if whole.len() < 2 { 4500 } else { 33 }]));
        let (scaled, block) = (scaled(rng), pick(rng, &[1, 3, 16, 32, 2100, 9000]));
        let blocks =
            [&whole[..whole.len() - 1], &[whole[whole.len() - 1].div_ceil(block)]].concat();
        if whole.iter().product::<u64>() > 20_000 {
            continue;
        }
        let types = [dtype(rng, DType::is_float), dtype(rng, Scaled::takes_zero)];
        let dst = &tensor(rng, Memory::Sb, types[0], &whole, true);
        let sources = [(scaled.elements, &whole), (scaled.scales, &blocks), (types[1], &blocks)]
            .map(|(dtype, shape)| tensor(rng, Memory::NBin, dtype, shape, false));
        let widen = Instr::Widen { dst: T, src: T, scale: T, zero: None, block: ONE };
        let op = Op::new(&widen, dst, &sources.each_ref().map(Tensor)[..rng.usize(2..=3)]);
        compare(rng, Op { blocks: [block; 2], ..op }, 10);
    }
}

#[test]
fn products_on_one_thread_and_on_several() {
    rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap().install(products);
}

fn products() {
    let rng = &mut Rng::with_seed(3);
    for _ in 0..900 {
        let left = dtype(rng, |dtype| dtype != DType::Bool);
        let right = if left.is_float() {
            left
        } else {
            dtype(rng, |dtype| left.accumulator().holds(dtype) && dtype.bits() <= left.bits())
        };
        let acc = if rng.bool() {
            left.accumulator()
        } else {
            dtype(rng, |acc| acc.computes() && acc.holds(left) && acc.holds(right))
        };
        let (window, [rows, columns], [down, across]) = window(rng);
        let (batch, groups, channels, filters) =
            (rng.u64(1..3), pick(rng, &[1, 1, 2, 4]), rng.u64(1..4), pick(rng, &[1, 2, 3, 9]));
        let [m, n, k] = pick(
            rng,
            &[
                [1, 50, 9],
                [13, 64, 5],
                [8, 17, 0],
                [9, 5, 300],
                [530, 3, 2],
                [21, 1, 33],
                [16, 48, 4],
            ],
        );
        let is_conv = rng.bool();
        let mut shapes = if is_conv {
            let weights = vec![groups * filters, channels, window.size[0], window.size[1]];
            [
                vec![batch, groups * channels, rows, columns],
                weights,
                vec![batch, groups * filters, down, across],
            ]
        } else {
            [vec![batch, m, k], vec![batch, k, n], vec![batch, m, n]]
        };
        let (axes, depth) = if is_conv { ([1, 1], channels) } else { ([2, 1], k) };
        let scaled = [!is_conv || groups == 1, true]
            .map(|may| (may && rng.u8(..3) == 0).then(|| scaled(rng)));
        let blocks = [(); 2].map(|()| pick(rng, &[1, 2, 4, 16, 32, 40, 5000]));
        let sparsity = pick(rng, &["2:4", "2:4", "1:2", "2:3", "3:8"]).parse().unwrap();
        let (is_scaled, is_sparse) = (scaled != [None; 2], rng.u8(..3) == 0);
        let types = [0, 1].map(|it| scaled[it].map_or([left, right][it], |it| it.elements));
        let values = [0, 1].map(|it| scaled[it].map_or(types[it], Scaled::values));
        let adds = |acc: DType| acc.is_float() && values.iter().all(|&it| acc.represents(it));
        if is_scaled && !adds(DType::F64) {
            continue;
        }
        let acc = if is_scaled { dtype(rng, adds) } else { acc };
        let wanted = |it| match it {
            Companion::Scale(which) => Some(scaled[which]?.scales),
            Companion::Zero(_) => rng.bool().then(|| dtype(rng, Scaled::takes_zero)),
            Companion::Index => is_sparse.then(|| pick(rng, &[DType::U4, DType::U8, DType::I32])),
        };
        let companions = Companions::new(wanted, blocks, sparsity);
        shapes[1][axes[1]] = companions.kept(depth);
        let tensors = Companion::ALL.map(|it| {
            let (dtype, mut shape) = (*companions.get(it)?, shapes[it.factor()].clone());
            shape[axes[it.factor()]] = companions.length(it, depth);
            // Indices must not be overwritten, nor repeated along a sum.
            let is_index = it == Companion::Index;
            let tensor = tensor(rng, Memory::NBin, dtype, &shape, is_index);
            Some(Descriptor {
                address: tensor.address + if is_index { SIZE / 8 } else { 0 },
                ..tensor
            })
        });
        let [a, b] = &[0, 1].map(|it| tensor(rng, Memory::NBin, types[it], &shapes[it], false));
        let sums = &tensor(rng, Memory::NBout, acc, &shapes[2], true);
        let fill =
            Scalar(types[0], if scaled[0].is_some() { 0 } else { element(rng, types[0], 2) });
        let mut sources = vec![Tensor(a), Tensor(b)];
        sources.extend(is_conv.then_some(fill));
        if !companions.is_empty() {
            sources.extend(tensors.iter().map(|it| it.as_ref().map_or(Scalar(acc, 0), Tensor)));
        }
        let arithmetic: Arithmetic = match rng.u8(..4) {
            0 if !is_scaled && left.computes() => Arithmetic::Unfused,
            1 | 2 if left.is_narrow_float() => pick(rng, &TENSOR_CORES).parse().unwrap(),
            _ => Arithmetic::Fused,
        };
        let row = TABLE
            .iter()
            .find(|row| row.mnemonic == if is_conv { "convv" } else { "gemmv" })
            .unwrap();
        let fields =
            [Field::from(rng.bool()), arithmetic.into()].into_iter().chain([T; 3].map(Field::from));
        let instr = Instr::from_fields(row, fields.collect()).unwrap();
        let op = Op { blocks, sparsity, ..Op::new(&instr, sums, &sources) };
        let op = if is_conv { Op { window, groups, ..op } } else { op };
        compare(rng, op, 300);
    }
}
