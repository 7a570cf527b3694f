//! What each tensor operation means: one element at a time, from the scalar definitions.
//!
//! The kernels are tested against this, and it runs whatever they do not cover.

use tensim_isa::num::{self, Dot};
use tensim_isa::op::{Product, Work};
use tensim_isa::{Dims, Op, Window};

use super::Cause;
use super::view::{Bound, View, indices};

pub fn run(op: &Op<'_>, bound: &mut Bound<'_>) -> Result<(), Cause> {
    for index in indices(&bound.dst.layout.shape) {
        let bits = element(op, bound, &index)?;
        bound.dst.set(&index, bits);
    }
    Ok(())
}

/// The new value of `dst[index]`.
fn element(op: &Op<'_>, bound: &Bound<'_>, index: &[usize]) -> Result<u64, Cause> {
    let to = op.dst.dtype;
    let arg = |which| bound.source(which).get(index);
    let dtype = |which| bound.source(which).layout.dtype;
    let start = |identity| if op.accumulates() { bound.dst.view().get(index) } else { identity };
    Ok(match op.work {
        Work::Copy { .. } => arg(0),
        Work::Fill { bits } => bits,
        Work::Select { .. } => arg(if arg(0) != 0 { 1 } else { 2 }),
        Work::Unary { op, .. } => op.apply(to, arg(0)),
        Work::Binary { op, .. } => op.apply(to, arg(0), arg(1)),
        Work::Compare { op, .. } => op.apply(dtype(0), arg(0), arg(1)).into(),
        Work::Convert { round, saturate, affine: None, .. } => {
            num::convert(arg(0), dtype(0), to, round, saturate)
        }
        Work::Convert { round, saturate, affine: Some(_), .. } => {
            let [scale, bias] = [1, 2].map(|which| num::to_f64(arg(which), dtype(which)));
            num::convert_affine(arg(0), dtype(0), to, round, saturate, scale, bias)
        }
        Work::Quantize { .. } => num::quantize(arg(0), dtype(0), to, arg(1), arg(2)),
        Work::Dequantize { .. } => num::dequantize(arg(0), dtype(0), to, arg(1), arg(2)),
        Work::Gather { .. } => {
            let (table, picks) = (bound.source(0), bound.source(1));
            let (outer, inner) = index.split_at(picks.layout.shape.len());
            table.get(&join(&[&[row(table, picks, outer)?], inner]))
        }
        Work::Reduce { op: reduce, .. } | Work::Pool { op: reduce, .. } => {
            let mut sum = start(reduce.identity(to));
            terms(op, bound, index, &mut |term| sum = reduce.combiner().apply(to, sum, term));
            sum
        }
        Work::Gemm(product) | Work::Conv { product, .. } => {
            let (dot, mut sum) = (dot(op, &product), start(0));
            factors(op, bound, index, &mut |a, b| sum = dot.step(sum, a, b));
            sum
        }
    })
}

pub fn dot(op: &Op<'_>, product: &Product<'_>) -> Dot {
    Dot { a: product.a.dtype, b: product.b.dtype, acc: op.dst.dtype, fused: product.fused }
}

/// The row of a gather's table that `picks[index]` names.
pub fn row(table: View<'_>, picks: View<'_>, index: &[usize]) -> Result<usize, Cause> {
    let (index, rows) = (num::to_i64(picks.get(index), picks.layout.dtype), table.layout.shape[0]);
    let row = if index < 0 { index + rows as i64 } else { index } as usize;
    if row < rows { Ok(row) } else { Err(Cause::Index { index, rows: rows as u64 }) }
}

/// What a reduction or a pool combines into `dst[index]`, in order and in the type of `dst`.
pub fn terms(op: &Op<'_>, bound: &Bound<'_>, index: &[usize], visit: &mut dyn FnMut(u64)) {
    let src = bound.source(0);
    let widen = |bits| num::widen(bits, src.layout.dtype, op.dst.dtype);
    if let Work::Pool { window, fill, .. } = op.work {
        for tap in indices(&window.size.map(|len| len as usize)) {
            visit(under(src, &window, [index[0], index[1]], &index[2..], &tap).map_or(fill, widen));
        }
    } else {
        let lens = src.layout.shape.iter().zip(&op.dst.shape);
        let reduced: Dims<_> = lens.map(|(&len, &kept)| if kept == 1 { len } else { 1 }).collect();
        for inner in indices(&reduced) {
            let at: Dims<_> =
                index.iter().zip(&inner).map(|(outer, inner)| outer + inner).collect();
            visit(widen(src.get(&at)));
        }
    }
}

/// The pairs that a `gemm` or a `conv` multiplies for `dst[index]`, in order.
pub fn factors(op: &Op<'_>, bound: &Bound<'_>, index: &[usize], visit: &mut dyn FnMut(u64, u64)) {
    let (a, b) = (bound.source(0), bound.source(1));
    match (op.work, index) {
        (Work::Conv { window, groups, fill, .. }, &[image, filter, ref place @ ..]) => {
            let (filters, channels) = (b.layout.shape[0], b.layout.shape[1]);
            let first = filter / (filters / groups as usize) * channels;
            for tap in indices(&b.layout.shape[1..]) {
                let x = under(a, &window, [image, first + tap[0]], place, &tap[1..]);
                visit(x.unwrap_or(fill), b.get(&join(&[&[filter], &tap])));
            }
        }
        (_, &[ref batch @ .., m, n]) => {
            for k in 0..b.layout.shape[batch.len()] {
                visit(a.get(&join(&[batch, &[m, k]])), b.get(&join(&[batch, &[k, n]])));
            }
        }
        _ => unreachable!("a product has rows and columns"),
    }
}

/// The element of one plane that lies under a tap of the window at `place`, unless it is padding.
fn under(
    src: View<'_>,
    window: &Window,
    plane: [usize; 2],
    place: &[usize],
    tap: &[usize],
) -> Option<u64> {
    let [row, column] = [0, 1].map(|axis| {
        let padded =
            place[axis] as u64 * window.stride[axis] + tap[axis] as u64 * window.dilation[axis];
        let at = padded.checked_sub(window.before[axis])? as usize;
        (at < src.layout.shape[2 + axis]).then_some(at)
    });
    Some(src.get(&[plane[0], plane[1], row?, column?]))
}

fn join(parts: &[&[usize]]) -> Dims<usize> {
    parts.iter().copied().flatten().copied().collect()
}
