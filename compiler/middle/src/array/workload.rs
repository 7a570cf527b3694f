//! The work that a program asks for, however it is compiled: the basis of the lower bound.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use tensim_isa::program::Workload;
use tensim_isa::{DType, Formula};

use super::block::{Enclosing, blocks};
use super::conversion::partly_needed;
use super::touch::{Touch, elements};
use super::{ArrayId, Op, Program, Role, Statement, View};

pub fn workload(program: &Program) -> Workload {
    let blocks = blocks(&program.body);
    let mut by_type = BTreeMap::<DType, Formula>::new();
    let mut uses = SecondaryMap::<ArrayId, Uses>::new();
    let partly: Vec<_> = blocks.iter().map(|it| partly_needed(&it.statements, program)).collect();
    for (block, partly) in blocks.iter().zip(&partly) {
        let trips: Vec<_> = block.loops.iter().map(|enclosing| enclosing.trips).collect();
        for (statement, partly) in block.statements.iter().zip(partly) {
            for (dtype, macs) in macs(statement, &block.loops, program) {
                *by_type.entry(dtype).or_default() += macs;
            }
            let Statement { dst, op, .. } = statement;
            let is_external = |view: &View| program.arrays[view.array].role != Role::Temporary;
            let touch = |statement, operand, view| {
                Touch::new(statement, operand, view, &trips, &program.arguments)
            };
            let reads = op.reads().into_iter().enumerate().skip(usize::from(op.is_scatter()));
            let reads: Vec<_> = match &partly[..] {
                [] => reads.map(|(operand, read)| (statement, operand, read)).collect(),
                // They count as if attention read them in place of its keys.
                _ => partly.iter().map(|(attention, read)| (*attention, 1, read)).collect(),
            };
            for (reader, operand, read) in reads.into_iter().filter(|it| is_external(it.2)) {
                let Uses { first_reads, other_reads, writes } = &mut uses[read.array];
                let is_first = writes.is_empty() && block.loops.is_empty();
                if is_first { first_reads } else { other_reads }.push(touch(
                    reader,
                    Some(operand),
                    read,
                ));
            }
            if is_external(dst) {
                uses[dst.array].writes.push(touch(statement, op.is_scatter().then_some(0), dst));
            }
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
    Workload { macs: by_type.into_iter().collect(), bytes: bytes.sum() }
}

/// The multiply-adds of a statement over all trips of its loops, by the type of their operands.
pub fn macs(
    statement: &Statement,
    loops: &[Enclosing],
    program: &Program,
) -> Vec<(DType, Formula)> {
    let (Statement { dst, op, .. }, arguments) = (statement, &program.arguments[..]);
    let dtype = |view: &View| program.arrays[view.array].dtype;
    let on_every_trip = |macs| loops.iter().fold(macs, |macs: Formula, it| macs * it.trips);
    if let Some(attention) = op.attention() {
        let types = [&attention.k, &attention.v].map(dtype);
        return types.into_iter().zip(attention.macs(arguments).map(on_every_trip)).collect();
    }
    let Some(product) = op.product() else { return vec![] };
    let terms = match op {
        Op::Conv { .. } => product.b.shape[1..].iter().product::<u64>().into(),
        _ => product.b.length(op.summed_axes()[1], arguments),
    };
    let dense = (0..dst.shape.len()).fold(terms, |macs, dim| macs * dst.length(dim, arguments));
    let macs = match &product.macs {
        _ if product.refines => 0.into(),
        Some(macs) => macs.clone(),
        None => on_every_trip(dense),
    };
    vec![(dtype(&product.a), macs)]
}

/// All that a program does with one array.
#[derive(Clone, Default)]
struct Uses<'a> {
    /// Those that surely come before any write.
    first_reads: Vec<Touch<'a>>,
    other_reads: Vec<Touch<'a>>,
    writes: Vec<Touch<'a>>,
}
