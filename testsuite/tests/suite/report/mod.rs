//! The report, from assembly: closed forms, known traps, invariants and goldens.

mod bound;
mod cores;
mod golden;
mod peak;
mod pitfalls;
mod random;
mod rollups;
mod scalesim;
mod shortcuts;
mod streams;
mod tracks;

use tensim_diag::Sources;
use tensim_isa::program::Role;
use tensim_isa::{Machine, Program, Tensor};
use tensim_sim::report::Report;
use tensim_sim::{Options, Run, simulate};

/// `typical`, with overrides.
fn machine(overrides: &[&str]) -> Machine {
    Machine::default().with(overrides).unwrap()
}

struct Case {
    program: Program,
    machine: Machine,
}

impl Case {
    fn new(text: &str, machine: Machine) -> Self {
        let mut sources = Sources::default();
        let file = sources.add("tile.tasm", text);
        let assembly = tensim_asm::assemble(&mut sources, file, &[]);
        Self {
            program: assembly.unwrap_or_else(|errors| panic!("{errors:?}\n{text}")).program,
            machine,
        }
    }

    fn profiled<'a>() -> Options<'a> {
        Options { profile: true, ..Options::default() }
    }

    /// Runs without values, and checks that the report adds up.
    fn time(&self) -> Report {
        let report = simulate(&self.program, &self.machine, None, Self::profiled()).unwrap().report;
        random::assert_consistent(&report);
        report
    }

    /// Runs on f32 inputs, in the order of their declarations.
    fn run(&self, values: &[&[f32]]) -> Run {
        let symbols = self.program.symbols.iter().filter(|s| matches!(s.role, Role::Input { .. }));
        let inputs = symbols.zip(values).map(|(symbol, values)| {
            let bits = values.iter().map(|value| value.to_bits().into());
            (
                symbol.name.clone(),
                Tensor::from_bits(symbol.dtype, symbol.shape.clone(), bits).unwrap(),
            )
        });
        let inputs: Vec<_> = inputs.collect();
        simulate(&self.program, &self.machine, Some(&inputs), Self::profiled()).unwrap()
    }
}

/// A lone product on operands that are already on chip.
fn gemm(ty: &str, [m, n, k]: [u64; 3]) -> String {
    let sum = if ty.starts_with('i') { "i32" } else { "f32" };
    format!(
        "tensor.{ty} t0, nbin[0], ({m}, {k})
         tensor.{ty} t1, sb[0], ({k}, {n})
         tensor.{sum} t2, nbout[0], ({m}, {n})
         gemm t2, t0, t1
         halt"
    )
}
