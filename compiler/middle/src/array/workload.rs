//! The work that a program asks for, however it is compiled: the basis of the lower bound.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use tensim_isa::program::{ProductShape, Task, Workload};
use tensim_isa::{DType, Formula};

use super::block::{Enclosing, blocks};
use super::conversion::partly_needed;
use super::instance::{Instance, instances};
use super::tasks::tasks;
use super::touch::{Touch, elements};
use super::{ArrayId, Counters, Op, Program, Role, Statement, View};

pub fn workload(program: &Program) -> Workload {
    let blocks = blocks(&program.body);
    let mut by_type = BTreeMap::<DType, Formula>::new();
    let mut by_task = Vec::<(Task, Formula)>::new();
    let mut uses = SecondaryMap::<ArrayId, Uses>::new();
    let partly: Vec<_> = blocks.iter().map(|it| partly_needed(&it.statements, program)).collect();
    for (block, partly) in blocks.iter().zip(&partly) {
        for (statement, partly) in block.statements.iter().zip(partly) {
            for (dtype, macs) in macs(statement, &block.loops, program) {
                *by_type.entry(dtype).or_default() += macs;
            }
            // Attention may convert only the keys that it needs.
            for (task, count) in
                tasks(statement, &block.loops, program).into_iter().filter(|_| partly.is_empty())
            {
                match by_task.iter_mut().find(|known| known.0 == task && is_summable(task)) {
                    Some((_, total)) => *total += count,
                    None => by_task.push((task, count)),
                }
            }
            note_uses(&mut uses, statement, partly, &block.loops, program);
        }
    }
    let bytes = program.arrays.iter().map(|(id, array)| {
        let Uses { first_reads, other_reads, writes } = &uses[id];
        let count = |lists: &[&Vec<Touch>]| {
            elements(lists.iter().copied().flatten().collect(), &array.shape, &program.arguments)
        };
        let elements = match array.role {
            Role::Input { .. } | Role::Constant(_) => count(&[first_reads, other_reads]),
            Role::Output if program.overlaid(id).is_none() => count(&[writes]),
            // Each element that is touched crosses once, and one that is read and replaced twice.
            Role::Output | Role::State => {
                let all = count(&[first_reads, other_reads, writes]);
                all.at_least(count(&[first_reads]) + count(&[writes]))
            }
            Role::Temporary => 0.into(),
        };
        match array.dtype.is_packed() {
            true => elements * u64::from(array.dtype.bits()) / 8,
            false => elements * array.dtype.bytes_for(1),
        }
    });
    Workload { macs: by_type.into_iter().collect(), bytes: bytes.sum(), tasks: by_task }
}

/// The bound must know how large one product is, and only a fixed shape says that.
fn is_summable(task: Task) -> bool {
    !matches!(task, Task::Product(_, ProductShape { m, n, k, .. }) if [m, n, k].contains(&None))
}

/// The multiply-adds of a statement over all trips of its loops, by the type of their operands.
pub fn macs(
    statement: &Statement,
    loops: &[Enclosing],
    program: &Program,
) -> Vec<(DType, Formula)> {
    let (Statement { dst, op, .. }, counters) =
        (statement, Counters::new(&program.arguments, loops));
    let dtype = |view: &View| program.arrays[view.array].dtype;
    if let Some(attention) = op.attention() {
        let types = [&attention.k, &attention.v].map(dtype);
        return types.into_iter().zip(attention.macs(&counters)).collect();
    }
    let Some(product) = op.product() else { return vec![] };
    let terms = match op {
        Op::Conv { .. } => (product.b.shape[1..].iter().product::<u64>() as i64).into(),
        _ => product.b.extent(op.summed_axes()[1]),
    };
    let macs = match &product.macs {
        _ if product.refines => 0.into(),
        Some(macs) => macs.clone(),
        None => counters.total([terms].into_iter().chain(dst.extents())),
    };
    vec![(dtype(&product.a), macs)]
}

/// All that a program does with one array.
#[derive(Clone, Default)]
struct Uses {
    /// Those that surely come before any write.
    first_reads: Vec<Touch>,
    other_reads: Vec<Touch>,
    writes: Vec<Touch>,
}

/// Notes what a statement touches of the arrays that are not temporaries. `partly` has its reads
/// as the attentions that it converts for need them, if there are any.
fn note_uses(
    uses: &mut SecondaryMap<ArrayId, Uses>,
    statement: &Statement,
    partly: &[(&Statement, View)],
    loops: &[Enclosing],
    program: &Program,
) {
    let is_external = |view: &View| program.arrays[view.array].role != Role::Temporary;
    let arguments = &program.arguments;
    let mut note_reads = |reader: &Statement, is_counted: &dyn Fn(usize) -> bool| {
        for Instance { statement, trips } in instances(reader, loops, arguments) {
            for (operand, read) in statement.op.reads().into_iter().enumerate() {
                if is_counted(operand) && is_external(read) && read.elements() > 0 {
                    let Uses { first_reads, other_reads, writes } = &mut uses[read.array];
                    let is_first = writes.is_empty() && loops.is_empty();
                    let touch = Touch::new(&statement, Some(operand), read, &trips, arguments);
                    if is_first { first_reads } else { other_reads }.push(touch);
                }
            }
        }
    };
    if partly.is_empty() && statement.op.reads().into_iter().any(is_external) {
        note_reads(statement, &|operand| operand > 0 || !statement.op.is_scatter());
    }
    for (attention, read) in partly {
        // It counts as if attention read it in place of its keys.
        let mut reader = (*attention).clone();
        *reader.op.reads_mut()[1] = read.clone();
        note_reads(&reader, &|operand| operand == 1);
    }
    if is_external(&statement.dst) {
        for Instance { statement, trips } in instances(statement, loops, arguments) {
            let (dst, table) = (&statement.dst, statement.op.is_scatter().then_some(0));
            uses[dst.array].writes.push(Touch::new(&statement, table, dst, &trips, arguments));
        }
    }
}
