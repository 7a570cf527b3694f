//! The accelerator's own instructions: [`place`] gives the tensor IR its addresses, and [`emit`]
//! turns that into code in one walk.
//!
//! Registers and descriptors are caches of values that can always be worked out again. A value is
//! set up outside every loop that does not change it, for as long as that leaves enough registers
//! for any one instruction; past that it is worked out where it is used.

mod cache;
mod code;
mod control;
mod cores;
mod descriptor;
mod names;
mod place;
mod scalar;

use rustc_hash::FxHashMap;
use tensim_diag::{Diagnostic, Sources, Span};
use tensim_isa::Instr;
use tensim_isa::instr::{DESCRIPTORS, MAX_OPERANDS, REGISTERS};
use tensim_isa::machine::Machine;
use tensim_isa::program::{Layer, Needs, Origin};

use self::cache::Cache;
use self::code::Code;
use self::descriptor::Described;
use self::names::Names;
pub use self::place::place;
use crate::tensor::{Expr, Program, Stmt, TensorId, Var, walk};

/// Registers that nothing keeps for long: the eleven of a `pool`, and thirteen to work out an
/// expression of up to 2¹² atoms.
const SPARE_REGISTERS: usize = 24;

/// The program must be valid, and [placed](place) for `machine`.
pub fn emit(
    program: &Program,
    sources: &Sources,
    machine: &Machine,
) -> Result<tensim_isa::Program, Diagnostic> {
    let needs = needs(program, machine)?;
    let mut emitter = Emitter {
        program,
        sources,
        cores: program.cores_on(machine),
        names: Names::of(program),
        code: Code::new(),
        registers: Cache::new(REGISTERS, control::free_registers(program)?),
        descriptors: Cache::new(DESCRIPTORS, DESCRIPTORS - MAX_OPERANDS),
        variables: FxHashMap::default(),
        known: FxHashMap::default(),
        references: FxHashMap::default(),
        next_var: program.vars.len(),
        files: vec![],
    };
    let arguments = emitter.arguments();
    emitter.identify_core();
    emitter.block(&program.body);
    emitter.code.push(Instr::Halt {});
    let code = emitter.code.finish();
    let Emitter { mut files, names: Names { symbols, buffers, .. }, .. } = emitter;
    if files.is_empty() {
        files.push(String::new());
    }
    let mut layers = program.layers.clone();
    if layers.is_empty() {
        layers.push(Layer { name: "main".into(), ..Layer::default() });
    }
    let workload = program.workload.clone();
    Ok(tensim_isa::Program { files, layers, arguments, symbols, buffers, needs, workload, ..code })
}

struct Emitter<'a> {
    program: &'a Program,
    sources: &'a Sources,
    /// How many run the program.
    cores: u64,
    names: Names,
    code: Code,
    registers: Cache<Expr>,
    descriptors: Cache<Described>,
    /// The register of each variable, and the depth of the scope in which it changes.
    variables: FxHashMap<Var, (u8, usize)>,
    /// The variables of loops that run once, and the count of cores.
    known: FxHashMap<Var, Expr>,
    /// A variable for each reference's address. It is a new one wherever the address may have
    /// changed, so that nothing cached about the old one is found.
    references: FxHashMap<TensorId, Var>,
    next_var: usize,
    files: Vec<String>,
}

impl Emitter<'_> {
    /// Attributes the instructions that follow to a layer and a line.
    fn locate(&mut self, layer: u32, span: Option<Span>) {
        let mut origin = Origin { layer, ..Origin::default() };
        if let Some(span) = span {
            let source = self.sources.get(span.file);
            let known = self.files.iter().position(|name| *name == source.name);
            origin.file = known.unwrap_or(self.files.len()) as u32;
            origin.line = source.line_at(span.start);
            self.files.extend(known.is_none().then(|| source.name.clone()));
        }
        self.code.origin = origin;
    }
}

fn needs(program: &Program, machine: &Machine) -> Result<Needs, Diagnostic> {
    let mut needs = Needs { cores: Some(program.cores_on(machine)), ..Needs::default() };
    let mut used: Vec<_> = program.tensors.keys().filter(|&id| program.is_symbol(id)).collect();
    walk(&program.body, &mut |stmt| {
        used.extend(stmt.tensors().into_iter().map(|tensor| program.root(tensor).0));
        if let Stmt::Op(op) = stmt {
            let tiles = op.instr.matrix_factors().map(|tile| &op.tiles[usize::from(tile.0)]);
            needs.matrix_types.extend(tiles.map(|tile| program.tensors[tile.tensor].dtype));
        }
    });
    needs.matrix_types.sort_unstable();
    needs.matrix_types.dedup();
    for id in used.into_iter().filter(|&tensor| !program.is_reference(tensor)) {
        let (tensor, memory) = (&program.tensors[id], program.memory(id));
        let end = program.address(id).map(|address| address.saturating_add(tensor.bytes()));
        let end = end.filter(|&end| end <= machine.size(memory)).ok_or_else(|| {
            Diagnostic::error(format!("`{}` has no place in {memory}", tensor.name))
        })?;
        needs.bytes[memory as usize] = needs.bytes[memory as usize].max(end);
    }
    Ok(needs)
}
