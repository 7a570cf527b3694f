//! Products on Tensor Cores.
//!
//! A convolution is a matrix product whose rows are its positions, and whose terms run over channels,
//! rows and columns. Its windows are gathered as the fragments are filled.

use tensim_isa::Instr;

use super::Writer;
use super::index::{lens, product};
use super::names::type_name;
use super::product::summed_axis;
use crate::back::cuda::facts::is_multiple;
use crate::back::cuda::fragments::{Panel, roles};
use crate::back::cuda::storage::{ALIGNMENT, Place};
use crate::back::cuda::task::Task;
use crate::tensor::{Expr, Tile};

/// What one `mma` takes of each row, along k.
const STEP_BYTES: u64 = 32;

impl Writer<'_> {
    /// Declares `sums` for each panel of each matrix of the batch, lets `add` add to them, and stores them.
    pub(super) fn hold(&mut self, task: &Task, add: impl FnOnce(&mut Self, &[Expr])) {
        let (panel, lens) = (Panel::of(task, self.program, &self.facts), lens(&task.dst));
        let batch: Vec<_> =
            roles(task).0.iter().map(|&dim| self.serial(&format!("b{dim}"), &lens[dim])).collect();
        let [top, left] = [(0, "down"), (1, "across")].map(|(axis, name)| {
            let count = self.serial(name, &panel.counts[axis].into());
            self.expr(&(count * panel.size()[axis]))
        });
        self.open("");
        let [operands, sums] = [task.source(0), &task.dst].map(|tile| type_name(self.dtype(tile)));
        let Panel { warps_down, fragments: [down, across], .. } = panel;
        self.line(format!(
            "Fragments<{operands}, {sums}, {warps_down}, {down}, {across}> sums({top}, {left});"
        ));

        let (size, columns) = (panel.size(), roles(task).2);
        let [m, n] = [(0, "m"), (1, "n")]
            .map(|(axis, name)| self.variable(name, &(panel.counts[axis] * size[axis]).into()));
        let (mut at, mut inside) = self.row(task, &batch, m);
        inside.push(self.facts.less(n.clone(), lens[columns].clone()));
        at[columns] = n;
        let sum = self.choice(
            &inside,
            self.address(&task.dst, &self.offset(&task.dst, &at)),
            "nullptr".into(),
        );
        self.line(format!("const auto c = [&](Index m, Index n) -> {sums}* {{ return {sum}; }};"));
        match task.accumulates.constant() {
            Some(0) => {}
            Some(_) => self.line("sums.load(c);"),
            None => self.line(format!("if ({}) sums.load(c);", self.condition(&task.accumulates))),
        }
        self.scope(|this| add(this, &batch));
        self.line("sums.store(c);");
    }

    /// Adds one matrix of the batch to `sums`.
    pub(super) fn multiply(&mut self, task: &Task, batch: &[Expr]) {
        let depth = product(&self.taps(task));
        if depth.constant() != Some(0) {
            self.open("");
            for (factor, name) in ["a", "b"].into_iter().enumerate() {
                let rows = self
                    .aligned(task, factor, batch)
                    .unwrap_or_else(|| self.gathered(task, factor, batch));
                self.line(format!("const auto {name} = {rows};"));
            }
            self.line(format!("sums.add({}, a, b);", self.expr(&depth)));
        }
    }

    /// The lengths by which rows are counted. Inner ones are their capacities, so that they are constants.
    fn row_lens(&self, task: &Task) -> Vec<Expr> {
        let (capacities, rows) = (self.facts.capacities(self.program, &task.dst), roles(task).1);
        let inner = rows[1..].iter().map(|&dim| capacities[dim].into());
        [task.dst.dims[rows[0]].len.clone()].into_iter().chain(inner).collect()
    }

    /// The index in `dst` of the start of row `m`, and the conditions under which there is such a row.
    fn row(&self, task: &Task, batch: &[Expr], m: Expr) -> (Vec<Expr>, Vec<Expr>) {
        let (mut at, lens) = (batch.to_vec(), self.row_lens(task));
        at.resize(task.dst.dims.len(), 0.into());
        let mut inside = vec![self.facts.less(m.clone(), product(&lens))];
        for (nth, (dim, index)) in roles(task).1.into_iter().zip(self.unravel(m, &lens)).enumerate()
        {
            let len = &task.dst.dims[dim].len;
            inside.extend((*len != lens[nth]).then(|| self.facts.less(index.clone(), len.clone())));
            at[dim] = index;
        }
        (at, inside)
    }

    /// How many rows the left factor (0) has, or columns the right one (1).
    fn count(&self, task: &Task, factor: usize) -> Expr {
        if factor == 0 {
            product(&self.row_lens(task))
        } else {
            task.dst.dims[roles(task).2].len.clone()
        }
    }

    /// A factor that is read an element at a time.
    fn gathered(&mut self, task: &Task, factor: usize, batch: &[Expr]) -> String {
        let (count, taps) = (self.count(task, factor), self.taps(task));
        let (row, k) = (self.variable("row", &count), self.variable("k", &product(&taps)));
        let (mut at, _) = self.row(task, batch, if factor == 0 { row.clone() } else { 0.into() });
        at[roles(task).2] = row;
        let number = self.factor(task, factor, (&at, &self.unravel(k, &taps)), &[], None);
        format!("gathered({}, [&](Index row, Index k) {{ return {number}; }})", self.expr(&count))
    }

    /// A factor that `ldmatrix` can read.
    fn aligned(&self, task: &Task, factor: usize, batch: &[Expr]) -> Option<String> {
        let (tile, count) = (task.source(factor), self.count(task, factor));
        let (size, first) = (self.dtype(tile).bytes_for(1), self.offset(tile, batch));
        let (pitch, is_transposed) = match self.matrix_strides(task, factor)? {
            [pitch, 1] => (pitch, false),
            [1, pitch] if size == 2 && is_multiple(&count, 8) => (pitch, true),
            _ => return None,
        };
        let place = self.storage.places[self.program.root(tile.tensor).0];
        let suits = matches!(place, Place::Shared(_))
            && is_multiple(&product(&self.taps(task)), STEP_BYTES / size)
            && [&first, &pitch.into()].into_iter().all(|it| is_multiple(it, ALIGNMENT / size));
        let (operands, first, count) =
            (type_name(self.dtype(tile)), self.address(tile, &first), self.expr(&count));
        suits.then(|| {
            format!("Aligned<{operands}, {is_transposed}>{{{first}, {pitch}, int({count})}}")
        })
    }

    /// From each of a factor's rows or columns to the next, and from each term to the next, if those
    /// steps are even.
    fn matrix_strides(&self, task: &Task, factor: usize) -> Option<[i64; 2]> {
        let (tile, terms) = (task.source(factor), summed_axis(task, factor));
        match (&task.instr, factor) {
            (&Instr::Conv { pad, .. }, 0) => {
                let has_padding = pad.iter().any(|&side| task.int(side).constant() != Some(0));
                let is_pointwise = product(&self.taps(task)[1..]).constant() == Some(1)
                    && lens(tile)[2..] == self.row_lens(task)[1..]
                    && !has_padding;
                Some([
                    self.stride(tile, &[0, 2, 3]).filter(|_| is_pointwise)?,
                    self.stride(tile, &[1])?,
                ])
            }
            (Instr::Conv { .. }, _) => {
                Some([self.stride(tile, &[0])?, self.stride(tile, &[1, 2, 3])?])
            }
            _ => Some([
                self.stride(tile, &[summed_axis(task, 1 - factor)])?,
                self.stride(tile, &[terms])?,
            ]),
        }
    }

    /// The one stride with which some dimensions of a tile can be counted in row-major order.
    fn stride(&self, tile: &Tile, dims: &[usize]) -> Option<i64> {
        let strides = self.program.strides(tile);
        let dims: Vec<_> =
            dims.iter().filter(|&&dim| tile.dims[dim].len.constant() != Some(1)).collect();
        let follows = |pair: &[&usize]| {
            tile.dims[*pair[1]].len.clone() * strides[*pair[1]] == strides[*pair[0]].into()
        };
        dims.windows(2).all(follows).then(|| dims.last().map_or(0, |&&dim| strides[dim]))
    }
}
