//! Lets attention read and write through the copies around it.
//!
//! Exporters repeat each head of the keys and values, and transpose the result. Attention's kernel
//! fuses with nothing, so each such copy would go through memory. Instead attention takes its
//! operands from where they were copied from, and writes where its result is copied to. Repeated
//! heads then have a stride of 0, and share their loads. `prune` drops the copies that are left.

use cranelift_entity::SecondaryMap;
use tensim_isa::MAX_RANK;

use super::{ArrayId, Expr, Item, Op, Program, Role, Statement, View};

pub fn forward_copies(mut program: Program) -> Program {
    let mut uses = SecondaryMap::<ArrayId, Uses>::new();
    for Statement { dst, op, .. } in program.statements() {
        op.reads().into_iter().for_each(|read| uses[read.array].reads += 1);
        uses[dst.array].writes += 1;
    }
    for (id, array) in &program.arrays {
        let is_simple = array.role == Role::Temporary && uses[id].writes == 1;
        uses[id].elements = is_simple.then(|| array.shape.iter().product());
    }
    items(&mut program.body, &uses);
    program
}

#[derive(Clone, Default)]
struct Uses {
    reads: usize,
    writes: usize,
    /// Its size, if it is a temporary that one statement writes.
    elements: Option<u64>,
}

type AllUses = SecondaryMap<ArrayId, Uses>;

fn items(body: &mut Vec<Item>, uses: &AllUses) {
    let mut at = 0;
    while at < body.len() {
        let (before, [item, after @ ..]) = body.split_at_mut(at) else {
            unreachable!("`at` is in it")
        };
        at += 1;
        match item {
            Item::Loop { body, .. } => items(body, uses),
            Item::Statement(attention) if attention.op.attention().is_some() => {
                for operand in 0..attention.op.reads().len() {
                    while let Some(new) = read_through(attention, operand, before, uses) {
                        *attention = new;
                    }
                }
                if let Some((new, copy)) = write_through(attention, after, uses) {
                    *attention = new;
                    body.remove(at + copy);
                }
            }
            Item::Statement(_) => {}
        }
    }
}

/// The destination and the source of a statement that only copies.
fn as_copy(item: &Item) -> Option<(&View, &View)> {
    let Item::Statement(Statement { dst, op: Op::Map(Expr::Read(src)), .. }) = item else {
        return None;
    };
    dst.lengths.is_empty().then_some((dst, src))
}

/// Whether a view is all of a temporary that one statement writes, in order.
fn is_all(view: &View, uses: &AllUses) -> bool {
    uses[view.array].elements == Some(view.elements()) && view.runs().iter().all(|run| run.1 == 1)
}

fn writes(item: &Item, array: ArrayId) -> bool {
    item.statements().any(|statement| statement.dst.array == array)
}

fn read_through(
    attention: &Statement,
    operand: usize,
    before: &[Item],
    uses: &AllUses,
) -> Option<Statement> {
    let array = attention.op.reads()[operand].array;
    let at = before.iter().rposition(|item| writes(item, array))?;
    let (copy, src) = as_copy(&before[at])?;
    let is_current = !before[at..].iter().any(|item| writes(item, src.array));
    (is_all(copy, uses) && is_current).then(|| redirect(attention, operand, src))?
}

/// With the place in `after` of the copy that it makes needless.
fn write_through(
    attention: &Statement,
    after: &[Item],
    uses: &AllUses,
) -> Option<(Statement, usize)> {
    let touches = |item: &Item, array| {
        item.statements().flat_map(Statement::views).any(|it| it.array == array)
    };
    let result = &attention.dst;
    let at = after.iter().position(|item| touches(item, result.array))?;
    let (dst, read) = as_copy(&after[at])?;
    let mut order: Vec<_> = (0..read.shape.len()).collect();
    order.sort_by_key(|&dim| std::cmp::Reverse(read.strides[dim]));
    let is_only_use = uses[result.array].reads == 1
        && is_all(result, uses)
        && is_all(&read.clone().permute(&order), uses);
    let is_free = !after[..at].iter().any(|item| touches(item, dst.array));
    let new = redirect(attention, attention.op.reads().len(), &dst.clone().permute(&order));
    Some((new.filter(|_| is_only_use && is_free)?, at))
}

/// The attention with the view at `place` taken from `home`, which has the elements of that view's
/// array in row-major order. Its rows or its columns must stay dense.
fn redirect(attention: &Statement, place: usize, home: &View) -> Option<Statement> {
    let mut new = attention.clone();
    loop {
        let rank = new.dst.shape.len();
        let view = new.views_mut().nth(place).filter(|view| view.is_fixed())?;
        match compose(view, home)? {
            Ok(composed) => {
                let sides = composed.shape.iter().zip(&composed.strides).skip(rank - 2);
                let is_dense = sides.into_iter().any(|(&len, &stride)| len > 1 && stride == 1);
                *view = composed;
                return is_dense.then_some(new);
            }
            Err(Split { dim, inner }) if dim < rank - 2 && rank < MAX_RANK => {
                for view in new.views_mut() {
                    let mut shape = view.shape.to_vec();
                    shape.splice(dim..=dim, [shape[dim] / inner, inner]);
                    *view = view.reshape(&shape)?;
                }
            }
            Err(_) => return None,
        }
    }
}

/// A dimension that must first be cut in two, of which the second is `inner` long.
pub(super) struct Split {
    dim: usize,
    inner: u64,
}

/// A view of an array as a view of its `home`, if each of its dimensions stays within one run of that.
pub(super) fn compose(view: &View, home: &View) -> Option<Result<View, Split>> {
    let mut composed =
        View { array: home.array, offset: home.offset, moves: home.moves.clone(), ..view.clone() };
    let dims: Vec<_> = (0..view.shape.len()).filter(|&dim| view.shape[dim] > 1).collect();
    if dims.iter().any(|&dim| view.strides[dim] < 0) {
        return None;
    }
    // How many of the array's elements one step along the current run passes.
    let mut unit = 1;
    for &(len, stride) in home.runs().iter().rev() {
        let mut last = view.offset as u64 / unit % len;
        composed.offset += last as i64 * stride;
        for &dim in
            dims.iter().filter(|&&dim| (unit..unit * len).contains(&(view.strides[dim] as u64)))
        {
            let (own, by) = (view.shape[dim], view.strides[dim] as u64);
            let step = by.is_multiple_of(unit).then_some(by / unit)?;
            if (own - 1) * step >= len {
                let inner = len.is_multiple_of(step).then_some(len / step)?;
                return own.is_multiple_of(inner).then_some(Err(Split { dim, inner }));
            }
            (last, composed.strides[dim]) = (last + (own - 1) * step, step as i64 * stride);
        }
        (last < len).then_some(())?;
        unit *= len;
    }
    Some(Ok(composed))
}
