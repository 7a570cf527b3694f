//! Fixes the first counters: a program's arguments, which leaves what one run carries out, or all
//! those around a statement, which leaves one trip's work.

use tensim_isa::DType;

use super::{Expr, Index, Item, Op, Program, Statement, View};

impl Program {
    /// The program without arguments that does what this one does when they have these `values`,
    /// which must lie in their ranges. It has the same arrays.
    pub(super) fn specialised(&self, values: &[i64]) -> Self {
        let starts = self.arguments.iter().map(|argument| argument.range.start);
        let counters: Vec<_> = values.iter().zip(starts).map(|(value, it)| value - it).collect();
        let mut program = Self { arguments: vec![], ..self.clone() };
        self.specialise(&mut program.body, &counters);
        program
    }

    fn specialise(&self, items: &mut Vec<Item>, counters: &[i64]) {
        items.retain_mut(|item| match item {
            Item::Loop { limits, body, .. } => {
                limits.iter_mut().for_each(|limit| *limit = limit.given(counters));
                self.specialise(body, counters);
                !body.is_empty()
            }
            Item::Statement(statement) => {
                statement.specialise(counters, self.arrays[statement.dst.array].dtype);
                statement.dst.elements() > 0
            }
        });
    }
}

impl View {
    fn specialise(&mut self, counters: &[i64]) {
        for (dim, length) in std::mem::take(&mut self.lengths).iter() {
            self.resize(dim, length.given(counters));
        }
        let Index { first, steps } = self.start().given(counters);
        (self.offset, self.moves) = (first, steps);
    }
}

impl Statement {
    /// Gives the first counters these values. `dtype` is that of its result, which may become empty.
    pub(super) fn specialise(&mut self, counters: &[i64], dtype: DType) {
        self.views_mut().for_each(|view| view.specialise(counters));
        self.drop_empty_sum(dtype);
    }

    /// Makes a sum of no terms its starting value, of the type `dtype`.
    pub(super) fn drop_empty_sum(&mut self, dtype: DType) {
        let is_empty = |view: &View| view.elements() == 0;
        let (init, identity) = match &self.op {
            Op::Reduce { op, src, init } if is_empty(src) => (init, op.identity(dtype)),
            Op::Matmul(product) | Op::Conv { product, .. } if is_empty(&product.b) => {
                (&product.init, 0)
            }
            Op::Attention(attention) if is_empty(&attention.k) => (&None, 0),
            _ => return,
        };
        self.op = Op::Map(init.clone().map_or(Expr::Literal(dtype, identity), Expr::Read));
    }
}
