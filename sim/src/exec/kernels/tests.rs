//! Every instruction set of this host against the reference, bit for bit, on random operations.

use fastrand::Rng;
use pulp::Arch;
use tensim_isa::op::{Operand, Product, Work};
use tensim_isa::{
    BinaryOp, CompareOp, DType, Descriptor, Memory, Number, Op, ReduceOp, Round, UnaryOp, Window,
    num,
};

use super::Kernels;
use crate::exec::copy::copy;
use crate::exec::memory::Memories;
use crate::exec::reference;
use crate::exec::view::{Layout, View, ViewMut, indices};

const SIZE: u64 = 1 << 24;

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
        tensor.strides[dim] = match rng.u8(..6) {
            0 if !written => 0,
            1 if wild => {
                tensor.address += shape[dim].saturating_sub(1) * stride * dtype.size();
                -(stride as i64)
            }
            _ => stride as i64,
        };
        stride *= shape[dim].max(1) + pick(rng, &[0, 0, 0, 3]);
    }
    tensor
}

/// The reference has its memories in one piece; the kernels have theirs in small blocks at times.
fn compare(rng: &mut Rng, op: Op<'_>, rarity: u32) {
    op.check().unwrap();
    let (seed, share) = (rng.u64(..), pick(rng, &[1, u64::MAX]));
    let result = |block: u64, arch: Option<Arch>| {
        let (rng, mut memories) =
            (&mut Rng::with_seed(seed), Memories::new([SIZE; 4], block as usize));
        for dst in op.sources().into_iter().chain([op.dst]).filter(|tensor| !tensor.is_empty()) {
            let fill = Op { dst, work: Work::Fill { bits: 0 } };
            let filled = memories.bind(&fill, |mut bound| {
                indices(&bound.dst.layout.shape)
                    .for_each(|index| bound.dst.set(&index, element(rng, dst.dtype, rarity)));
                Ok(())
            });
            filled.unwrap();
        }
        let outcome = memories.bind(&op, |mut bound| match arch {
            Some(arch) => Kernels { share, ..Kernels::new(arch) }.run(&op, &mut bound),
            None => reference::run(&op, &mut bound),
        });
        // All of the span, to see that the gaps in `dst` are left alone.
        let span = op.dst.span();
        let dst =
            &Descriptor::dense(op.dst.memory, span.start, DType::U8, &[span.end - span.start]);
        let mut bytes = Vec::new();
        let read = memories.bind(&Op { dst, work: Work::Fill { bits: 0 } }, |bound| {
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
    for _ in 0..2500 {
        let (shape, any, other) = (shape(rng), dtype(rng, |_| true), dtype(rng, |_| true));
        let (float, integer) = (dtype(rng, DType::is_float), dtype(rng, DType::is_integer));
        let kind = rng.u8(..12);
        let [to, first, second, third] = match kind {
            0..=2 => [other, any, float, float],
            3 => [integer, float, float, integer],
            4 => [float, integer, float, integer],
            5 => [any, DType::Bool, any, any],
            6 => [DType::Bool, any, any, any],
            _ => [any; 4],
        };
        let dst = &tensor(rng, Memory::NBout, to, &shape, true);
        let [src, b, c] = &[first, second, third].map(|dtype| match pick(rng, &Memory::VECTOR) {
            _ if dtype == to && rng.u8(..4) == 0 => dst.clone(),
            memory => tensor(rng, memory, dtype, &shape, false),
        });
        let [a, b, c] = [src, b, c].map(|tensor| match rng.u8(..4) {
            0 => Operand::Scalar(tensor.dtype, element(rng, tensor.dtype, 4)),
            _ => Operand::Tensor(tensor),
        });
        let round = if rng.bool() { Round::Even } else { pick(rng, &Round::ALL) };
        let (unary, binary) = (pick(rng, &UnaryOp::ALL), pick(rng, &BinaryOp::ALL));
        let work = match kind {
            0..=2 => Work::Convert {
                src,
                round,
                saturate: rng.bool(),
                affine: (kind == 0).then_some([b, c]),
            },
            3 => Work::Quantize { src, scale: b, zero: c },
            4 => Work::Dequantize { src, scale: b, zero: c },
            5 => Work::Select { cond: src, a: b, b: c },
            6 => Work::Compare { op: pick(rng, &CompareOp::ALL), a, b },
            7 | 8 if unary.accepts(any) => Work::Unary { op: unary, src },
            9.. if binary.accepts(any) => Work::Binary { op: binary, a, b },
            _ if rng.bool() => Work::Copy { src },
            _ => Work::Fill { bits: element(rng, any, 2) },
        };
        compare(rng, Op { dst, work }, 2);
    }
}

/// The reference's operands are staged by the same copies, so these are checked on their own.
#[test]
fn strided_copies() {
    let rng = &mut Rng::with_seed(4);
    for _ in 0..300 {
        let (dtype, shape) = (dtype(rng, |_| true), [2, rng.u64(1..40), rng.u64(1..80)]);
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
        let work = if is_pool {
            Work::Pool { op, acc, src, window, fill: element(rng, to, 2) }
        } else {
            Work::Reduce { op, acc, src }
        };
        compare(rng, Op { dst, work }, 40);
    }
}

#[test]
fn products_on_one_thread_and_on_several() {
    rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap().install(products);
}

fn products() {
    let rng = &mut Rng::with_seed(3);
    for _ in 0..400 {
        let left = dtype(rng, |dtype| dtype != DType::Bool);
        let right = if left.is_float() {
            left
        } else {
            dtype(rng, |dtype| left.accumulator().holds(dtype) && dtype.size() <= left.size())
        };
        let acc = if rng.bool() {
            left.accumulator()
        } else {
            dtype(rng, |acc| acc.holds(left) && acc.holds(right))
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
        let shapes = if is_conv {
            let weights = vec![groups * filters, channels, window.size[0], window.size[1]];
            [
                vec![batch, groups * channels, rows, columns],
                weights,
                vec![batch, groups * filters, down, across],
            ]
        } else {
            [vec![batch, m, k], vec![batch, k, n], vec![batch, m, n]]
        };
        let (a, b) = (
            &tensor(rng, Memory::NBin, left, &shapes[0], false),
            &tensor(rng, Memory::Sb, right, &shapes[1], false),
        );
        let dst = &tensor(rng, Memory::NBout, acc, &shapes[2], true);
        let product = Product { a, b, acc: rng.bool(), fused: rng.u8(..4) > 0, vector: false };
        let work = if is_conv {
            Work::Conv { product, window, groups, fill: element(rng, left, 2) }
        } else {
            Work::Gemm(product)
        };
        compare(rng, Op { dst, work }, 300);
    }
}
