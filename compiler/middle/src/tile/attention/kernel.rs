//! The kernel's loops, and the tiles of its buffers and arrays.
//!
//! Queues are in order, so each step's product with the values is issued one step late, after the
//! next step's product with the keys. The matrix unit then has both to do while the vector unit
//! works on the softmax between them. That goes on from one tile into the next:
//!
//! ```text
//! for each step:
//!     score(this step)        # matrix unit
//!     mix(the step before)    # matrix unit
//!     adjust(this step)       # vector unit, as is the rest
//!     tally(the step before)  # by now the convert unit has rounded its weights
//!     weigh(this step)
//!     finish(the tile before), if this step is a tile's first
//! ```
//!
//! Nothing is overwritten before its last use in that order, so second copies only save waiting.
//!
//! Rounding the weights waits for the product with the values before. If the convert unit also
//! converts the keys, the next step's would queue behind that and leave the matrix unit idle. So the
//! weights are then rounded within the next `score`, once its keys are converted.

use tensim_diag::Span;
use tensim_isa::{BinaryOp, CompareOp, Instr, row_major};

use super::design::{Buffer, Part};
use super::geometry::{self, Geometry, Run, Step, remainder};
use super::problem::Operand;
use super::{Design, Problem};
use crate::tensor::{
    Dim, Expr, Loop, Operation, Program, Stmt, Storage, Tensor, TensorId, Tile, Var,
};

/// Where an operand lies: in a tensor of one dimension, from this element.
#[derive(Clone)]
pub struct Place(pub TensorId, pub Expr);

/// What a [`Problem`] leaves out.
pub struct Binding {
    /// Of each of [`Problem::operands`].
    pub places: Vec<Place>,
    pub queries: Expr,
    pub keys: Expr,
    /// Which of the design's cores runs it.
    pub core: Expr,
    /// What buffers are named after.
    pub name: String,
    pub span: Option<Span>,
}

pub(super) struct Kernel<'a> {
    pub program: &'a mut Program,
    pub problem: &'a Problem,
    pub design: &'a Design,
    pub geometry: Geometry<'a>,
    pub binding: &'a Binding,
    buffers: Vec<(Part, TensorId)>,
}

/// The statements of the program's next layer.
pub fn kernel(
    program: &mut Program,
    (problem, design): (&Problem, &Design),
    buffers: &[Buffer],
    binding: &Binding,
) -> Vec<Stmt> {
    let declare = |Buffer { part, dtype, shape, memory }: &Buffer| {
        let (name, strides) = (format!("{}_{}", binding.name, part.name()), row_major(shape));
        let (shape, storage) =
            (shape.iter().copied().collect(), Storage::Buffer { memory: *memory, address: None });
        (*part, program.tensors.push(Tensor { name, dtype: *dtype, shape, strides, storage }))
    };
    let buffers: Vec<_> = buffers.iter().map(declare).collect();
    let mut body: Vec<_> = buffers.iter().map(|buffer| Stmt::Declare(buffer.1)).collect();
    let [queries, keys, core] = [&binding.queries, &binding.keys, &binding.core].map(Expr::clone);
    let geometry = Geometry { problem, design, queries, keys, core };
    let mut kernel = Kernel { program, problem, design, geometry, binding, buffers };
    let has_tiles = match design.cores > 1 && binding.queries.constant().is_none() {
        true => Expr::compare(CompareOp::Gt, kernel.geometry.tiles(), 0.into()),
        false => 1.into(),
    };
    body.extend(when(has_tiles, [kernel.prepare(), kernel.tiles()].concat()));
    body
}

impl Kernel<'_> {
    fn tiles(&mut self) -> Vec<Stmt> {
        let tiles = self.geometry.tiles();
        let mut body = self.repeat("tile", Run::of(tiles.clone()), |this, number| {
            let (tile, before) =
                (this.geometry.tile(number.clone()), this.geometry.tile(number.clone() - 1));
            let first = this.geometry.step(&tile, 0.into());
            let mut body = this.start(&tile);
            let late = when(number.clone(), this.late(&this.last_step(&before)));
            body.extend(this.score(&first, late));
            body.extend(when(number.clone(), this.mix(&this.last_step(&before))));
            body.extend(this.adjust(&first));
            body.extend(when(number.clone(), this.tally(&this.last_step(&before))));
            body.extend(this.weigh(&first));
            body.extend(when(number, this.finish(&before)));
            let later = Run { first: 1.into(), end: tile.steps.clone() };
            body.extend(this.repeat("block", later, |this, number| {
                let step = this.geometry.step(&tile, number.clone());
                let before = this.geometry.step(&tile, number - 1);
                let products = [this.score(&step, this.late(&before)), this.mix(&before)].concat();
                [products, this.adjust(&step), this.tally(&before), this.weigh(&step)].concat()
            }));
            body
        });
        let last = self.geometry.tile(tiles - 1);
        body.extend(self.late(&self.last_step(&last)));
        body.extend(self.mix(&self.last_step(&last)));
        body.extend(self.tally(&self.last_step(&last)));
        body.extend(self.finish(&last));
        body
    }

    pub(super) fn rounds_late(&self) -> bool {
        !self.problem.k.stages.is_empty()
    }

    /// What `weigh` has left undone.
    fn late(&self, step: &Step) -> Vec<Stmt> {
        if self.rounds_late() { self.round(step) } else { vec![] }
    }

    fn last_step(&self, tile: &geometry::Tile) -> Step {
        self.geometry.step(tile, tile.steps.clone() - 1)
    }

    /// A loop, unless it is known to make no trip or one.
    pub(super) fn repeat(
        &mut self,
        name: &str,
        run: Run,
        body: impl FnOnce(&mut Self, Expr) -> Vec<Stmt>,
    ) -> Vec<Stmt> {
        match run.len().constant() {
            Some(..=0) => vec![],
            Some(1) => body(self, run.first),
            _ => {
                let var: Var = self.program.vars.push(name.into());
                let body = body(self, var.into());
                vec![Stmt::For(Loop { start: run.first, ..Loop::counting(var, run.end, body) })]
            }
        }
    }

    pub(super) fn op(&self, instr: Instr, tiles: &[&Tile]) -> Stmt {
        let (layer, tiles) =
            (self.program.layers.len() as u32, tiles.iter().copied().cloned().collect());
        Stmt::Op(Operation { instr, tiles, scalars: vec![], layer, span: self.binding.span })
    }

    pub(super) fn buffer(&self, part: Part) -> Option<TensorId> {
        self.buffers.iter().find(|buffer| buffer.0 == part).map(|buffer| buffer.1)
    }

    /// A box of a buffer, in the copy that is used the `turn`th time.
    pub(super) fn boxed(&self, part: Part, turn: &Expr, runs: &[Run]) -> Tile {
        let tensor = self.buffer(part).expect("the design has the buffer");
        let copy = remainder(turn.clone(), (self.program.tensors[tensor].shape[0] as i64).into());
        let start = [copy].into_iter().chain(runs.iter().map(|run| run.first.clone())).collect();
        let dims =
            runs.iter().zip(1..).map(|(run, dim)| Dim { len: run.len(), along: Some((dim, 1)) });
        Tile { tensor, start, dims: dims.collect() }
    }

    /// The rows of some of a tile's queries, for each of its heads.
    pub(super) fn rows(
        &self,
        part: Part,
        turn: &Expr,
        tile: &geometry::Tile,
        queries: &Run,
        columns: &Run,
    ) -> Tile {
        let runs = [Run::of(tile.heads.clone()), queries.times(self.design.group), columns.clone()];
        self.boxed(part, turn, &runs)
    }

    /// The same rows, with the `queries` and the group as dimensions of their own.
    pub(super) fn apart(&self, mut rows: Tile, queries: &Run) -> Tile {
        let group = self.design.group as i64;
        let dims = [(queries.len(), group), (group.into(), 1)];
        rows.dims.splice(1..2, dims.map(|(len, step)| Dim { len, along: Some((2, step)) }));
        rows
    }

    /// Part of an operand's array, for a tile's heads and group and with dimensions in the order of
    /// [`Operand::tile_strides`].
    pub(super) fn array(
        &self,
        operand: &Operand,
        tile: &geometry::Tile,
        rows: &Run,
        columns: &Run,
    ) -> Tile {
        let Place(tensor, first) = self.binding.places[operand.place].clone();
        let starts = tile.batch.iter().chain([&rows.first, &columns.first]).zip(&operand.strides);
        let first = starts.fold(first, |sum, (start, &stride)| sum + start.clone() * stride);
        let lens =
            [tile.heads.clone(), rows.len(), (self.design.group as i64).into(), columns.len()];
        let dims = lens.into_iter().zip(operand.tile_strides());
        let dims =
            dims.map(|(len, stride)| Dim { len, along: (stride != 0).then_some((0, stride)) });
        Tile { tensor, start: vec![first], dims: dims.collect() }
    }

    /// A number that mostly changes by one from each step to the next.
    pub(super) fn turn(&self, step: &Step) -> Expr {
        let steps = remainder(step.tile.steps.clone(), 2.into());
        Expr::binary(BinaryOp::Mul, step.tile.number.clone(), steps) + step.number.clone()
    }
}

/// Statements that run where `cond` is not zero, and others that run where it is.
pub(super) fn choose(cond: Expr, then: Vec<Stmt>, otherwise: Vec<Stmt>) -> Vec<Stmt> {
    match cond.constant() {
        Some(0) => otherwise,
        Some(_) => then,
        None => vec![Stmt::If { cond, then, otherwise }],
    }
}

pub(super) fn when(cond: Expr, then: Vec<Stmt>) -> Vec<Stmt> {
    if then.is_empty() { then } else { choose(cond, then, vec![]) }
}
