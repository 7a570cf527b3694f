//! Follows an attention's keys and values back through the statements that convert and scale them.
//!
//! The kernel does that work only for the keys that it loads, so the lower bound must count no more.

use tensim_isa::BinaryOp::{Add, Div, Mul, Sub};

use super::forward::compose;
use super::{Expr, Func, Op, Program, Role, Statement, View};

pub fn converts(func: Func) -> bool {
    matches!(func, Func::Convert { .. } | Func::Narrow { .. } | Func::Dequantize)
}

/// Whether it has only conversions, and the arithmetic that spells out a scale or a zero point.
fn only_scales(expr: &Expr) -> bool {
    let Expr::Apply(func, operands) = expr else { return true };
    (converts(*func) || matches!(func, Func::Binary(Add | Sub | Mul | Div)))
        && operands.iter().all(only_scales)
}

/// How `statement` makes the elements of `view`, if it only converts and scales, and `view` has all
/// that it writes. The views in the result have the shape of `view`.
pub fn converted(view: &View, statement: &Statement, program: &Program) -> Option<Expr> {
    let Statement { dst, op: Op::Map(expr @ Expr::Apply(..)), .. } = statement else { return None };
    (view.array == dst.array && only_scales(expr)).then_some(())?;
    let mut expr = expr.clone();
    for read in expr.reads_mut() {
        *read = source(view, dst, read, &program.arrays[dst.array].shape)?;
    }
    Some(expr)
}

/// The elements of `src` from which those of `view` are made, if `view` has all of `dst`.
fn source(view: &View, dst: &View, src: &View, shape: &[u64]) -> Option<View> {
    let lengths = [view, dst].map(|view| view.lengths.iter().count());
    (view.distinct_elements() == dst.elements() && lengths[0] == lengths[1]).then_some(())?;
    let of_src = View { array: src.array, moves: src.moves.clone(), ..view.clone() };
    if let Some(at) = view.project(dst) {
        let strides = at.along.iter().map(|along| along.map_or(0, |dim| src.strides[dim]));
        return Some(View { offset: src.offset, strides: strides.collect(), ..of_src });
    }
    (*dst == View::whole(dst.array, shape) && view.is_fixed()).then_some(())?;
    if src.strides == dst.strides {
        return Some(View { offset: view.offset + src.offset, ..of_src });
    }
    compose(view, src)?.ok()
}

/// For each statement of a block, the attentions that it converts for and that may leave some keys
/// unseen. Each comes with one of the statement's reads, in the shape of its keys or values.
pub(super) fn partly_needed<'a>(
    statements: &'a [Statement],
    program: &Program,
) -> Vec<Vec<(&'a Statement, View)>> {
    let mut needed = vec![vec![]; statements.len()];
    for (at, reader) in statements.iter().enumerate() {
        let Some(attention) = reader.op.attention().filter(|it| !it.sees_every_key()) else {
            continue;
        };
        let mut wanted = vec![attention.k.clone(), attention.v.clone()];
        for (statement, needed) in statements[..at].iter().zip(&mut needed).rev() {
            if program.arrays[statement.dst.array].role != Role::Temporary {
                continue;
            }
            let mut reads = vec![];
            wanted.retain(|view| {
                let Some(expr) = converted(view, statement, program) else { return true };
                reads.extend(expr.reads().into_iter().cloned());
                false
            });
            for read in reads {
                if !wanted.contains(&read) {
                    wanted.push(read.clone());
                }
                needed.push((reader, read));
            }
        }
    }
    needed
}
