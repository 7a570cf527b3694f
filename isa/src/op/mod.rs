//! A tensor instruction as it issues: with its descriptors and registers read.
//!
//! Values, timing and the compiler's cost model all start from an [`Op`].

mod check;
mod invalid;
mod resolve;

use arrayvec::ArrayVec;

pub use invalid::Invalid;
pub use resolve::Registers;

use crate::{
    BinaryOp, CompareOp, DType, Descriptor, Memory, ReduceOp, Round, UnaryOp, Unit, Window,
};

/// One tensor operation. It writes `dst`, after it has read everything else.
#[derive(Clone, Copy, Debug)]
pub struct Op<'a> {
    pub dst: &'a Descriptor,
    pub work: Work<'a>,
}

/// An element-wise operand.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    Tensor(&'a Descriptor),
    /// One value for every element: its type, and its bits zero-extended.
    Scalar(DType, u64),
}

/// What an [`Op`] computes. The instruction table says what each means.
#[derive(Clone, Copy, Debug)]
pub enum Work<'a> {
    /// `loadv`, `storev` and `movev`.
    Copy {
        src: &'a Descriptor,
    },
    Gather {
        table: &'a Descriptor,
        indices: &'a Descriptor,
    },
    /// `affine` is the scale and the bias, if either was given.
    Convert {
        src: &'a Descriptor,
        round: Round,
        saturate: bool,
        affine: Option<[Operand<'a>; 2]>,
    },
    Quantize {
        src: &'a Descriptor,
        scale: Operand<'a>,
        zero: Operand<'a>,
    },
    Dequantize {
        src: &'a Descriptor,
        scale: Operand<'a>,
        zero: Operand<'a>,
    },
    Fill {
        bits: u64,
    },
    Select {
        cond: &'a Descriptor,
        a: Operand<'a>,
        b: Operand<'a>,
    },
    Binary {
        op: BinaryOp,
        a: Operand<'a>,
        b: Operand<'a>,
    },
    Compare {
        op: CompareOp,
        a: Operand<'a>,
        b: Operand<'a>,
    },
    Unary {
        op: UnaryOp,
        src: &'a Descriptor,
    },
    Reduce {
        op: ReduceOp,
        acc: bool,
        src: &'a Descriptor,
    },
    /// `fill` has the type of `dst`.
    Pool {
        op: ReduceOp,
        acc: bool,
        src: &'a Descriptor,
        window: Window,
        fill: u64,
    },
    Gemm(Product<'a>),
    /// `fill` has the type of the input.
    Conv {
        product: Product<'a>,
        window: Window,
        groups: u64,
        fill: u64,
    },
}

/// What `gemm` and `conv` share.
#[derive(Clone, Copy, Debug)]
pub struct Product<'a> {
    /// The left matrix, or the convolution's input.
    pub a: &'a Descriptor,
    /// The right matrix, or the convolution's weights.
    pub b: &'a Descriptor,
    pub acc: bool,
    pub fused: bool,
    /// Whether the vector unit does the work, and not the matrix unit.
    pub vector: bool,
}

/// A product seen as `batch` independent `m × k` by `k × n` matrix products.
///
/// For a convolution, `batch` counts groups, `m` output positions and `n` a group's filters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GemmShape {
    pub batch: u64,
    pub m: u64,
    pub n: u64,
    pub k: u64,
}

impl GemmShape {
    pub fn macs(&self) -> u64 {
        self.batch.saturating_mul(self.m).saturating_mul(self.n).saturating_mul(self.k)
    }
}

impl<'a> Operand<'a> {
    pub fn dtype(&self) -> DType {
        match self {
            Self::Tensor(tensor) => tensor.dtype,
            Self::Scalar(dtype, _) => *dtype,
        }
    }

    pub fn tensor(&self) -> Option<&'a Descriptor> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            Self::Scalar(..) => None,
        }
    }
}

impl<'a> Op<'a> {
    pub fn unit(&self) -> Unit {
        match self.work {
            Work::Copy { .. } if self.dst.memory == Memory::Dram => Unit::Store,
            Work::Copy { src } | Work::Gather { table: src, .. } if src.memory == Memory::Dram => {
                Unit::Load
            }
            Work::Copy { .. }
            | Work::Gather { .. }
            | Work::Convert { .. }
            | Work::Quantize { .. }
            | Work::Dequantize { .. } => Unit::Convert,
            Work::Gemm(product) | Work::Conv { product, .. } if !product.vector => Unit::Matrix,
            _ => Unit::Vector,
        }
    }

    /// The tensors read, apart from `dst` when the operation [accumulates](Self::accumulates).
    pub fn sources(&self) -> ArrayVec<&'a Descriptor, 3> {
        self.operands().iter().filter_map(|(_, operand)| operand.tensor()).collect()
    }

    /// The operands that may be tensors, apart from `dst`, with their names in the table.
    #[inline]
    pub fn operands(&self) -> ArrayVec<(&'static str, Operand<'a>), 3> {
        use Operand::Tensor;
        let list = |operands: &[_]| operands.iter().copied().collect();
        match self.work {
            Work::Fill { .. } => list(&[]),
            Work::Copy { src }
            | Work::Convert { src, affine: None, .. }
            | Work::Unary { src, .. }
            | Work::Reduce { src, .. }
            | Work::Pool { src, .. } => list(&[("src", Tensor(src))]),
            Work::Convert { src, affine: Some([scale, bias]), .. } => {
                list(&[("src", Tensor(src)), ("scale", scale), ("bias", bias)])
            }
            Work::Quantize { src, scale, zero } | Work::Dequantize { src, scale, zero } => {
                list(&[("src", Tensor(src)), ("scale", scale), ("zero", zero)])
            }
            Work::Select { cond, a, b } => list(&[("cond", Tensor(cond)), ("a", a), ("b", b)]),
            Work::Binary { a, b, .. } | Work::Compare { a, b, .. } => list(&[("a", a), ("b", b)]),
            Work::Gather { table, indices } => {
                list(&[("table", Tensor(table)), ("indices", Tensor(indices))])
            }
            Work::Gemm(Product { a, b, .. }) => list(&[("a", Tensor(a)), ("b", Tensor(b))]),
            Work::Conv { product: Product { a, b, .. }, .. } => {
                list(&[("x", Tensor(a)), ("w", Tensor(b))])
            }
        }
    }

    /// Whether each element of `dst` comes from the operands' elements at the same index.
    pub fn is_elementwise(&self) -> bool {
        use Work::{Conv, Gather, Gemm, Pool, Reduce};
        !matches!(self.work, Gather { .. } | Reduce { .. } | Pool { .. } | Gemm(_) | Conv { .. })
    }

    /// Whether the operation goes on from what `dst` holds.
    pub fn accumulates(&self) -> bool {
        match self.work {
            Work::Reduce { acc, .. } | Work::Pool { acc, .. } => acc,
            Work::Gemm(product) | Work::Conv { product, .. } => product.acc,
            _ => false,
        }
    }

    /// The operands and the sizes of a valid `gemm` or `conv`.
    pub fn product(&self) -> Option<(Product<'a>, GemmShape)> {
        match (self.work, &self.dst.shape[..]) {
            (Work::Gemm(product), [batch @ .., m, n]) => {
                let (batch, k) = (batch.iter().product(), *product.a.shape.last()?);
                Some((product, GemmShape { batch, m: *m, n: *n, k }))
            }
            (Work::Conv { product, groups, .. }, [images, filters, rows, columns]) => {
                let (m, k) = (images * rows * columns, product.b.shape[1..].iter().product());
                Some((product, GemmShape { batch: groups, m, n: filters / groups, k }))
            }
            _ => None,
        }
    }
}
