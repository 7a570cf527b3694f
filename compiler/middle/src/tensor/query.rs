//! Small facts about tensors, tiles and statements that several passes need.

use tensim_diag::{Diagnostic, Span};
use tensim_isa::instr::Signature;
use tensim_isa::{BinaryOp, Descriptor, Dims, Formula, Memory};

use super::{
    Atom, Dim, Expr, Loop, Operation, Program, Stmt, Storage, Tensor, TensorId, Tile, Var,
};

/// Visits every statement, each before those inside it.
pub fn walk<'a>(body: &'a [Stmt], visit: &mut dyn FnMut(&'a Stmt)) {
    for stmt in body {
        visit(stmt);
        stmt.blocks().into_iter().for_each(|block| walk(block, visit));
    }
}

impl Stmt {
    /// The statements directly inside.
    pub fn blocks(&self) -> [&[Self]; 2] {
        match self {
            Self::For(Loop { body, .. }) => [body, &[]],
            Self::If { then, otherwise, .. } => [then, otherwise],
            _ => [&[], &[]],
        }
    }

    pub fn blocks_mut(&mut self) -> Vec<&mut Vec<Self>> {
        match self {
            Self::For(Loop { body, .. }) => vec![body],
            Self::If { then, otherwise, .. } => vec![then, otherwise],
            _ => vec![],
        }
    }

    /// The statement itself if it is an operation, or else the first one inside it.
    pub fn first_operation(&self) -> Option<&Operation> {
        match self {
            Self::Op(op) => Some(op),
            _ => self.blocks().into_iter().flatten().find_map(Self::first_operation),
        }
    }

    /// The tensors that the statement itself reads, writes or binds.
    pub fn tensors(&self) -> Vec<TensorId> {
        match self {
            Self::Op(op) => op.tiles.iter().map(|tile| tile.tensor).collect(),
            Self::Bind(bind) => {
                bind.pairs.iter().flat_map(|pair| [pair.0, pair.1.tensor]).collect()
            }
            _ => vec![],
        }
    }
}

impl Loop {
    /// One that counts from 0, and that every core runs in full.
    pub fn counting(var: Var, trips: Expr, body: Vec<Stmt>) -> Self {
        Self { var, start: 0.into(), end: trips, step: 1, is_parallel: false, body }
    }

    /// How many times it runs, if no variable decides that.
    pub fn trips(&self) -> Option<u64> {
        let length = (self.end.clone() - self.start.clone()).constant()?;
        Some((length.max(0) as u64).div_ceil(self.step as u64))
    }
}

impl Operation {
    /// Its tiles, with what it does with each. The one that it writes comes first.
    pub fn uses(&self) -> impl Iterator<Item = (&'static Signature, &Tile)> {
        self.instr.tensors().map(|(signature, tile)| (signature, &self.tiles[usize::from(tile.0)]))
    }
}

impl Tensor {
    /// The name of the output that it lies within, if it is such an input.
    pub fn within(&self) -> Option<&str> {
        if let Storage::Symbol(role) = &self.storage { role.within() } else { None }
    }

    /// The whole tensor, at an address that leaves room for strides of either sign.
    pub(super) fn layout(&self) -> Descriptor {
        let (dtype, shape, strides) = (self.dtype, self.shape.clone(), self.strides.clone());
        Descriptor { memory: Memory::Dram, address: 1 << 61, bit: 0, dtype, shape, strides }
    }

    /// From a symbol's or a buffer's first element to past its last.
    pub fn bytes(&self) -> u64 {
        if self.shape.contains(&0) {
            return 0;
        }
        let dims = self.shape.iter().zip(&self.strides);
        let reaches = dims.map(|(len, stride)| (len - 1).saturating_mul(stride.unsigned_abs()));
        self.dtype.bytes_for(reaches.fold(1, u64::saturating_add))
    }
}

impl Tile {
    /// The least and the greatest index that it takes in a dimension of its tensor, unless empty.
    pub fn extent(&self, dim: usize) -> [Expr; 2] {
        let mut ends = [self.start[dim].clone(), self.start[dim].clone()];
        for own in &self.dims {
            if let Some((_, step)) = own.along.filter(|along| along.0 == dim) {
                let end = &mut ends[usize::from(step > 0)];
                *end = end.clone() + (own.len.clone() - 1) * step;
            }
        }
        ends
    }

    /// Every expression in it.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.start.iter().chain(self.dims.iter().map(|dim| &dim.len))
    }

    /// The same tile, with each expression replaced.
    pub fn map(&self, replace: &dyn Fn(&Expr) -> Expr) -> Self {
        let dims = self.dims.iter().map(|dim| Dim { len: replace(&dim.len), along: dim.along });
        let start = self.start.iter().map(replace).collect();
        Self { tensor: self.tensor, start, dims: dims.collect() }
    }
}

impl Program {
    /// The symbol, buffer or reference that `tensor` is or views, and how many bits into it.
    pub fn root(&self, mut tensor: TensorId) -> (TensorId, i64) {
        let mut bits = 0_i64;
        while let Tensor { storage: Storage::View { of, offset }, dtype, .. } = self.tensors[tensor]
        {
            bits = bits.saturating_add(offset.saturating_mul(dtype.bits().into()));
            tensor = of;
        }
        (tensor, bits)
    }

    pub fn memory(&self, tensor: TensorId) -> Memory {
        match self.tensors[self.root(tensor).0].storage {
            Storage::Buffer { memory, .. } | Storage::Reference { memory } => memory,
            _ => Memory::Dram,
        }
    }

    /// The address of a symbol or a buffer, if it has one yet.
    pub fn address(&self, tensor: TensorId) -> Option<u64> {
        match self.tensors[tensor].storage {
            Storage::Buffer { address, .. } => address,
            _ => self.symbols[tensor],
        }
    }

    pub fn is_symbol(&self, tensor: TensorId) -> bool {
        matches!(self.tensors[tensor].storage, Storage::Symbol(_))
    }

    /// The output that an input lies within.
    pub fn host_of(&self, input: TensorId) -> Option<TensorId> {
        let name = self.tensors[input].within()?;
        let is_output =
            |it: &Tensor| matches!(&it.storage, Storage::Symbol(role) if role.is_output());
        self.tensors.iter().find(|(_, it)| is_output(it) && it.name == name).map(|(id, _)| id)
    }

    pub fn is_buffer(&self, tensor: TensorId) -> bool {
        matches!(self.tensors[tensor].storage, Storage::Buffer { .. })
    }

    pub fn is_reference(&self, tensor: TensorId) -> bool {
        matches!(self.tensors[tensor].storage, Storage::Reference { .. })
    }

    /// An expression as a formula, if it names only arguments and a formula has its operators.
    /// Its quotients then round down, which differs only where they are negative.
    pub fn formula(&self, expr: &Expr) -> Option<Formula> {
        let term = |(atom, factor): &(Atom, i64)| {
            let term = match atom {
                Atom::Var(var) => {
                    Formula::argument(self.arguments.iter().position(|it| it.var == *var)?)
                }
                Atom::Binary(op, x) => match (op, self.formula(&x[0])?, self.formula(&x[1])?) {
                    (BinaryOp::Mul, a, b) => a * b,
                    (BinaryOp::Div, a, b) => a / b,
                    (BinaryOp::Min, a, b) => a.at_most(b),
                    (BinaryOp::Max, a, b) => a.at_least(b),
                    _ => return None,
                },
                Atom::Compare(..) => return None,
            };
            Some(term * Formula::signed(*factor))
        };
        expr.terms().iter().map(term).chain([Some(Formula::signed(expr.offset()))]).sum()
    }

    /// All of a tensor.
    pub fn whole(&self, tensor: TensorId) -> Tile {
        let shape = self.tensors[tensor].shape.iter().enumerate();
        let dims = shape.map(|(dim, &len)| Dim { len: (len as i64).into(), along: Some((dim, 1)) });
        let dims: Vec<_> = dims.collect();
        Tile { tensor, start: vec![0.into(); dims.len()], dims }
    }

    /// From the address of the tile's [root](Self::root) to its first element: in bytes, or in
    /// elements if they are packed.
    pub fn offset(&self, tile: &Tile) -> Expr {
        let Tensor { dtype, strides, .. } = &self.tensors[tile.tensor];
        let first = self.root(tile.tensor).1 / i64::from(dtype.bits().min(8));
        let steps = tile.start.iter().zip(strides).map(|(start, &stride)| start.clone() * stride);
        steps.fold(first.into(), |sum, step| sum + step * dtype.alignment() as i64)
    }

    /// The strides of a tile's own dimensions, in elements.
    pub fn strides(&self, tile: &Tile) -> Dims<i64> {
        let strides = &self.tensors[tile.tensor].strides;
        let stride = |(along, step): (usize, i64)| strides[along].wrapping_mul(step);
        tile.dims.iter().map(|dim| dim.along.map_or(0, stride)).collect()
    }
}

/// An error at `span`, if the program has a source.
pub fn error_at(message: impl Into<String>, span: Option<Span>) -> Diagnostic {
    Diagnostic::error(message).at(span)
}
