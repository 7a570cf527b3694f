//! The work that a program asks for, however it is compiled: the basis of the lower bound.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use tensim_isa::program::Workload;
use tensim_isa::{DType, Window};

use super::block::{Block, Enclosing, disjoint};
use super::coverage::{Lattice, covered};
use super::{Array, ArrayId, Op, Product, Role, Statement, View};

pub fn workload(blocks: &[Block], arrays: &PrimaryMap<ArrayId, Array>) -> Workload {
    let mut by_type = BTreeMap::<DType, u64>::new();
    let mut reached = SecondaryMap::<ArrayId, Vec<Lattice>>::new();
    // Each view with how many of its elements are needed. Of a table or an input under a strided
    // window, that is all that is known.
    let mut needed = SecondaryMap::<ArrayId, Vec<(&View, u64)>>::new();
    for block in blocks {
        let trips: Vec<_> = block.loops.iter().map(|enclosing| enclosing.trips).collect();
        let mut reach = |view: &View| reached[view.array].push(Lattice::of(view, &trips));
        for statement in &block.statements {
            if let Some(product) = statement.op.product() {
                let total = by_type.entry(arrays[product.a.array].dtype).or_default();
                *total = total.saturating_add(macs(statement, &block.loops));
            }
            let Statement { dst, op, .. } = statement;
            match arrays[dst.array].role {
                Role::Output if op.is_scatter() => {
                    needed[dst.array].push((dst, used(statement, dst, &trips).distinct_elements()));
                }
                Role::Output => reach(dst),
                _ => {}
            }
            for (index, read) in statement.op.reads().into_iter().enumerate() {
                if matches!(arrays[read.array].role, Role::Input { .. } | Role::Constant(_)) {
                    let used =
                        if index == 0 { used(statement, read, &trips) } else { read.clone() };
                    needed[read.array].push((read, used.distinct_elements()));
                    if used == *read {
                        reach(read);
                    }
                }
            }
        }
    }
    let mut bytes = 0u64;
    for (id, array) in arrays {
        let views = &mut needed[id];
        views.sort_by_key(|&(_, elements)| Reverse(elements));
        let size = |view: &View| views.iter().find(|v| v.0 == view).map_or(0, |v| v.1);
        let apart = disjoint(views.iter().map(|v| v.0), &array.shape, size);
        let elements = covered(std::mem::take(&mut reached[id])).max(apart);
        bytes = bytes.saturating_add(array.dtype.bytes_for(elements));
    }
    let macs = by_type.into_iter().map(|(dtype, macs)| (dtype, macs.into()));
    Workload { macs: macs.collect(), bytes: bytes.into() }
}

/// The multiply-adds of a statement over all trips of its loops.
pub fn macs(statement: &Statement, loops: &[Enclosing]) -> u64 {
    let terms = match &statement.op {
        op if op.product().is_some_and(|product| product.refines) => 0,
        Op::Matmul(Product { a, .. }) => a.shape[a.shape.len() - 1],
        Op::Conv { product, .. } => product.b.shape[1..].iter().product(),
        _ => 0,
    };
    let factors = loops.iter().map(|enclosing| enclosing.trips).chain([terms]);
    factors.fold(statement.dst.elements(), u64::saturating_mul)
}

/// A view with as many elements as the statement needs of its first operand.
fn used(statement: &Statement, operand: &View, trips: &[u64]) -> View {
    let mut used = operand.clone();
    let pick = |rows: &mut u64, indices| {
        *rows = covered(vec![Lattice::of(indices, trips)]).min(*rows);
    };
    match &statement.op {
        Op::Conv { window, .. } | Op::Pool { window, .. } => {
            for axis in 0..2 {
                let len = &mut used.shape[2 + axis];
                *len = reached(window, axis, *len, statement.dst.shape[2 + axis]);
            }
        }
        Op::Gather { indices, axis, .. } => pick(&mut used.shape[*axis], indices),
        Op::Scatter { indices, .. } => pick(&mut used.shape[0], indices),
        _ => {}
    }
    used
}

/// At least how many of `len` inputs along `axis` fall under the window.
fn reached(window: &Window, axis: usize, len: u64, outputs: u64) -> u64 {
    let (stride, size) = (window.stride[axis], window.size[axis]);
    let with_padding = match window.dilation[axis] {
        1 => (outputs - 1) * stride.min(size) + size,
        dilation if stride == 1 => (size - 1) * dilation.min(outputs) + outputs,
        _ => outputs.max(size),
    };
    with_padding.saturating_sub(window.before[axis] + window.after[axis]).min(len)
}
