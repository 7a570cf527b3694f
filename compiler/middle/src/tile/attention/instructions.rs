//! Single instructions on tiles, for the kernel's steps.

use tensim_isa::instr::{Source, TReg};
use tensim_isa::{BinaryOp, DType, Instr, Memory, Number, ReduceOp, Round, UnaryOp};

use super::design::Part;
use super::feed::Side;
use super::kernel::Kernel;
use crate::tensor::{Dim, Expr, Stmt, Tile};
use crate::tile::graph::{DST, Form, MOVE, Mapping, immediate};

const FIRST: TReg = TReg(1);
const SECOND: TReg = TReg(2);

impl Kernel<'_> {
    /// Replaces each element by 1 over it.
    pub(super) fn invert(&self, x: &Tile) -> Stmt {
        let (a, b) = (self.number(1.0), Source::Tensor(FIRST));
        self.op(Instr::Binary { op: BinaryOp::Div, dst: DST, a, b }, &[x, x])
    }

    pub(super) fn multiply(&self, side: Side, acc: bool, mut tiles: [Tile; 3]) -> Stmt {
        let (mapping, arithmetic) =
            (self.design.mappings[side as usize], self.problem.arithmetics[side as usize]);
        if mapping.is(Form::Transposed) {
            tiles.swap(1, 2);
            tiles = tiles.map(transposed);
        }
        let vector = mapping == Mapping::Vector;
        self.op(
            crate::tile::graph::gemm(vector, acc, arithmetic, &Default::default()),
            &tiles.each_ref(),
        )
    }

    /// A load, a store, a move or a conversion.
    pub(super) fn copy(&self, dst: &Tile, src: &Tile) -> Stmt {
        let [to, from] = [dst, src].map(|tile| self.program.memory(tile.tensor));
        let instr = match (to, from, [dst, src].map(|tile| self.dtype(tile))) {
            (_, Memory::Dram, _) => Instr::LoadV { to, from, dst: DST, src: FIRST },
            (Memory::Dram, ..) => Instr::StoreV { to, from, dst: DST, src: FIRST },
            (.., [to, from]) if to == from => MOVE,
            (.., [to, from]) => {
                let (round, sat, scale, bias) = (Round::Even, false, None, None);
                Instr::Convert { to, from, round, sat, dst: DST, src: FIRST, scale, bias }
            }
        };
        self.op(instr, &[dst, src])
    }

    /// `fill` cannot reach SB, but a copy of one element can.
    pub(super) fn pad(&self, dst: &Tile, element: Part) -> Stmt {
        let tensor = self.buffer(element).expect("the design pads");
        let dims = dst.dims.iter().map(|dim| along(dim.len.clone(), 0)).collect();
        self.copy(dst, &Tile { tensor, start: vec![0.into()], dims })
    }

    pub(super) fn fill(&self, dst: &Tile, value: f64) -> Stmt {
        let bits = Number::Float(value).to_bits(self.dtype(dst)).expect("the type has the number");
        self.op(Instr::Fill { dst: DST, value: immediate(self.dtype(dst), bits) }, &[dst])
    }

    /// Makes a score -∞ wherever `mask` equals `hides`.
    pub(super) fn hide(&self, x: &Tile, mask: &Tile, hides: bool) -> Stmt {
        let (kept, hidden) = (Source::Tensor(SECOND), self.number(f64::NEG_INFINITY));
        let (a, b) = if hides { (hidden, kept) } else { (kept, hidden) };
        self.op(Instr::Select { dst: DST, cond: FIRST, a, b }, &[x, mask, x])
    }

    pub(super) fn unary(&self, op: UnaryOp, dst: &Tile, src: &Tile) -> Stmt {
        self.op(Instr::Unary { op, dst: DST, src: FIRST }, &[dst, src])
    }

    pub(super) fn binary(&self, op: BinaryOp, tiles: [&Tile; 3]) -> Stmt {
        self.op(
            Instr::Binary { op, dst: DST, a: Source::Tensor(FIRST), b: Source::Tensor(SECOND) },
            &tiles,
        )
    }

    pub(super) fn with_number(&self, op: BinaryOp, dst: &Tile, a: &Tile, b: f64) -> Stmt {
        self.op(
            Instr::Binary { op, dst: DST, a: Source::Tensor(FIRST), b: self.number(b) },
            &[dst, a],
        )
    }

    pub(super) fn reduce(&self, op: ReduceOp, acc: bool, dst: &Tile, src: &Tile) -> Stmt {
        self.op(Instr::Reduce { op, acc, dst: DST, src: FIRST }, &[dst, src])
    }

    pub(super) fn number(&self, value: f64) -> Source {
        let bits = Number::Float(value).to_bits(self.problem.wide).expect("it is a float");
        Source::Scalar(immediate(self.problem.wide, bits))
    }

    pub(super) fn least(&self) -> f64 {
        tensim_isa::num::to_f64(self.problem.least, self.problem.wide)
    }

    pub(super) fn dtype(&self, tile: &Tile) -> DType {
        self.program.tensors[tile.tensor].dtype
    }
}

/// A dimension of a tile of a tensor that has only one.
pub(super) fn along(len: impl Into<Expr>, step: i64) -> Dim {
    Dim { len: len.into(), along: (step != 0).then_some((0, step)) }
}

pub(super) fn transposed(mut matrices: Tile) -> Tile {
    matrices.dims.swap(1, 2);
    matrices
}

/// A column, repeated to be as wide as `rows`.
pub(super) fn across(column: &Tile, rows: &Tile) -> Tile {
    let mut repeated = column.clone();
    repeated.dims[2] = along(rows.dims[2].len.clone(), 0);
    repeated
}
