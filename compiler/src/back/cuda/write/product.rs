//! The terms of `gemm` and `conv`, and their sums on ordinary lanes.

use tensim_isa::num::{BlockSum, Scaled};
use tensim_isa::{Arithmetic, BinaryOp, DType, Instr};

use super::Writer;
use super::index::{lens, product};
use super::names::{element, type_name};
use crate::back::cuda::task::{Operand, Task};
use crate::tensor::{Expr, Tile};

/// A scaled factor's scales, its zero points, and the length of a block.
type Scales<'a> = (&'a Tile, Option<&'a Operand>, Expr);

impl Writer<'_> {
    /// The lengths of the loops over one sum's terms: k, or else channels, rows and columns.
    pub(super) fn taps(&self, task: &Task) -> Vec<Expr> {
        let [a, b] = [0, 1].map(|factor| lens(task.source(factor)));
        match task.instr {
            Instr::Conv { groups, .. } => {
                [&[self.quotient(&a[1], &task.int(groups))], &b[2..]].concat()
            }
            _ => a[a.len() - 1..].to_vec(),
        }
    }

    fn quotient(&self, a: &Expr, b: &Expr) -> Expr {
        self.facts.simplify(&Expr::binary(BinaryOp::Div, a.clone(), b.clone()))
    }

    /// The index in the left factor (0) or the right one (1) of a term of `dst[at]`, and the
    /// conditions under which it is no padding.
    fn place(
        &self,
        task: &Task,
        factor: usize,
        at: &[Expr],
        tap: &[Expr],
    ) -> (Vec<Expr>, Vec<Expr>) {
        match (&task.instr, factor) {
            (&Instr::Conv { stride, pad, dilation, groups, .. }, 0) => {
                let (mut index, inside) = self.under(task, (stride, pad, dilation), at, &tap[1..]);
                let filters = self.quotient(&task.dst.dims[1].len, &task.int(groups));
                let is_one = task.int(groups).constant() == Some(1);
                let group = if is_one { 0.into() } else { self.quotient(&at[1], &filters) };
                index[1] = product(&[group, self.taps(task).swap_remove(0)]) + tap[0].clone();
                (index, inside)
            }
            (Instr::Conv { .. }, _) => ([&at[1..2], tap].concat(), vec![]),
            _ => {
                let mut index = at.to_vec();
                index[summed_axis(task, factor)] = tap[0].clone();
                (index, vec![])
            }
        }
    }

    /// The number that a factor gives a term of `dst[at]`, where all of `guards` hold. A sparse one
    /// has it at the index `kept` along its summed axis.
    pub(super) fn factor(
        &self,
        task: &Task,
        factor: usize,
        (at, tap): (&[Expr], &[Expr]),
        guards: &[Expr],
        kept: Option<Expr>,
    ) -> String {
        let ((dense, inside), tile) = (self.place(task, factor, at, tap), task.source(factor));
        let (axis, mut stored) = (summed_axis(task, factor), dense.clone());
        stored[axis] = kept.unwrap_or_else(|| dense[axis].clone());
        let (Instr::Gemm { block, .. } | Instr::Conv { block, .. }) = task.instr else {
            unreachable!("it is a product")
        };
        let (number, padding) = match task.companions.scales[factor] {
            Some(it) => {
                let scales = (
                    task.source(it.scale),
                    it.zero.map(|zero| &task.sources[zero]),
                    task.int(block[factor]),
                );
                let values =
                    Scaled { elements: self.dtype(tile), scales: self.dtype(scales.0) }.values();
                (self.scaled(tile, &stored, scales, &dense, axis), element(values, 0))
            }
            None if matches!(task.instr, Instr::Conv { .. }) => {
                (self.read(tile, &stored), self.operand(&task.sources[2], &[]))
            }
            None => (self.read(tile, &stored), element(self.dtype(tile), 0)),
        };
        self.choice(&[guards, &inside].concat(), number, padding)
    }

    /// What `elements[stored]` stands for, whose place among all the terms is `dense`.
    pub(super) fn scaled(
        &self,
        elements: &Tile,
        stored: &[Expr],
        (scale, zero, block): Scales,
        dense: &[Expr],
        axis: usize,
    ) -> String {
        let (types, mut at) =
            (Scaled { elements: self.dtype(elements), scales: self.dtype(scale) }, dense.to_vec());
        at[axis] = self.quotient(&dense[axis], &block);
        let zero = zero.map_or(element(DType::U8, 0), |zero| self.operand(zero, &at));
        let (element, scale) = (self.read(elements, stored), self.read(scale, &at));
        format!(
            "scaled<{}>({element}, {scale}, {zero}, {:?}f)",
            type_name(types.values()),
            types.unit()
        )
    }

    pub(super) fn sum_of_products(&mut self, task: &Task, at: &[Expr]) -> String {
        let (taps, sums) = (self.taps(task), self.dtype(&task.dst));
        self.start_sum(task, at, 0);
        if product(&taps).constant() == Some(0) {
            return "sum".into();
        } else if let Some(rule) = task.arithmetic.rule(self.dtype(task.source(0)), sums) {
            return self.sum_in_blocks(task, at, rule);
        }
        self.scope(|this| {
            let tap: Vec<_> = ["k", "r", "s"]
                .iter()
                .zip(&taps)
                .map(|(name, len)| this.serial(name, len))
                .collect();
            let kept =
                task.companions.sparse.map(|sparse| this.find_term(task, sparse.index, at, &tap));
            let [a, b] = [(0, None), (1, kept)]
                .map(|(factor, kept)| this.factor(task, factor, (at, &tap), &[], kept));
            this.line(match task.arithmetic {
                Arithmetic::Unfused => {
                    format!("sum = addv(sum, convert<{}>(multv({a}, {b})));", type_name(sums))
                }
                Arithmetic::Fused | Arithmetic::TensorCore(_) => {
                    format!("sum = fmav({a}, {b}, sum);")
                }
            });
        });
        "sum".into()
    }

    /// Opens the block that runs if a sparse factor has this term, and returns where it keeps it.
    fn find_term(&mut self, task: &Task, indices: usize, at: &[Expr], tap: &[Expr]) -> Expr {
        let (Instr::Gemm { sparsity, .. } | Instr::Conv { sparsity, .. }) = task.instr else {
            unreachable!("it is a product")
        };
        let (indices, axis, mut index) =
            (task.source(indices), summed_axis(task, 1), self.place(task, 1, at, tap).0);
        index[axis] = self.variable("j", &indices.dims[axis].len);
        let fault = self.fault(task, "a sparse index is out of place");
        let numbers = [
            tap[0].clone(),
            self.taps(task).swap_remove(0),
            task.int(sparsity[0]),
            task.int(sparsity[1]),
        ];
        let (index, numbers) =
            (self.read(indices, &index), numbers.map(|it| self.expr(&it)).join(", "));
        self.line(format!("const auto index = [&](Index j) {{ return {index}; }};"));
        self.open(format!(
            "if (const Index term = kept_term(index, {numbers}, {fault}); term >= 0)"
        ));
        self.variable("term", &indices.dims[axis].len)
    }

    /// The arithmetic of Tensor Cores that this GPU lacks, or that the tiler did not give them.
    fn sum_in_blocks(&mut self, task: &Task, at: &[Expr], rule: BlockSum) -> String {
        let taps = self.taps(task);
        let (depth, BlockSum { terms, bits, floor, round, kept_bits, .. }) = (product(&taps), rule);
        let k = self.variable("k", &depth);
        for (factor, name) in ["a", "b"].into_iter().enumerate() {
            let number =
                self.factor(task, factor, (at, &self.unravel(k.clone(), &taps)), &[], None);
            self.line(format!("const auto {name} = [&](Index k) {{ return {number}; }};"));
        }
        format!(
            "block_sum<{terms}, {bits}, {floor}, Round::{round:?}, {kept_bits}>(sum, {}, a, b)",
            self.expr(&depth)
        )
    }
}

/// The dimension of a factor along which its terms and its companions run.
pub fn summed_axis(product: &Task, factor: usize) -> usize {
    match product.instr {
        Instr::Conv { .. } => 1,
        _ => product.dst.dims.len() - 1 - factor,
    }
}
