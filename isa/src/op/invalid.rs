//! Why an instruction cannot execute. Operands go by their names in the instruction table.

use std::ops::Range;

use super::GemmShape;
use crate::instr::{Reg, TReg};
use crate::{Arithmetic, DType, Memory, MemorySet, Number, row_major};

type Name = &'static str;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    #[error("descriptor t{} has not been set by `tensor`", .0.0)]
    Unset(TReg),
    #[error("the value of r{} is not known", .0.0)]
    Unknown(Reg),
    #[error("r{} holds {}, but is read as {read}", reg.0, holding(*holds))]
    RegisterType { reg: Reg, holds: Option<DType>, read: DType },
    #[error("{dtype} cannot hold {value}")]
    Literal { value: Number, dtype: DType },
    #[error("`{operand}` must be at least {least}, but is {value}")]
    TooSmall { operand: Name, value: i64, least: i64 },
    #[error("{shape} dimensions need as many strides, not {strides}")]
    Strides { shape: usize, strides: usize },
    #[error("address {address:#x} is misaligned: {dtype} needs a multiple of {}", dtype.alignment())]
    Misaligned { address: u64, dtype: DType },
    #[error("the tensor is out of bounds: it reaches below address 0, or beyond 2^62 bytes")]
    Unaddressable,
    #[error(
        "`{operand}` is out of bounds: it spans bytes {span:?} of {memory}, which has {size} bytes"
    )]
    OutOfBounds { operand: Name, memory: Memory, span: Range<u64>, size: u64 },
    #[error("`{operand}` is in the wrong memory: it must be in {allowed}, not {found}")]
    Memory { operand: Name, found: Memory, allowed: MemorySet },
    #[error("`{operand}` is in {memory}, but this machine has no {memory}: use nbin in its place")]
    Absent { operand: Name, memory: Memory },
    #[error("`{operand}` must have type {expected}, not {found}")]
    Type { operand: Name, found: DType, expected: DType },
    #[error("`{operand}` must be {expected}, not {found}")]
    Kind { operand: Name, found: DType, expected: &'static str },
    #[error("this operation is not defined on {0}")]
    Undefined(DType),
    #[error("`dst` cannot accumulate `{operand}`: {acc} does not hold every {found}")]
    Accumulator { operand: Name, found: DType, acc: DType },
    #[error(
        "the bits of {from} cannot be taken for {to}: that needs two number types of one width"
    )]
    Bitcast { to: DType, from: DType },
    #[error("mismatched shapes: `{operand}` must be {expected:?}, not {found:?}")]
    Shape { operand: Name, found: Vec<u64>, expected: Vec<u64> },
    #[error("mismatched shapes: `{operand}` must have {expected} dimensions, not {found}")]
    Rank { operand: Name, found: usize, expected: &'static str },
    #[error("`dst` has no rows to pick")]
    NoRows,
    #[error("`src` has no elements to search")]
    NothingToSearch,
    #[error("the window is empty, or does not fit in the padded {rows} x {columns} input")]
    Window { rows: u64, columns: u64 },
    #[error("{channels} channels and {filters} filters do not split into {groups} groups")]
    Groups { channels: u64, filters: u64, groups: u64 },
    #[error("`dst` overlaps itself: each stride must clear all the smaller ones")]
    Overlap,
    #[error("`a` or `b` must be a tensor")]
    NoTensor,
    #[error("`fill` must be a number or a scalar register")]
    TensorFill,
    #[error("{0} has no arithmetic: convert it to a wider type first")]
    NoArithmetic(DType),
    #[error("`{operand}` cannot be {found} with scales of {scales}")]
    Scaled { operand: Name, found: DType, scales: DType },
    #[error("a scaled product is always fused, and a scaled input has one group and no `fill`")]
    ScaledForm,
    #[error("{0}")]
    Sparsity(String),
    #[error("this machine's matrix unit applies no scales: `widen` the factor first")]
    MatrixScales,
    #[error("this machine's matrix unit does not take {0}")]
    MatrixType(DType),
    #[error("this machine's `matrix.arithmetic` does not list {0}")]
    MatrixArithmetic(Arithmetic),
    #[error(
        "this machine's matrix unit does not take a product with M = {}, N = {}, K = {}",
        .0.m, .0.n, .0.k
    )]
    MatrixShape(GemmShape),
}

impl Invalid {
    /// If an operand's shape would broadcast to the one expected, the strides that do so to a dense
    /// tensor, with that shape.
    pub fn broadcast(&self) -> Option<(&[u64], Vec<i64>)> {
        let Self::Shape { operand, found, expected } = self else { return None };
        let missing = expected.len().checked_sub(found.len()).filter(|_| *operand != "dst")?;
        let dims = found.iter().zip(row_major(found)).zip(&expected[missing..]);
        let strides = dims.map(|((&len, stride), &wanted)| match len {
            _ if len == wanted => Some(stride),
            1 => Some(0),
            _ => None,
        });
        let strides =
            std::iter::repeat_n(Some(0), missing).chain(strides).collect::<Option<_>>()?;
        Some((expected, strides))
    }
}

fn holding(float: Option<DType>) -> String {
    float.map_or("an integer".into(), |dtype| format!("a value of type {dtype}"))
}
