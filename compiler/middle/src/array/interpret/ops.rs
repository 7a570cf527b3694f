//! The value of each kind of right side, as the bits of its elements in row-major order.

use tensim_isa::{DType, ReduceOp, Round, Window, num};

use super::{InterpretError, State, positions};
use crate::array::{Expr, Func, Op, Statement, View};

impl Func {
    /// The result for one element of each argument.
    pub fn apply(self, types: &[DType], bits: &[u64]) -> u64 {
        let from = types[0];
        match (self, bits) {
            (Self::Unary(op), &[x]) => op.apply(from, x),
            (Self::Binary(op), &[a, b]) => op.apply(from, a, b),
            (Self::Compare(op), &[a, b]) => op.apply(from, a, b).into(),
            (Self::Select, &[0, _, chosen] | &[_, chosen, _]) => chosen,
            (Self::Convert { to, round, saturate }, &[x]) => {
                num::convert(x, from, to, round, saturate)
            }
            (Self::Convert { to, round, saturate }, &[x, scale, bias]) => {
                let (scale, bias) = (num::to_f64(scale, types[1]), num::to_f64(bias, types[2]));
                num::convert_affine(x, from, to, round, saturate, scale, bias)
            }
            (Self::Narrow { to }, &[x]) => num::convert(x, from, to, Round::Even, false),
            (Self::Bitcast { .. }, &[x]) => x,
            (Self::Quantize, &[x, scale, zero]) => num::quantize(x, from, types[2], scale, zero),
            (Self::Dequantize, &[q, scale, zero]) => {
                num::dequantize(q, from, types[1], scale, zero)
            }
            _ => unreachable!("{self:?} does not take {} arguments", bits.len()),
        }
    }
}

impl State<'_> {
    pub(super) fn statement(&mut self, statement: &Statement) -> Result<(), InterpretError> {
        let Statement { dst, op, origin } = statement;
        let misplaced = |cause| InterpretError::Sparse { origin: origin.clone(), cause };
        let elements = match op {
            Op::Map(expr) => self.map(expr, dst.elements() as usize),
            Op::Reduce { op, src, init } => self.reduce(*op, dst, src, init),
            Op::Matmul(product) => self.matmul(dst, product).map_err(misplaced)?,
            Op::Conv { product, window, groups, fill } => {
                self.conv(dst, product, window, *groups as usize, *fill).map_err(misplaced)?
            }
            Op::Pool { op, src, window, fill } => self.pool(*op, dst, src, window, *fill),
            Op::Scan { op, src, axis } => self.scan(*op, dst, src, *axis),
            Op::Attention(attention) => self.attention(dst, attention),
            Op::Iota => (0..dst.elements()).collect(),
            Op::Gather { table, indices, axis } => self.gather(table, indices, *axis, origin)?,
            Op::Scatter { table, src, indices, acc } => {
                return self.scatter(table, src, indices, *acc, origin);
            }
        };
        if !matches!(op, Op::Map(_) | Op::Gather { .. }) {
            (self.observer)(self.dtype(dst), &elements);
        }
        self.write_at(dst.array, &positions(dst, &self.counters), &elements);
        Ok(())
    }

    /// Where the sums of `dst` start.
    pub(super) fn start(&self, dst: &View, init: &Option<View>, default: u64) -> Vec<u64> {
        init.as_ref().map_or_else(|| vec![default; dst.elements() as usize], |init| self.read(init))
    }

    fn map(&self, expr: &Expr, len: usize) -> Vec<u64> {
        let (func, operands) = match expr {
            Expr::Read(view) => return self.read(view),
            Expr::Literal(_, bits) => return vec![*bits; len],
            Expr::Apply(func, operands) => (func, operands),
        };
        let types: Vec<_> = operands.iter().map(|expr| expr.dtype(&self.program.arrays)).collect();
        let operands: Vec<_> = operands.iter().map(|expr| self.map(expr, len)).collect();
        let mut bits = vec![0; operands.len()];
        let element = |index: usize| {
            bits.iter_mut().zip(&operands).for_each(|(bits, operand)| *bits = operand[index]);
            func.apply(&types, &bits)
        };
        let results: Vec<_> = (0..len).map(element).collect();
        (self.observer)(func.result(|index| types[index]), &results);
        results
    }

    fn widened(&self, src: &View, to: DType) -> Vec<u64> {
        let (from, elements) = (self.dtype(src), self.read(src));
        if from == to {
            return elements;
        }
        elements.into_iter().map(|bits| num::widen(bits, from, to)).collect()
    }

    fn reduce(&self, op: ReduceOp, dst: &View, src: &View, init: &Option<View>) -> Vec<u64> {
        let dtype = self.dtype(dst);
        let mut results = self.start(dst, init, op.identity(dtype));
        let targets =
            View::whole(dst.array, &dst.shape).broadcast(&src.shape).expect("it is valid");
        for (target, term) in positions(&targets, &[]).into_iter().zip(self.widened(src, dtype)) {
            let result = &mut results[target as usize];
            *result = op.combiner().apply(dtype, *result, term);
        }
        results
    }

    fn pool(&self, op: ReduceOp, dst: &View, src: &View, window: &Window, fill: u64) -> Vec<u64> {
        let dtype = self.dtype(dst);
        let mut results = self.start(dst, &None, op.identity(dtype));
        let images = self.widened(src, dtype);
        for (results, image) in results.chunks_mut(plane(dst)).zip(images.chunks(plane(src))) {
            for tap in 0..window.size[0] * window.size[1] {
                let terms = under_tap(image, src, dst, window, tap, fill);
                for (result, term) in results.iter_mut().zip(terms) {
                    *result = op.combiner().apply(dtype, *result, term);
                }
            }
        }
        results
    }

    fn scan(&self, op: ReduceOp, dst: &View, src: &View, axis: usize) -> Vec<u64> {
        let dtype = self.dtype(dst);
        let mut results = self.widened(src, dtype);
        let step = src.shape[axis + 1..].iter().product::<u64>() as usize;
        for block in results.chunks_mut(src.shape[axis] as usize * step) {
            for at in step..block.len() {
                block[at] = op.combiner().apply(dtype, block[at - step], block[at]);
            }
        }
        results
    }
}

/// The elements in a view's last two dimensions.
pub(super) fn plane(view: &View) -> usize {
    view.shape.iter().rev().take(2).product::<u64>() as usize
}

/// What one tap of a window sees of one channel of `src`, at each position of `dst`.
pub(super) fn under_tap(
    image: &[u64],
    src: &View,
    dst: &View,
    window: &Window,
    tap: u64,
    fill: u64,
) -> Vec<u64> {
    let tap = [tap / window.size[1], tap % window.size[1]];
    let along = |axis: usize, position: u64| {
        let padded = position * window.stride[axis] + tap[axis] * window.dilation[axis];
        padded.checked_sub(window.before[axis]).filter(|&index| index < src.shape[2 + axis])
    };
    let mut seen = Vec::with_capacity(plane(dst));
    for row in (0..dst.shape[2]).map(|position| along(0, position)) {
        seen.extend((0..dst.shape[3]).map(|position| match (row, along(1, position)) {
            (Some(row), Some(column)) => image[(row * src.shape[3] + column) as usize],
            _ => fill,
        }));
    }
    seen
}
