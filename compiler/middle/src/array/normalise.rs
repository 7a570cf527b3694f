//! Puts statements in the form that dependence analysis and tiling assume:
//!
//! - none reads what it writes (the temporary that this takes may be contracted again), except
//!   that a scatter keeps the rest of its table;
//! - none reads an empty view;
//! - a window's input holds no row that the window never reaches.

use cranelift_entity::PrimaryMap;
use tensim_diag::Diagnostic;
use tensim_isa::{Scales, Window};

use super::{Array, ArrayId, Expr, Item, Op, Product, Program, Role, Statement, View};

type Arrays = PrimaryMap<ArrayId, Array>;

pub fn normalise(mut program: Program) -> Result<Program, Diagnostic> {
    items(&mut program.body, &mut program.arrays)?;
    Ok(program)
}

fn items(body: &mut Vec<Item>, arrays: &mut Arrays) -> Result<(), Diagnostic> {
    for mut item in std::mem::take(body) {
        match &mut item {
            Item::Loop { body, .. } => items(body, arrays)?,
            Item::Statement(statement) => {
                statement.drop_empty_sum(arrays[statement.dst.array].dtype);
                if statement.op.reads().iter().any(|view| view.elements() == 0) {
                    return Err(statement.origin.error("reads an array that has no elements"));
                }
                let outputs = statement.dst.shape.get(2..).unwrap_or_default();
                match &mut statement.op {
                    Op::Conv { product: Product { a, companions, .. }, window, .. } => {
                        if let Some(Scales { scale, zero, .. }) = &mut companions.scales[0] {
                            zero.iter_mut()
                                .chain([scale])
                                .for_each(|it| tighten(it, &mut { *window }, outputs));
                        }
                        tighten(a, window, outputs);
                    }
                    Op::Pool { src, window, .. } => tighten(src, window, outputs),
                    _ => {}
                }
                body.extend(split_self_read(statement, arrays).map(Item::Statement));
            }
        }
        body.push(item);
    }
    Ok(())
}

fn tighten(src: &mut View, window: &mut Window, outputs: &[u64]) {
    for (axis, outputs) in outputs.iter().enumerate() {
        let padded = (outputs - 1) * window.stride[axis] + window.reach(axis);
        if let Some(used @ 1..) = padded.checked_sub(window.before[axis]) {
            let len = &mut src.shape[2 + axis];
            *len = used.min(*len);
            window.after[axis] = used - *len;
        }
    }
    // Rows that a 1-high window steps over need not be loaded. Columns share bursts, so they are.
    if window.size[0] == 1 && window.before[0] + window.after[0] == 0 && outputs[0] > 1 {
        src.shape[2] = outputs[0];
        src.strides[2] *= std::mem::replace(&mut window.stride[0], 1) as i64;
    }
}

/// Turns `a = f(a)` into `a = t`, and returns the `t = f(a)` that goes before it.
fn split_self_read(statement: &mut Statement, arrays: &mut Arrays) -> Option<Statement> {
    let (dst, array) = (&statement.dst, &arrays[statement.dst.array]);
    let clashes = |read: &View| read.array == dst.array && read.may_overlap(dst, &array.shape);
    if statement.op.is_scatter() || !statement.op.reads().into_iter().any(clashes) {
        return None;
    }
    let name = format!("{}'{}", array.name, arrays.len());
    let (dtype, shape) = (array.dtype, dst.shape.clone());
    let id = arrays.push(Array { name, dtype, shape, role: Role::Temporary });
    let temporary = dst.dense_in(id);
    let op = std::mem::replace(&mut statement.op, Op::Map(Expr::Read(temporary.clone())));
    Some(Statement { dst: temporary, op, origin: statement.origin.clone() })
}
