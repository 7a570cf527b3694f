//! What each tensor operation means: one element at a time, from the scalar definitions.
//!
//! The kernels are tested against this, and it runs whatever they do not cover. An operation that
//! picks rows comes here [one row at a time](super::picks).

use tensim_isa::num::{self, Dot};
use tensim_isa::{Arithmetic, DType, Dims, Instr, Op, ReduceOp, Round, Window, scalar_instr};

use super::companions::Factor;
use super::view::{Bound, View, indices};

pub fn run(op: &Op<'_>, bound: &mut Bound<'_>) {
    for index in indices(&bound.dst.layout.shape) {
        let bits = element(op, bound, &index);
        bound.dst.set(&index, bits);
    }
}

/// The new value of `dst[index]`.
pub fn element(op: &Op<'_>, bound: &Bound<'_>, index: &[usize]) -> u64 {
    let to = op.dst.dtype;
    let arg = |which| bound.source(which).get(index);
    let dtype = |which| bound.source(which).layout.dtype;
    let start = |identity| if op.accumulates { bound.dst.view().get(index) } else { identity };
    let reduce = |reduce: ReduceOp| {
        let mut sum = start(reduce.identity(to));
        terms(op, bound, index, &mut |term| sum = reduce.combiner().apply(to, sum, term));
        sum
    };
    match *op.instr {
        Instr::LoadV { .. }
        | Instr::StoreV { .. }
        | Instr::MoveV { .. }
        | Instr::BitcastV { .. }
        | Instr::Gather { .. }
        | Instr::Fill { .. } => arg(0),
        Instr::Select { .. } => arg(if arg(0) != 0 { 1 } else { 2 }),
        Instr::Unary { op, .. } => op.apply(to, arg(0)),
        Instr::Binary { op, .. } => op.apply(to, arg(0), arg(1)),
        Instr::Iota { .. } => ramp(to, arg(0), arg(1), index[index.len() - 1]),
        Instr::Fma { .. } => Dot { a: to, b: to, acc: to, arithmetic: Arithmetic::Fused }.step(
            arg(2),
            arg(0),
            arg(1),
        ),
        Instr::Compare { op, .. } => op.apply(dtype(0), arg(0), arg(1)).into(),
        Instr::Narrow { .. } => num::convert(arg(0), dtype(0), to, Round::Even, false),
        Instr::Convert { round, sat, scale: None, bias: None, .. } => {
            num::convert(arg(0), dtype(0), to, round, sat)
        }
        Instr::Convert { round, sat, .. } => {
            let [scale, bias] = [1, 2].map(|which| num::to_f64(arg(which), dtype(which)));
            num::convert_affine(arg(0), dtype(0), to, round, sat, scale, bias)
        }
        Instr::Quantize { .. } => num::quantize(arg(0), dtype(0), to, arg(1), arg(2)),
        Instr::Dequantize { .. } => num::dequantize(arg(0), dtype(0), to, arg(1), arg(2)),
        Instr::Scatter { acc: false, .. } => arg(0),
        Instr::Scatter { acc: true, .. } => reduce(ReduceOp::Sum),
        Instr::Reduce { op, .. } | Instr::Pool { op, .. } => reduce(op),
        Instr::Scan { op, .. } => {
            let [so_far, term] = scan_step(bound, index);
            op.combiner().apply(to, so_far, term)
        }
        Instr::ArgReduce { op, .. } => {
            let (mut best, mut found, mut place) = (arg(0), 0, 0);
            reduced(bound, index, &mut |bits| {
                if op.prefers(dtype(0), bits, best) {
                    (best, found) = (bits, place);
                }
                place += 1;
            });
            found
        }
        Instr::Widen { .. } => {
            let factor = Factor::of(op, bound, 0);
            let (value, scaled) =
                factor.get(index).zip(factor.scaled()).expect("it is dense and scaled");
            num::convert(value, scaled.values(), to, Round::Even, false)
        }
        Instr::Gemm { .. } | Instr::Conv { .. } => {
            let (dot, mut sum) = (op.dot(), start(0));
            let Some(rule) = dot.rule() else {
                factors(op, bound, index, &mut |a, b| sum = dot.step(sum, a, b));
                return sum;
            };
            // Broadcasting can ask for any number of terms, so only a block of them is held.
            let mut block = Vec::with_capacity(rule.terms);
            factors(op, bound, index, &mut |a, b| {
                block.push([a, b]);
                if block.len() == rule.terms {
                    sum = dot.sum(sum, &block);
                    block.clear();
                }
            });
            dot.sum(sum, &block)
        }
        scalar_instr!() => unreachable!("the core executes its own instructions"),
    }
}

/// What a reduction, a scan or a pool combines into `dst[index]`, in order and in the type of `dst`.
pub fn terms(op: &Op<'_>, bound: &Bound<'_>, index: &[usize], visit: &mut dyn FnMut(u64)) {
    let src = bound.source(0);
    let widen = |bits| num::widen(bits, src.layout.dtype, op.dst.dtype);
    match op.instr {
        Instr::Pool { .. } => {
            for tap in indices(&op.window.size.map(|len| len as usize)) {
                let term = under(src, &op.window, [index[0], index[1]], &index[2..], &tap);
                visit(term.map_or(op.fill(), |at| widen(src.get(&at))));
            }
        }
        Instr::Scan { .. } => scan_step(bound, index).into_iter().for_each(visit),
        Instr::Iota { .. } => (0..2).for_each(|which| visit(bound.source(which).get(index))),
        _ => reduced(bound, index, &mut |bits| visit(widen(bits))),
    }
}

/// The elements of the first source that lie along the dimensions which are 1 in `dst`.
fn reduced(bound: &Bound<'_>, index: &[usize], visit: &mut dyn FnMut(u64)) {
    let src = bound.source(0);
    let lens = src.layout.shape.iter().zip(&bound.dst.layout.shape);
    let reduced: Dims<_> = lens.map(|(&len, &kept)| if kept == 1 { len } else { 1 }).collect();
    for inner in indices(&reduced) {
        let at: Dims<_> = index.iter().zip(&inner).map(|(outer, inner)| outer + inner).collect();
        visit(src.get(&at));
    }
}

/// The element of `dst` before `index`, or the row's start; and the term that a scan adds to it.
fn scan_step(bound: &Bound<'_>, index: &[usize]) -> [u64; 2] {
    let (src, dst) = (bound.source(0), bound.dst.view());
    let so_far = match index {
        [row @ .., column @ 1..=usize::MAX] => dst.get(&join(&[row, &[column - 1]])),
        _ => bound.source(1).get(index),
    };
    [so_far, num::widen(src.get(index), src.layout.dtype, dst.layout.dtype)]
}

/// `start + count * step`.
pub fn ramp(dtype: DType, start: u64, step: u64, count: usize) -> u64 {
    if dtype.is_float() {
        let value = num::to_f64(start, dtype) + count as f64 * num::to_f64(step, dtype);
        num::convert(value.to_bits(), DType::F64, dtype, Round::Even, false)
    } else {
        num::wrap(start.wrapping_add(step.wrapping_mul(count as u64)) as i64, dtype)
    }
}

/// The pairs of numbers that a `gemm` or a `conv` multiplies for `dst[index]`, in order.
pub fn factors(op: &Op<'_>, bound: &Bound<'_>, index: &[usize], visit: &mut dyn FnMut(u64, u64)) {
    let [a, b] = [0, 1].map(|which| Factor::of(op, bound, which));
    let depth = a.elements.layout.shape[a.axis] / op.groups as usize;
    let mut visit =
        |a: Option<u64>, b: Option<u64>| a.zip(b).into_iter().for_each(|(a, b)| visit(a, b));
    match (op.instr, index) {
        (Instr::Conv { .. }, &[image, filter, ref place @ ..]) => {
            let first = filter / (b.elements.layout.shape[0] / op.groups as usize) * depth;
            for tap in indices(&[depth, op.window.size[0] as usize, op.window.size[1] as usize]) {
                let x = under(a.elements, &op.window, [image, first + tap[0]], place, &tap[1..]);
                visit(x.map_or(Some(op.fill()), |x| a.get(&x)), b.get(&join(&[&[filter], &tap])));
            }
        }
        (_, &[ref batch @ .., m, n]) => {
            for k in 0..depth {
                visit(a.get(&join(&[batch, &[m, k]])), b.get(&join(&[batch, &[k, n]])));
            }
        }
        _ => unreachable!("a product has rows and columns"),
    }
}

/// The index in one plane that lies under a tap of the window at `place`, unless it is padding.
fn under(
    src: View<'_>,
    window: &Window,
    plane: [usize; 2],
    place: &[usize],
    tap: &[usize],
) -> Option<[usize; 4]> {
    let [row, column] = [0, 1].map(|axis| {
        let padded =
            place[axis] as u64 * window.stride[axis] + tap[axis] as u64 * window.dilation[axis];
        let at = padded.checked_sub(window.before[axis])? as usize;
        (at < src.layout.shape[2 + axis]).then_some(at)
    });
    Some([plane[0], plane[1], row?, column?])
}

fn join(parts: &[&[usize]]) -> Dims<usize> {
    parts.iter().copied().flatten().copied().collect()
}
