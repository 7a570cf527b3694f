//! A tensor instruction as it issues: with its descriptors and registers read.
//!
//! Values, timing and the compiler's cost model all start from an [`Op`].

mod check;
mod invalid;
mod product;
mod resolve;
mod shapes;

use arrayvec::ArrayVec;

pub use invalid::Invalid;
pub use product::{GemmShape, Product};
pub use resolve::{Numbered, Registers};
pub(crate) use shapes::check_bitcast;

use crate::instr::{Access, MAX_SOURCES, OperandRole, Pattern, Signature};
use crate::{Arithmetic, DEFAULT_BLOCK, DType, Descriptor, Instr, Sparsity, Unit, Window};

/// One tensor operation. It writes `dst`, after it has read everything else.
#[derive(Clone, Debug)]
pub struct Op<'a> {
    pub instr: &'a Instr,
    pub unit: Unit,
    /// Of `dst`, then of each source.
    pub signature: &'static [Signature],
    pub dst: &'a Descriptor,
    /// An optional one that stands for nothing is left out at the end, and a scalar elsewhere.
    pub sources: ArrayVec<Operand<'a>, MAX_SOURCES>,
    /// Of a pool or a convolution. Any other operation has one group and a 1 × 1 window.
    pub window: Window,
    pub groups: u64,
    /// Of each factor's scales, or twice that of `widen`.
    pub blocks: [u64; 2],
    pub sparsity: Sparsity,
    /// That of a product, as far as its types and companions let it matter.
    pub arithmetic: Arithmetic,
    /// Whether it goes on from what `dst` holds.
    pub accumulates: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    Tensor(&'a Descriptor),
    /// One value for every element: its type, and its bits zero-extended.
    Scalar(DType, u64),
}

/// What an operation does with one tensor.
#[derive(Clone, Copy, Debug)]
pub struct Use<'a> {
    pub name: &'static str,
    pub access: Access,
    pub role: OperandRole,
    pub tensor: &'a Descriptor,
    /// The indices of the rows that it touches, unless it touches all of the tensor.
    pub picks: Option<&'a Descriptor>,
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

impl Use<'_> {
    /// The bytes that one pass moves.
    #[inline]
    pub fn bytes(&self) -> u64 {
        let Some(picks) = self.picks else { return self.tensor.bytes() };
        let row = self.tensor.shape.iter().skip(1).product();
        self.tensor.dtype.bytes_for(picks.elements().saturating_mul(row))
    }
}

impl<'a> Op<'a> {
    /// A tensor instruction on these operands, whatever registers it names.
    #[inline]
    pub fn new(instr: &'a Instr, dst: &'a Descriptor, sources: &[Operand<'a>]) -> Self {
        let (row, sources) = (instr.row(), sources.iter().copied().collect());
        let (unit, window) = (row.unit.expect("a tensor instruction"), Window::new([1, 1]));
        let (signature, accumulates) = (row.signature, instr.accumulates());
        let (groups, blocks, sparsity) = (1, [DEFAULT_BLOCK; 2], Sparsity::DEFAULT);
        let mut op = Self {
            instr,
            unit,
            signature,
            dst,
            sources,
            window,
            groups,
            blocks,
            sparsity,
            arithmetic: Arithmetic::Fused,
            accumulates,
        };
        if let Some(stated @ (Arithmetic::Unfused | Arithmetic::TensorCore(_))) = instr.arithmetic()
            && (stated == Arithmetic::Unfused || op.companions().is_empty())
        {
            op.arithmetic = stated.on(op.sources[0].dtype(), dst.dtype);
        }
        let table = row.on_chip.and_then(|_| op.find(OperandRole::Table));
        op.unit = row.unit_for(table.map(|it| it.tensor.memory)).unwrap_or(unit);
        op
    }

    /// Every operand that is a tensor, `dst` first.
    #[inline]
    pub fn uses(&self) -> impl Iterator<Item = Use<'a>> + '_ {
        let mut operands = 0..self.sources.len() + 1;
        // Not `filter_map`, whose closure is not inlined into this hottest of loops.
        std::iter::from_fn(
            #[inline(always)]
            move || loop {
                let operand = operands.next()?;
                let Signature { name, access, role, pattern, .. } = self.signature[operand];
                let (tensor, access) = match operand.checked_sub(1).map(|at| self.sources[at]) {
                    Some(Operand::Scalar(..)) => continue,
                    Some(Operand::Tensor(tensor)) => (tensor, access),
                    None => (self.dst, if self.accumulates { Access::Update } else { access }),
                };
                let picks = match pattern {
                    Pattern::Whole => None,
                    Pattern::Picked => self.indices(),
                };
                return Some(Use { name, access, role, tensor, picks });
            },
        )
    }

    #[inline]
    pub fn find(&self, role: OperandRole) -> Option<Use<'a>> {
        self.uses().find(|it| it.role == role)
    }

    /// The end of a valid transfer that lies in DRAM.
    #[inline]
    pub fn in_dram(&self) -> Option<Use<'a>> {
        let is_transfer = matches!(self.unit, Unit::Load | Unit::Store);
        is_transfer.then(|| self.find(OperandRole::Table))?
    }

    /// What picks its rows, if anything does.
    #[inline]
    pub fn indices(&self) -> Option<&'a Descriptor> {
        let picks = self.signature[self.sources.len()].role == OperandRole::Indices;
        self.sources.last().filter(|_| picks)?.tensor()
    }

    /// A source that the table declares as a tensor.
    #[inline]
    pub fn source(&self, index: usize) -> &'a Descriptor {
        self.sources[index].tensor().expect("the table declares a tensor")
    }

    /// What the padding of a pool or a convolution holds.
    pub fn fill(&self) -> u64 {
        match self.sources.get(if let Instr::Conv { .. } = self.instr { 2 } else { 1 }) {
            Some(&Operand::Scalar(_, bits)) => bits,
            _ => 0,
        }
    }

    /// Whether each element of `dst` comes from the sources' elements at the same index alone.
    pub fn is_elementwise(&self) -> bool {
        let is_plain = !matches!(self.signature[0].role, OperandRole::Sum | OperandRole::Ramp);
        let has_blocks = matches!(self.instr, Instr::Widen { .. });
        is_plain && !has_blocks && !self.accumulates && self.indices().is_none()
    }
}
