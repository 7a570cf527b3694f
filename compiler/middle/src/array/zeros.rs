//! Spares the first `y += x` its read of `y`, which nothing has written and so is known to be zero.
//!
//! Only then is `y` supplied wholly from within its block, as contraction requires.

use cranelift_entity::{EntitySet, PrimaryMap};

use super::{Array, ArrayId, Expr, Func, Item, Op, Program, Role, Statement};

pub fn spell_zeros(mut program: Program) -> Program {
    let mut written = EntitySet::new();
    written.extend(program.overlays.iter().map(|overlay| overlay.output));
    for item in &mut program.body {
        if let Item::Statement(Statement { op: Op::Map(expr), .. }) = item {
            spell(expr, &program.arrays, &written);
        }
        written.extend(item.statements().map(|statement| statement.dst.array));
    }
    program
}

fn spell(expr: &mut Expr, arrays: &PrimaryMap<ArrayId, Array>, written: &EntitySet<ArrayId>) {
    let Expr::Apply(func, arguments) = expr else { return };
    arguments.iter_mut().for_each(|argument| spell(argument, arrays, written));
    let Func::Binary(_) = func else { return };
    for (this, other) in [(0, 1), (1, 0)] {
        // An instruction needs one operand that is a tensor.
        if let Expr::Read(view) = &arguments[this]
            && let Array { role: Role::Output | Role::Temporary, dtype, .. } = arrays[view.array]
            && !written.contains(view.array)
            && !arguments[other].reads().is_empty()
        {
            arguments[this] = Expr::Literal(dtype, 0);
        }
    }
}
