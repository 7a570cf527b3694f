//! CUDA, from tensor IR whose addresses it ignores. The GPU gives the simulator's bits.
//!
//! A core is a thread block, and its scratchpads are that block's shared memory. All of a block's
//! threads follow the scalar control flow together, and share the elements of each operation. One
//! thread makes each sum, in order, unless Tensor Cores make it by the rule that the program states.
//!
//! What an instruction does with one element is written in C++, in `runtime/`. Each file that is
//! emitted starts with that.

mod arch;
mod barriers;
mod facts;
mod fragments;
mod lower;
mod pitch;
mod prefetch;
mod separate;
mod step;
mod storage;
mod task;
mod write;

use tensim_diag::{Diagnostic, Sources};
use tensim_isa::DType;

pub use self::arch::Arch;
use self::step::Module;
use crate::tensor::Program;

/// What a file is made for.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub arch: Arch,
    /// How many thread blocks run the program.
    pub cores: u64,
    /// The entry points are named after it.
    pub name: &'a str,
    /// Adds a `main`, which knows each type in a `.npy` file by the name that this gives.
    pub harness: Option<fn(DType) -> &'static str>,
}

#[derive(Debug)]
pub struct Emitted {
    pub text: String,
    pub warnings: Vec<Diagnostic>,
}

/// The program must be valid. `sources` has the files that its spans point into.
pub fn emit(program: &Program, sources: &Sources, target: Target) -> Result<Emitted, Diagnostic> {
    let Module { mut program, facts, host, mut kernels } =
        lower::lower(separate::separate(program.clone()), target)?;
    for kernel in &mut kernels {
        fragments::hold(&mut kernel.body, &program, &facts);
        prefetch::prefetch(&mut kernel.body, &program, &facts);
    }
    // Barriers come last, since buffers that share an address need them too.
    let storage = storage::allocate(&mut program, &kernels, target)?;
    for kernel in &mut kernels {
        barriers::insert(&mut kernel.body, &program, &facts, &storage);
    }
    let module = Module { program, facts, host, kernels };
    let warnings = storage.warnings.iter().cloned().chain(fragments::unused(&module, target.arch));
    let warnings = warnings.collect();
    Ok(Emitted { text: write::file(&module, &storage, sources, target), warnings })
}
