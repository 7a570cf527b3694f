//! What a statement needs of the units that compute, whatever its schedule.
//!
//! Only what every schedule does is counted. Copies are not, since fusion may drop them, and nor is
//! what a tile computes again.

use tensim_isa::Formula;
use tensim_isa::cost::Function;
use tensim_isa::program::{ProductShape, Speed, Task};

use super::block::Enclosing;
use super::workload::macs;
use super::{Counters, Expr, Func, Op, Program, Statement, View};

/// Each with its count over all trips of the loops.
pub fn tasks(
    statement: &Statement,
    loops: &[Enclosing],
    program: &Program,
) -> Vec<(Task, Formula)> {
    let (Statement { dst, op, .. }, arrays) = (statement, &program.arrays);
    let counters = Counters::new(&program.arguments, loops);
    let (dtype, elements) = (arrays[dst.array].dtype, |view: &View| counters.total(view.extents()));
    match op {
        Op::Map(expr) => {
            let mut tasks = vec![];
            applied(expr, program, &mut tasks);
            tasks.into_iter().map(|task| (task, elements(dst))).collect()
        }
        Op::Reduce { src, .. } => vec![(Task::Reduce, elements(src))],
        Op::Scan { .. } | Op::Iota => vec![(Task::Vector(Speed::Simple, dtype), elements(dst))],
        Op::Pool { window, .. } => {
            vec![(Task::Reduce, elements(dst) * (window.size[0] * window.size[1]))]
        }
        Op::Matmul(product) | Op::Conv { product, .. } if product.macs.is_none() => {
            let as_task = |(dtype, macs)| (Task::Product(dtype, shape(statement)), macs);
            macs(statement, loops, program).into_iter().map(as_task).collect()
        }
        // Each score that is seen joins a maximum, has that taken off, is raised, and joins a sum.
        Op::Attention(attention) => {
            let depth = attention.k.shape[attention.batch_rank() + 1];
            let [scores, _] = attention.macs(&counters).map(|macs| macs / depth);
            let task = |speed| Task::Vector(speed, attention.wide);
            vec![
                (Task::Reduce, scores.clone() * 2),
                (task(Speed::Simple), scores.clone()),
                (task(Speed::Exp), scores),
            ]
        }
        Op::Matmul(_) | Op::Conv { .. } | Op::Gather { .. } | Op::Scatter { .. } => vec![],
    }
}

/// Adds a task for each function in an expression.
fn applied(expr: &Expr, program: &Program, tasks: &mut Vec<Task>) {
    let Expr::Apply(func, arguments) = expr else { return };
    arguments.iter().for_each(|argument| applied(argument, program, tasks));
    let dtype = expr.dtype(&program.arrays);
    tasks.push(match *func {
        Func::Unary(op) => Task::Vector(Function::Unary(op).speed(), dtype),
        Func::Binary(op) => Task::Vector(Function::Binary(op).speed(), dtype),
        Func::Compare(_) | Func::Select => Task::Vector(Speed::Simple, dtype),
        Func::Convert { .. }
        | Func::Narrow { .. }
        | Func::Bitcast { .. }
        | Func::Quantize
        | Func::Dequantize => Task::Convert(dtype),
    });
}

/// A matmul's batches count among its rows, which the compiler may make them.
fn shape(Statement { dst, op, .. }: &Statement) -> ProductShape {
    let (b, rank) = (&op.product().expect("it is a product").b, dst.shape.len());
    let fixed = |view: &View, dim| view.lengths.of(dim).is_none().then_some(view.shape[dim]);
    let (columns, k, groups) = match *op {
        Op::Conv { groups, .. } => (1, Some(b.shape[1..].iter().product()), groups),
        _ => (rank - 1, fixed(b, rank - 2), 1),
    };
    let m = (0..rank).filter(|&dim| dim != columns).map(|dim| fixed(dst, dim)).product();
    ProductShape { m, n: fixed(dst, columns).map(|n| n / groups), k, groups }
}
