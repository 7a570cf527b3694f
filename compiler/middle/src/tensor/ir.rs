//! Tensors with a type, a layout and a memory, and statements over tiles of them.

use std::ops::Range;

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use tensim_diag::Span;
use tensim_isa::program::{Layer, Role, Symbol, Workload};
use tensim_isa::{DType, Dims, Instr, Memory, row_major};

use super::{Cores, Expr, Var};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TensorId(u32);
entity_impl!(TensorId, "tensor");

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub tensors: PrimaryMap<TensorId, Tensor>,
    /// A name for each variable. Names of tensors and of loops' variables may repeat.
    pub vars: PrimaryMap<Var, String>,
    /// A [`Formula`](tensim_isa::Formula) names one by its index here.
    pub arguments: Vec<Argument>,
    /// `None` in a program for one core.
    pub cores: Option<Cores>,
    pub layers: Vec<Layer>,
    pub workload: Option<Workload>,
    pub body: Vec<Stmt>,
    /// Where a `.tir` file declares each tensor.
    pub spans: SecondaryMap<TensorId, Option<Span>>,
    /// The address of each symbol, once `place` has run.
    pub symbols: SecondaryMap<TensorId, Option<u64>>,
}

/// A variable that each run sets, and that is in scope throughout. Its name is in [`Program::vars`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument {
    pub var: Var,
    pub range: Range<i64>,
}

impl Program {
    /// Adds an argument.
    pub fn argument(&mut self, name: impl Into<String>, range: Range<i64>) -> Var {
        let var = self.vars.push(name.into());
        self.arguments.push(Argument { var, range });
        var
    }

    /// Adds a symbol that no statement uses.
    pub fn declare(&mut self, Symbol { name, role, dtype, shape, .. }: Symbol) {
        let (strides, shape) = (row_major(&shape), shape.into_iter().collect());
        self.tensors.push(Tensor { name, dtype, shape, strides, storage: Storage::Symbol(role) });
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    pub name: String,
    pub dtype: DType,
    pub shape: Dims<u64>,
    /// The layout, in elements. Only a view's may be zero or negative.
    pub strides: Dims<i64>,
    pub storage: Storage,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Storage {
    /// A row-major tensor in DRAM that the program names, and that lives throughout. No statement
    /// may use an input that lies within an output: it uses the output.
    Symbol(Role),
    /// Working space in any memory, which lives from its [`Stmt::Declare`] to its last use, or to
    /// the end of a loop that uses it and does not declare it. It starts undefined.
    /// `place` gives it an address unless it has one. All cores share one that is in DRAM.
    Buffer { memory: Memory, address: Option<u64> },
    /// Another way to index a symbol or a buffer, from `offset` elements past its address.
    View { of: TensorId, offset: i64 },
    /// Stands for the tile that [`Stmt::Bind`] last gave it, which has its type, shape and strides.
    /// Its first binding declares it.
    Reference { memory: Memory },
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "most statements are operations")]
pub enum Stmt {
    Declare(TensorId),
    For(Loop),
    If { cond: Expr, then: Vec<Stmt>, otherwise: Vec<Stmt> },
    Op(Operation),
    Bind(Bind),
    Barrier(Barrier),
}

/// Holds each core until all have come to it, and have finished what lies before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Barrier {
    /// The layer that the wait is charged to.
    pub layer: u32,
    pub span: Option<Span>,
}

/// Points references at tiles, all at once: every tile is worked out first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bind {
    pub pairs: Vec<(TensorId, Tile)>,
    pub span: Option<Span>,
}

/// Runs `body` with `var` at `start`, `start + step` and so on, short of `end`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loop {
    pub var: Var,
    pub start: Expr,
    pub end: Expr,
    /// Positive.
    pub step: i64,
    /// Whether the cores share its trips, so that each is made by one of them. No barrier follows.
    pub is_parallel: bool,
    pub body: Vec<Stmt>,
}

/// A tensor instruction on tiles. The instruction table serves this IR too: in `instr`, descriptor
/// `tN` stands for `tiles[N]` and register `rN` for `scalars[N]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operation {
    pub instr: Instr,
    pub tiles: Vec<Tile>,
    pub scalars: Vec<Expr>,
    /// An index into [`Program::layers`].
    pub layer: u32,
    pub span: Option<Span>,
}

/// Part of a tensor.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    pub tensor: TensorId,
    /// The index of its first element, for each of the tensor's dimensions.
    pub start: Vec<Expr>,
    /// Its own dimensions, which may be fewer, more, or in another order.
    pub dims: Vec<Dim>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dim {
    pub len: Expr,
    /// The tensor's dimension that it runs along, and by what step; `None` broadcasts.
    pub along: Option<(usize, i64)>,
}
