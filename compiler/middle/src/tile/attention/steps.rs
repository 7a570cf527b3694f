//! What each part of the kernel does, following [the definition](crate::array::Attention).
//!
//! Where the matrix unit takes only some shapes, products are padded. Rows and columns that are
//! added give results that nothing reads. Terms that are added are +0 × -0, which changes no sum.

use tensim_isa::BinaryOp::{Add, Div, Max, Mul, Sub};
use tensim_isa::{CompareOp, DType, ReduceOp, UnaryOp};

use super::design::Part;
use super::feed::Side;
use super::geometry::{self, Run, Step, parts, remainder};
use super::instructions::{across, along, transposed};
use super::kernel::{Kernel, choose, when};
use super::problem::Operand;
use crate::array::KEY_BLOCK;
use crate::tensor::{Dim, Expr, Stmt, Tile};

impl Kernel<'_> {
    /// What comes before the first tile.
    pub(super) fn prepare(&self) -> Vec<Stmt> {
        let mut body = vec![];
        if let Some(edge) = self.buffer(Part::Edge) {
            let half = |start: i64| Tile {
                tensor: edge,
                start: vec![start.into()],
                dims: vec![along(KEY_BLOCK as i64, 1)],
            };
            body.extend([self.fill(&half(0), 1.0), self.fill(&half(KEY_BLOCK as i64), 0.0)]);
        }
        if self.design.pads() {
            let whole = |part| self.program.whole(self.buffer(part).expect("the design pads"));
            body.extend(
                [Part::KeyPadding, Part::ValuePadding].map(|it| self.fill(&whole(it), -0.0)),
            );
            body.extend(
                [Part::Queries, Part::Weights, Part::Sums].map(|it| self.fill(&whole(it), 0.0)),
            );
            body.push(self.pad(&whole(Part::Keys), Part::KeyPadding));
            body.push(self.pad(&whole(Part::Values), Part::ValuePadding));
        }
        body
    }

    /// Loads a tile's queries.
    pub(super) fn start(&self, tile: &geometry::Tile) -> Vec<Stmt> {
        let (queries, depth) =
            (Run::of(tile.queries.len()), Run::of(self.problem.k.columns as i64));
        let held =
            self.apart(self.rows(Part::Queries, &tile.number, tile, &queries, &depth), &queries);
        let mut body =
            vec![self.copy(&held, &self.array(&self.problem.q, tile, &tile.queries, &depth))];
        if self.problem.has_late_queries {
            let column = |part| self.rows(part, &tile.number, tile, &queries, &Run::of(1));
            body.extend([
                self.fill(&column(Part::Top), self.least()),
                self.fill(&column(Part::Total), 0.0),
            ]);
        }
        body
    }

    /// Multiplies a step's queries by its keys, and loads its part of the mask. `meanwhile` comes
    /// just before the first product.
    pub(super) fn score(&mut self, step: &Step, meanwhile: Vec<Stmt>) -> Vec<Stmt> {
        let [m, n, k, _] = self.design.multiples();
        let mut body = self.by_chunk(step, Side::Keys, |this, chunk, keys, turn| {
            let (depth, keys) = (Run::of(this.problem.k.columns as i64).padded(k), keys.padded(n));
            let (heads, rows) =
                (Run::of(step.tile.heads.clone()), step.queries.times(this.design.group).padded(m));
            let scores = this.boxed(
                Part::Scores,
                &this.turn(step),
                &[heads.clone(), rows.clone(), keys.clone()],
            );
            let queries =
                this.boxed(Part::Queries, &step.tile.number, &[heads.clone(), rows, depth.clone()]);
            let keys =
                transposed(this.boxed(Part::Keys, turn, &[heads, Run::of(keys.len()), depth]));
            let mut body = when(is_zero(chunk.clone()), meanwhile);
            body.push(this.multiply(Side::Keys, false, [scores, queries, keys]));
            body
        });
        if let Some(mask) = &self.problem.mask {
            let first = step.tile.queries.first.clone();
            let rows = Run {
                first: first.clone() + step.queries.first.clone(),
                end: first + step.queries.end.clone(),
            };
            let (held, mut source) = (
                self.mask(Part::Mask, mask, step),
                self.array(mask, &step.tile, &rows, &step.keys),
            );
            source
                .dims
                .iter_mut()
                .zip(&held.dims)
                .for_each(|(dim, held)| dim.len = held.len.clone());
            body.push(self.copy(&held, &source));
            if self.buffer(Part::WideMask).is_some() {
                body.push(self.copy(&self.mask(Part::WideMask, mask, step), &held));
            }
        }
        body
    }

    /// Turns a step's scores into weights, and lets what came before decay.
    pub(super) fn weigh(&self, step: &Step) -> Vec<Stmt> {
        let rows = |part, turn, columns: Expr| {
            self.rows(part, turn, &step.tile, &step.queries, &Run::of(columns))
        };
        let (turn, number) = (&self.turn(step), &step.tile.number);
        let [x, weights] =
            [Part::Scores, Part::Weights].map(|part| rows(part, turn, step.keys.len()));
        let [top, new, decay, total] = [Part::Top, Part::NewTop, Part::Decay, Part::Total]
            .map(|part| rows(part, number, 1.into()));
        let is_first = step.number.constant() == Some(0);
        let mut body = vec![self.reduce(ReduceOp::Max, false, &new, &x)];
        if is_first {
            body.push(self.with_number(Max, &top, &new, self.least()));
        } else {
            body.extend([
                self.binary(Max, [&new, &new, &top]),
                self.binary(Sub, [&decay, &top, &new]),
                self.binary(Max, [&top, &top, &new]),
                self.unary(UnaryOp::Exp, &decay, &decay),
                self.binary(Mul, [&total, &total, &decay]),
            ]);
        }
        body.push(self.binary(Sub, [&x, &x, &across(&top, &x)]));
        let is_direct = self.dtype(&weights) == self.problem.wide;
        body.push(self.unary(UnaryOp::Exp, if is_direct { &weights } else { &x }, &x));
        if !self.rounds_late() {
            body.extend(self.round(step));
        }
        if !is_first {
            let sums = rows(Part::Sums, number, (self.problem.v.columns as i64).into());
            body.push(self.binary(Mul, [&sums, &sums, &across(&decay, &sums)]));
        }
        body
    }

    /// Gives a step's weights the type and the memory that their product takes.
    pub(super) fn round(&self, step: &Step) -> Vec<Stmt> {
        let (turn, keys) = (self.turn(step), Run::of(step.keys.len()));
        let rows = |part| self.rows(part, &turn, &step.tile, &step.queries, &keys);
        let (weights, mut body) = (rows(Part::Weights), vec![]);
        if self.dtype(&weights) != self.problem.wide {
            body.push(self.copy(&weights, &rows(Part::Scores)));
        }
        if self.buffer(Part::HeldWeights).is_some() {
            body.push(self.copy(&rows(Part::HeldWeights), &weights));
        }
        body
    }

    /// Adds a step's weights to the totals.
    pub(super) fn tally(&self, step: &Step) -> Vec<Stmt> {
        let rows =
            |part, columns| self.rows(part, &step.tile.number, &step.tile, &step.queries, &columns);
        let (total, weights) =
            (rows(Part::Total, Run::of(1)), rows(Part::Weights, Run::of(step.keys.len())));
        let [fresh, adding] =
            [false, true].map(|acc| vec![self.reduce(ReduceOp::Sum, acc, &total, &weights)]);
        choose(step.number.clone(), adding, fresh)
    }

    /// Scales, caps and masks a step's scores.
    pub(super) fn adjust(&self, step: &Step) -> Vec<Stmt> {
        let (problem, turn, keys) = (self.problem, self.turn(step), Run::of(step.keys.len()));
        let number = |bits| tensim_isa::num::to_f64(bits, problem.wide);
        let x = self.rows(Part::Scores, &turn, &step.tile, &step.queries, &keys);
        let mut body = vec![];
        if number(problem.scale) != 1.0 {
            body.push(self.with_number(Mul, &x, &x, number(problem.scale)));
        }
        if let Some(cap) = problem.softcap.map(number) {
            let tanh = self.unary(UnaryOp::Tanh, &x, &x);
            body.extend([
                self.with_number(Div, &x, &x, cap),
                tanh,
                self.with_number(Mul, &x, &x, cap),
            ]);
        }
        if let Some(operand) = &problem.mask {
            let part = self.buffer(Part::WideMask).map_or(Part::Mask, |_| Part::WideMask);
            let (x, mut mask) = (self.apart(x, &step.queries), self.mask(part, operand, step));
            for ((dim, wanted), stride) in
                mask.dims.iter_mut().zip(&x.dims).zip(operand.tile_strides())
            {
                *dim = Dim { len: wanted.len.clone(), along: dim.along.filter(|_| stride != 0) };
            }
            body.push(match operand.dtype {
                DType::Bool => self.hide(&x, &mask, false),
                _ => self.binary(Add, [&x, &x, &mask]),
            });
        }
        let edges = [(self.geometry.ending(step), false), (self.geometry.starting(step), true)];
        for ((queries, leading), hides) in
            edges.into_iter().filter_map(|(edge, it)| Some((edge?, it)))
        {
            let x =
                self.apart(self.rows(Part::Scores, &turn, &step.tile, &queries, &keys), &queries);
            let steps = [0, -1, 0, 1].into_iter().zip(&x.dims);
            let edge = Tile {
                tensor: self.buffer(Part::Edge).expect("the band has an edge"),
                start: vec![Expr::from(KEY_BLOCK as i64) - leading],
                dims: steps.map(|(step, dim)| along(dim.len.clone(), step)).collect(),
            };
            body.extend(when(queries.len(), vec![self.hide(&x, &edge, hides)]));
        }
        body
    }

    /// Adds a step's weights times its values to the sums.
    pub(super) fn mix(&mut self, step: &Step) -> Vec<Stmt> {
        let [m, n, _, columns] = self.design.multiples();
        let (width, zero) = (Run::of(self.problem.v.columns as i64), &Expr::default());
        let held = self.buffer(Part::HeldWeights).map_or(Part::Weights, |_| Part::HeldWeights);
        let mut body = self.by_chunk(step, Side::Values, |this, chunk, keys, turn| {
            let (heads, rows) =
                (Run::of(step.tile.heads.clone()), step.queries.times(this.design.group).padded(m));
            let (width, padded) = (width.padded(columns), keys.padded(n));
            let weights =
                |keys: &Run| this.boxed(held, zero, &[heads.clone(), rows.clone(), keys.clone()]);
            let values =
                |keys| this.boxed(Part::Values, turn, &[heads.clone(), keys, width.clone()]);
            let tail = Run { first: keys.end.clone(), end: padded.end.clone() };
            let mut body = vec![];
            if this.design.pads() {
                let added = values(Run { first: keys.len(), end: padded.len() });
                let clear =
                    vec![this.fill(&weights(&tail), 0.0), this.pad(&added, Part::ValuePadding)];
                body = when(tail.len(), clear);
            }
            let sums = this.boxed(Part::Sums, zero, &[heads.clone(), rows.clone(), width.clone()]);
            let tiles = [sums, weights(&padded), values(Run::of(padded.len()))];
            let [fresh, adding] =
                [false, true].map(|acc| vec![this.multiply(Side::Values, acc, tiles.clone())]);
            body.extend(choose(step.number.clone() + chunk.clone(), adding, fresh));
            body
        });
        if self.problem.has_late_queries {
            let Run { first, end } = step.queries.clone();
            let late = [Run::of(first), Run { first: end, end: step.tile.queries.len() }];
            let late = late.iter().filter(|queries| queries.len().constant() != Some(0));
            let clear =
                late.map(|it| self.fill(&self.rows(Part::Sums, zero, &step.tile, it, &width), 0.0));
            body.extend(when(is_zero(step.number.clone()), clear.collect()));
        }
        body
    }

    /// Divides a tile's sums by their totals, and stores them.
    pub(super) fn finish(&self, tile: &geometry::Tile) -> Vec<Stmt> {
        let (queries, width) =
            (Run::of(tile.queries.len()), Run::of(self.problem.v.columns as i64));
        let rows = |part, columns| self.rows(part, &tile.number, tile, &queries, columns);
        let one = Run::of(1);
        let (total, sums, result) =
            (rows(Part::Total, &one), rows(Part::Sums, &width), rows(Part::Result, &width));
        let is_direct = self.dtype(&result) == self.problem.wide;
        let mut body = vec![
            self.with_number(Max, &total, &total, 1.0),
            self.invert(&total),
            self.binary(
                Mul,
                [if is_direct { &result } else { &sums }, &sums, &across(&total, &sums)],
            ),
        ];
        body.extend((!is_direct).then(|| self.copy(&result, &sums)));
        let home = self.array(&self.problem.result, tile, &tile.queries, &width);
        body.push(self.copy(&home, &self.apart(result, &queries)));
        body
    }

    /// Loads a step's keys or values a chunk at a time. `body` is given the chunk's number, its
    /// keys within the block, and the turn of the buffer that holds it.
    fn by_chunk(
        &mut self,
        step: &Step,
        side: Side,
        body: impl FnOnce(&Self, &Expr, &Run, &Expr) -> Vec<Stmt>,
    ) -> Vec<Stmt> {
        let (problem, size) = (self.problem, self.design.keys);
        let chunks = parts(&step.keys.len(), problem.block(), size);
        self.repeat("chunk", Run::of(chunks), |this, chunk| {
            let keys = match size < problem.block() {
                true => Run::part(&step.keys.len(), size, &chunk),
                false => Run::of(step.keys.len()),
            };
            let geometry::Tile { number, index, .. } = step.tile.clone();
            let (turn, is_new) = match this.geometry.sharers() {
                Some(tiles) => {
                    let mut earlier = remainder(index.clone(), tiles.clone());
                    // A core may start among the tiles that share a load.
                    if this.design.cores > 1 {
                        earlier = Expr::binary(Mul, earlier, number);
                    }
                    (Expr::binary(Div, index, tiles), is_zero(earlier))
                }
                None => (
                    this.turn(step) * problem.block().div_ceil(size) as i64 + chunk.clone(),
                    1.into(),
                ),
            };
            let [first, end] =
                [&keys.first, &keys.end].map(|key| key.clone() + step.keys.first.clone());
            let load = this.feed(side, &step.tile, &Run { first, end }, &turn);
            [when(is_new, load), body(this, &chunk, &keys, &turn)].concat()
        })
    }

    /// A step's part of the mask, with a length of 1 wherever it broadcasts.
    fn mask(&self, part: Part, mask: &Operand, step: &Step) -> Tile {
        let lens = [
            step.tile.heads.clone(),
            step.queries.len(),
            (self.design.group as i64).into(),
            step.keys.len(),
        ];
        let lens = lens.into_iter().zip(mask.tile_strides());
        // With no key or no query, there may be no element to read.
        let runs =
            lens.map(|(len, stride)| Run::of(if stride == 0 { len.at_most(1) } else { len }));
        self.boxed(part, &self.turn(step), &Vec::from_iter(runs))
    }
}

fn is_zero(number: Expr) -> Expr {
    Expr::compare(CompareOp::Eq, number, 0.into())
}
