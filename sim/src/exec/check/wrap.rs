//! Finds integer sums that wrap.

use tensim_isa::cost::{Function, Work};
use tensim_isa::op::Product;
use tensim_isa::{DType, Dims, Instr, Op, ReduceOp, num};

use crate::exec::reference;
use crate::exec::view::{Bound, indices};

/// The first element whose exact result its integer type lacks. Integer sums may be reordered, so
/// a partial sum that wraps and comes back is no overflow.
pub fn first_wrap(op: &Op<'_>, bound: &Bound<'_>) -> Option<Dims<usize>> {
    let dtype = op.dst.dtype;
    let range = dtype.range()?;
    let fits = |exact: i128| i64::try_from(exact).is_ok_and(|exact| range.contains(&exact));
    let exact = |bits, dtype| i128::from(num::to_i64(bits, dtype));
    let start = |index: &[usize], identity| {
        if op.accumulates { exact(bound.dst.view().get(index), dtype) } else { identity }
    };
    let mut all = indices(&bound.dst.layout.shape);
    match Work::of(op).function {
        Function::MultiplyAdd => {
            let Product { a, b, shape, .. } = op.product()?;
            let (a, b) = (a.dtype, b.dtype);
            let most = (largest(a)? * largest(b)?).saturating_mul(shape.k.into());
            all.find(|index| {
                let mut sum = start(index, 0);
                if !fits(most.saturating_add(sum.abs())) {
                    reference::factors(op, bound, index, &mut |x, y| {
                        sum = sum.saturating_add(exact(x, a) * exact(y, b));
                    });
                }
                !fits(sum)
            })
        }
        Function::Reduce(reduce) => {
            let (identity, combine): (_, fn(i128, i128) -> i128) = match reduce {
                ReduceOp::Sum => (0, i128::saturating_add),
                ReduceOp::Prod => (1, i128::saturating_mul),
                ReduceOp::Max | ReduceOp::Min => return None,
            };
            let mut sum = identity;
            all.find(|index| {
                if let Instr::Scan { .. } = op.instr {
                    // `dst` is not written yet, so the row's sum is kept here.
                    let [term, init] = [0, 1].map(|which| bound.source(which));
                    if index.last() == Some(&0) {
                        sum = exact(init.get(index), dtype);
                    }
                    sum = combine(sum, exact(term.get(index), term.layout.dtype));
                } else {
                    sum = start(index, identity);
                    let add = &mut |x| sum = combine(sum, exact(x, dtype));
                    reference::terms(op, bound, index, add);
                }
                !fits(sum)
            })
        }
        // These keep no sum.
        Function::Move
        | Function::Select
        | Function::Compare
        | Function::Unary(_)
        | Function::Binary(_)
        | Function::Convert
        | Function::Scale => None,
    }
}

/// The greatest magnitude of an integer type.
fn largest(dtype: DType) -> Option<i128> {
    dtype.range().map(|range| i128::from(*range.end()).max(-i128::from(*range.start())))
}
