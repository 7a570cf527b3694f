//! Turns a program's inputs and outputs into working space, so that layers can take turns in DRAM.

use rustc_hash::FxHashSet;
use tensim_isa::Memory;

use super::{Barrier, Program, Stmt, Storage, walk};

/// Each symbol then lives from its first use to its last. The program moves the same bytes, but has
/// no values to take or to give.
pub fn without_symbols(mut program: Program) -> Program {
    let (mut body, mut declared) = (vec![], FxHashSet::default());
    for stmt in std::mem::take(&mut program.body) {
        let mut new = vec![];
        walk(std::slice::from_ref(&stmt), &mut |inner| {
            let mut used = inner.tensors();
            used.extend(if let Stmt::Declare(view) = inner { Some(*view) } else { None });
            let roots = used.into_iter().map(|tensor| program.root(tensor).0);
            new.extend(roots.filter(|&it| program.is_symbol(it) && declared.insert(it)));
        });
        // Cores give up a shared buffer only at a barrier.
        if let Some(op) =
            stmt.first_operation().filter(|_| program.cores.is_some() && !new.is_empty())
        {
            body.push(Stmt::Barrier(Barrier { layer: op.layer, span: None }));
        }
        body.extend(new.into_iter().map(Stmt::Declare).chain([stmt]));
    }
    for tensor in declared {
        program.tensors[tensor].storage = Storage::Buffer { memory: Memory::Dram, address: None };
    }
    Program { body, ..program }
}
