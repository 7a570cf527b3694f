//! Where each tensor lies on the GPU.
//!
//! Inputs, outputs and states are the caller's. A buffer on chip is in shared memory, if it fits and
//! only one launch needs its contents. All else is in the *context*, one allocation of global memory.

use std::collections::BTreeSet;
use std::ops::Range;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;
use tensim_diag::Diagnostic;
use tensim_isa::Memory;
use tensim_isa::program::Role;

use super::Target;
use super::pitch::padded_strides;
use super::step::{self, Kernel, Step, is_private};
use crate::tensor::{self, Life, Program, TensorId, error_at, lives};

/// What every address is a multiple of: the widest copy, and a row of `ldmatrix`.
pub const ALIGNMENT: u64 = 16;
/// The context starts with the number of the first fault. Tensors start on lines of the cache.
const LINE: u64 = 128;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Place {
    /// Nothing uses it.
    #[default]
    Nowhere,
    /// At the address that the caller gives.
    Given,
    Context(u64),
    /// In the context, once for each block. For a reference, that is where its pointer is kept.
    PerBlock {
        first: u64,
        pitch: u64,
    },
    Shared(u64),
    /// A reference that only one launch uses.
    Register,
}

#[derive(Default)]
pub struct Storage {
    pub places: SecondaryMap<TensorId, Place>,
    /// The context's bytes.
    pub context: u64,
    /// The bytes of shared memory of each kernel.
    pub shared: Vec<u64>,
    pub warnings: Vec<Diagnostic>,
}

/// Also pads the rows of buffers that Tensor Cores use.
pub fn allocate(
    program: &mut Program,
    kernels: &[Kernel],
    target: Target,
) -> Result<Storage, Diagnostic> {
    let used: Vec<_> = kernels.iter().map(|kernel| step::roots(&kernel.body, program)).collect();
    let (mut storage, mut users) =
        (Storage { context: LINE, ..Storage::default() }, SecondaryMap::new());
    used.iter().flatten().for_each(|&root| users[root] += 1);
    storage.symbols(program, kernels, &users)?;
    for root in lasting(program, kernels, &users) {
        storage.places[root] = storage.per_block(root, program, target);
    }
    let lives = lives(program);
    let in_dram =
        |life: &&Life| users[life.buffer] > 0 && program.memory(life.buffer) == Memory::Dram;
    let (places, bytes) = first_fit(lives.iter().filter(in_dram), program, LINE, u64::MAX);
    let first = storage.reserve(bytes);
    places.into_iter().for_each(|(buffer, at)| storage.places[buffer] = Place::Context(first + at));
    for (kernel, mut own) in kernels.iter().zip(used) {
        own.retain(|&root| storage.places[root] == Place::Nowhere);
        storage.kernel(kernel, &own, &lives, program, target);
    }
    Ok(storage)
}

impl Storage {
    /// Whether two symbols, buffers or references may have a byte in common.
    pub fn overlap(&self, a: TensorId, b: TensorId, program: &Program) -> bool {
        let meet = |x: u64, y: u64| {
            x < y + program.tensors[b].bytes() && y < x + program.tensors[a].bytes()
        };
        match (self.places[a], self.places[b]) {
            _ if program.is_reference(a) || program.is_reference(b) => {
                (program.memory(a) == Memory::Dram) == (program.memory(b) == Memory::Dram)
            }
            (Place::Shared(x), Place::Shared(y)) | (Place::Context(x), Place::Context(y)) => {
                meet(x, y)
            }
            _ => a == b,
        }
    }

    fn reserve(&mut self, bytes: u64) -> u64 {
        let first = self.context;
        self.context += bytes.next_multiple_of(LINE);
        first
    }

    fn per_block(&mut self, root: TensorId, program: &Program, target: Target) -> Place {
        let bytes = if program.is_reference(root) { 1 } else { program.tensors[root].bytes() };
        let pitch = bytes.next_multiple_of(ALIGNMENT);
        Place::PerBlock { first: self.reserve(pitch * target.cores), pitch }
    }

    fn symbols(
        &mut self,
        program: &Program,
        kernels: &[Kernel],
        users: &SecondaryMap<TensorId, usize>,
    ) -> Result<(), Diagnostic> {
        let steps = || step::in_kernels(kernels);
        let written = steps().flat_map(|step| match step {
            Step::Bind(_) => step.roots(program),
            _ => Vec::from_iter(step.task().map(|task| program.root(task.dst.tensor).0)),
        });
        let written: FxHashSet<_> = written.collect();
        for (id, tensor) in &program.tensors {
            let refuse = |why: &str| {
                let message = format!("cannot write CUDA: `{}` {why}", tensor.name);
                let uses = steps().filter(|step| step.roots(program).contains(&id));
                let first_use = uses.filter_map(Step::task).find_map(|task| task.span);
                error_at(message, program.spans[id].or(first_use))
            };
            self.places[id] = match &tensor.storage {
                tensor::Storage::Symbol(role) => match role {
                    Role::Input { within: Some(_), .. } => {
                        return Err(refuse("lies within an output"));
                    }
                    Role::Constant(_) | Role::Zeroed if users[id] == 0 => continue,
                    Role::Constant(None) => {
                        let error = refuse("is a constant without values");
                        return Err(error.help("an array program takes them from `--in`"));
                    }
                    // The caller's input stays as it is, so the program writes a copy.
                    Role::Input { .. } if written.contains(&id) => {
                        Place::Context(self.reserve(tensor.bytes()))
                    }
                    Role::Constant(_) | Role::Zeroed => {
                        Place::Context(self.reserve(tensor.bytes()))
                    }
                    Role::Input { .. } | Role::Output { .. } | Role::State => Place::Given,
                },
                _ => continue,
            };
        }
        Ok(())
    }

    /// Places the buffers and references that are a kernel's `own`.
    fn kernel(
        &mut self,
        kernel: &Kernel,
        own: &[TensorId],
        lives: &[Life],
        program: &mut Program,
        target: Target,
    ) {
        let lives: Vec<_> = lives.iter().filter(|life| own.contains(&life.buffer)).collect();
        let limit = target.arch.row().shared;
        let fit = |program: &Program| first_fit(lives.iter().copied(), program, ALIGNMENT, limit);
        let mut padded = padded_strides(kernel, own, program);
        let mut exchange = |program: &mut Program| {
            for (buffer, strides) in &mut padded {
                std::mem::swap(&mut program.tensors[*buffer].strides, strides);
            }
        };
        exchange(program);
        if fit(program).0.len() < lives.len() {
            exchange(program);
        }
        let (places, bytes) = fit(program);
        self.shared.push(bytes);
        places.into_iter().for_each(|(buffer, at)| self.places[buffer] = Place::Shared(at));
        for &root in own {
            if program.is_reference(root) {
                self.places[root] = Place::Register;
            } else if self.places[root] == Place::Nowhere {
                self.places[root] = self.per_block(root, program, target);
                let (name, arch) = (&program.tensors[root].name, target.arch);
                let warning = Diagnostic::warning(format!(
                    "`{name}` lies in global memory, since {arch} has {} KiB of shared memory for a block",
                    limit >> 10
                ));
                let warning = warning.help("a schedule or a .tir file can give it a smaller tile");
                self.warnings.push(warning.at(program.spans[root]));
            }
        }
    }
}

/// The buffers on chip and the references whose contents pass from one launch to another.
fn lasting(
    program: &Program,
    kernels: &[Kernel],
    users: &SecondaryMap<TensorId, usize>,
) -> BTreeSet<TensorId> {
    let carried = kernels.iter().flat_map(|kernel| kernel.carried.iter().copied());
    let lasting = users.iter().filter(|it| *it.1 > 1).map(|it| it.0).chain(carried);
    let mut lasting: BTreeSet<_> = lasting.filter(|&root| is_private(root, program)).collect();
    // A pointer that is kept must not point into shared memory.
    if lasting
        .iter()
        .any(|&root| program.is_reference(root) && program.memory(root) != Memory::Dram)
    {
        let steps = step::in_kernels(kernels);
        let bound =
            steps.filter(|step| matches!(step, Step::Bind(_))).flat_map(|it| it.roots(program));
        lasting.extend(bound.filter(|&root| program.memory(root) != Memory::Dram));
    }
    lasting
}

/// Gives each buffer the lowest address that is free throughout its life, unless it would end past
/// `limit`. Also returns the bytes that all of them take.
fn first_fit<'a>(
    lives: impl Iterator<Item = &'a Life>,
    program: &Program,
    alignment: u64,
    limit: u64,
) -> (Vec<(TensorId, u64)>, u64) {
    let (mut places, mut end, mut live) = (vec![], 0, Vec::<(Range<u64>, usize)>::new());
    for life in lives {
        live.retain(|it| it.1 >= life.first);
        let bytes = program.tensors[life.buffer].bytes().next_multiple_of(alignment);
        let (mut at, mut index) = (0, 0);
        while live.get(index).is_some_and(|next| next.0.start < at + bytes) {
            (at, index) = (live[index].0.end, index + 1);
        }
        if at + bytes <= limit {
            live.insert(index, (at..at + bytes, life.last));
            places.push((life.buffer, at));
            end = end.max(at + bytes);
        }
    }
    (places, end)
}
