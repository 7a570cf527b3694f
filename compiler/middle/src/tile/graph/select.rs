//! Chooses the instruction for each kind of node.

use arrayvec::ArrayVec;
use tensim_isa::instr::{Int, MAX_SOURCES, Reg, Source, TReg, Value};
use tensim_isa::{Arithmetic, Companion, Companions, DType, Instr, Memory, Number, ReduceOp, Unit};

use super::{Arg, Form, Graph, Mapping, Node, Operator};
use crate::array::Func;

pub const DST: TReg = TReg(0);
const FIRST: TReg = TReg(1);
const SECOND: TReg = TReg(2);

pub const MOVE: Instr = Instr::MoveV { dst: DST, src: FIRST };

/// A window's four pads are the first scalars. Then come a pool's size, or a convolution's groups.
const fn scalar(index: u8) -> Int {
    Int { reg: Some(Reg(index)), offset: 0 }
}

pub fn immediate(dtype: DType, bits: u64) -> Value {
    Value::Imm(Number::from_bits(bits, dtype))
}

/// Where a scan starts, so that its first result is its first element. For a sum that is -0.
pub fn neutral(op: ReduceOp, dtype: DType) -> Value {
    match op {
        ReduceOp::Sum if dtype.is_float() => Value::Imm(Number::Float(-0.0)),
        _ => immediate(dtype, op.identity(dtype)),
    }
}

/// The instruction, whose operands are the destination and then the arguments that are values.
/// The scratchpad that a load or a store names is settled later, by [`with_memories`].
pub fn select(graph: &Graph, node: &Node) -> (Instr, Unit) {
    let (dst, src, acc) = (DST, FIRST, false);
    let pad = [0, 1, 2, 3].map(scalar);
    let table = node.layout().map(|layout| layout.memory);
    let instr = match node.op {
        Operator::Load(_) if table == Some(Memory::Dram) => {
            Instr::LoadV { to: Memory::NBin, from: Memory::Dram, dst, src }
        }
        Operator::Store { .. } if table == Some(Memory::Dram) => {
            Instr::StoreV { to: Memory::Dram, from: Memory::NBin, dst, src }
        }
        Operator::Load(_) | Operator::Store { .. } | Operator::Move | Operator::Unfold(_) => MOVE,
        Operator::Gather { .. } => Instr::Gather { dst, table: FIRST, indices: SECOND },
        Operator::Scatter { acc, .. } => Instr::Scatter { acc, dst, src, indices: SECOND },
        Operator::Scan { op, .. } => {
            Instr::Scan { op, dst, src, init: Some(Source::Scalar(neutral(op, node.dtype))) }
        }
        Operator::Iota => {
            Instr::Iota { dst, start: Value::Reg(Reg(0)), step: Value::Imm(Number::Int(1)) }
        }
        Operator::Literal(bits) => Instr::Fill { dst, value: immediate(node.dtype, bits) },
        Operator::Map(func) => map(graph, node, func),
        Operator::Reduce(op) => Instr::Reduce { op, acc, dst, src },
        Operator::Pool { op, window, fill } => {
            let (stride, dilation) = (pair(window.stride), pair(window.dilation));
            let fill = Some(fill).filter(|&fill| fill != op.identity(node.dtype));
            let fill = fill.map(|fill| Source::Scalar(immediate(node.dtype, fill)));
            let size = [4, 5].map(scalar);
            Instr::Pool { op, acc, dst, src, size, stride, pad, dilation, fill }
        }
        Operator::Widen { block, .. } => {
            let zero = (node.args.len() > 2).then_some(Source::Tensor(TReg(3)));
            Instr::Widen { dst, src, scale: SECOND, zero, block: Int::constant(block as i64) }
        }
        Operator::Matmul(product) => {
            let mut companions = numbered(product.companions);
            if product.mapping.is(Form::Transposed) {
                companions.scales.reverse();
            }
            gemm(product.mapping == Mapping::Vector, acc, product.arithmetic, &companions)
        }
        Operator::Conv { product, .. } if product.mapping.is(Form::Transposed) => {
            gemm(false, acc, product.arithmetic, &Companions::default())
        }
        Operator::Conv { product, window, fill, .. } => {
            let dtype = graph.nodes[node.operand(0).node].dtype;
            let ([x_scale, x_zero, w_scale, w_zero, w_index], block, sparsity) =
                operands(&numbered(product.companions));
            Instr::Conv {
                vector: product.mapping == Mapping::Vector,
                acc,
                arithmetic: product.arithmetic,
                dst,
                x: FIRST,
                w: SECOND,
                stride: pair(window.stride),
                pad,
                dilation: pair(window.dilation),
                groups: scalar(4),
                fill: if fill == 0 { Value::Imm(Number::ZERO) } else { immediate(dtype, fill) },
                x_scale,
                x_zero,
                w_scale,
                w_zero,
                w_index,
                block,
                sparsity,
            }
        }
    };
    let unit = instr.row().unit_for(table).expect("each of these is a tensor instruction");
    (instr, unit)
}

fn pair(pair: [u64; 2]) -> [Int; 2] {
    pair.map(|value| Int::constant(value as i64))
}

/// A product's companions as the operands that follow its factors.
fn numbered(companions: Companions<()>) -> Companions<TReg> {
    let mut last = SECOND.0;
    companions.map(|()| {
        last += 1;
        TReg(last)
    })
}

/// The companions, the blocks and the sparsity, as `gemm` and `conv` take them.
fn operands(companions: &Companions<TReg>) -> ([Option<Source>; 5], [Int; 2], [Int; 2]) {
    let tensors = Companion::ALL.map(|it| companions.get(it).copied().map(Source::Tensor));
    let pattern = companions.pattern();
    (tensors, pair(companions.blocks()), pair([pattern.kept(), pattern.group()]))
}

/// Of the first two operands after the destination.
pub fn gemm(
    vector: bool,
    acc: bool,
    arithmetic: Arithmetic,
    companions: &Companions<TReg>,
) -> Instr {
    let ([a_scale, a_zero, b_scale, b_zero, b_index], block, sparsity) = operands(companions);
    let (dst, a, b) = (DST, FIRST, SECOND);
    Instr::Gemm {
        vector,
        acc,
        arithmetic,
        dst,
        a,
        b,
        a_scale,
        a_zero,
        b_scale,
        b_zero,
        b_index,
        block,
        sparsity,
    }
}

fn map(graph: &Graph, node: &Node, func: Func) -> Instr {
    let source = |index: usize| {
        Some(match *node.args.get(index)? {
            Arg::Scalar(dtype, bits) => Source::Scalar(immediate(dtype, bits)),
            Arg::Value(_) => {
                let before = node.args[..index].iter().filter_map(Arg::value).count();
                Source::Tensor(TReg(1 + before as u8))
            }
        })
    };
    let from = match &node.args[0] {
        Arg::Scalar(dtype, _) => *dtype,
        Arg::Value(value) => graph.nodes[value.node].dtype,
    };
    elementwise(func, from, &(0..).map_while(source).collect::<ArrayVec<_, MAX_SOURCES>>())
}

/// The instruction for a function of `sources`, the first of which has the type `from`.
pub fn elementwise(func: Func, from: DType, sources: &[Source]) -> Instr {
    let (source, given) =
        (|index: usize| sources.get(index).copied(), |index: usize| sources[index]);
    let (dst, src) = (DST, FIRST);
    match func {
        Func::Unary(op) => Instr::Unary { op, dst, src },
        Func::Binary(op) => Instr::Binary { op, dst, a: given(0), b: given(1) },
        Func::Compare(op) => Instr::Compare { op, dst, a: given(0), b: given(1) },
        Func::Select => Instr::Select { dst, cond: src, a: given(1), b: given(2) },
        Func::Convert { to, round, saturate: sat } => {
            Instr::Convert { to, from, round, sat, dst, src, scale: source(1), bias: source(2) }
        }
        Func::Narrow { .. } => Instr::Narrow { dst, src },
        Func::Bitcast { .. } => Instr::BitcastV { dst, src },
        Func::Quantize => Instr::Quantize { dst, src, scale: given(1), zero: given(2) },
        Func::Dequantize => Instr::Dequantize { dst, src, scale: given(1), zero: given(2) },
    }
}

/// Makes a load's or a store's suffixes those of its operands.
pub fn with_memories(mut instr: Instr, of_operand: impl Fn(usize) -> Memory) -> Instr {
    if let Instr::LoadV { to, from, .. } | Instr::StoreV { to, from, .. } = &mut instr {
        (*to, *from) = (of_operand(0), of_operand(1));
    }
    instr
}
