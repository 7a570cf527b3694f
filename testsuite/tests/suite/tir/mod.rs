//! The tensor IR, from `.tir` text to the bits that come out.

mod arguments;
mod cores;
mod cuda;
mod emit;
mod errors;
mod examples;
mod place;
mod random;
mod rle;
mod text;

use std::ops::ControlFlow;

use tensim_compiler::back::isa::{emit, place};
use tensim_compiler::front;
use tensim_compiler::tensor::{self, Alias};
use tensim_diag::{Diagnostic, Sources};
use tensim_isa::program::Role;
use tensim_isa::{Machine, Number, Program, Tensor};
use tensim_sim::Step;
use tensim_sim::exec::{self, Outcome};

/// A valid program for a machine.
#[derive(Clone)]
struct Tir {
    sources: Sources,
    program: tensor::Program,
    machine: Machine,
}

impl Tir {
    fn read(
        text: &str,
        defines: &[(String, String)],
        machine: Machine,
    ) -> Result<Self, (Vec<Diagnostic>, Sources)> {
        let mut sources = Sources::default();
        let file = sources.add("test.tir", text);
        let program = front::tir::parse(&sources, file, defines);
        let check = |program: tensor::Program| {
            tensor::verify(&program, &machine)?;
            place(program.clone(), &machine, false)?;
            Ok(program)
        };
        match program.and_then(check) {
            Ok(program) => Ok(Self { sources, program, machine }),
            Err(errors) => Err((errors, sources)),
        }
    }

    fn with(text: &str, defines: &[(String, String)], overrides: &[&str]) -> Self {
        let machine = Machine::default().with(overrides).unwrap();
        Self::read(text, defines, machine).unwrap_or_else(|error| panic!("{:?}\n{text}", error.0))
    }

    fn new(text: &str) -> Self {
        Self::with(text, &[], &[])
    }

    fn optimised(&self, level: Alias) -> Self {
        let program = tensor::remove_redundant_loads(self.program.clone(), level);
        tensor::verify(&program, &self.machine).unwrap();
        Self { program, ..self.clone() }
    }

    fn placed(&self) -> tensor::Program {
        place(self.program.clone(), &self.machine, false).unwrap()
    }

    fn compile(&self) -> Program {
        let program = emit(&self.placed(), &self.sources, &self.machine).unwrap();
        program.validate().unwrap();
        program
    }

    /// Runs on [`inputs`], and shows `watch` each step.
    fn trace(&self, watch: &mut dyn FnMut(Step<'_>)) -> Outcome {
        self.trace_at(&[], watch)
    }

    fn trace_at(&self, arguments: &[(&str, i64)], watch: &mut dyn FnMut(Step<'_>)) -> Outcome {
        let arguments =
            &Vec::from_iter(arguments.iter().map(|&(name, value)| (name.into(), value)));
        let program = self.compile();
        let inputs = inputs(&program);
        let options =
            exec::Options { inputs: Some(&inputs), arguments, ..exec::Options::default() };
        let outcome = exec::run(&program, &self.machine, options, &mut |_, step| {
            watch(step);
            ControlFlow::Continue(())
        });
        outcome.unwrap_or_else(|error| panic!("{error}\n{}", self.program))
    }

    fn outputs(&self) -> Vec<(String, Tensor)> {
        self.outputs_at(&[])
    }

    fn outputs_at(&self, arguments: &[(&str, i64)]) -> Vec<(String, Tensor)> {
        self.trace_at(arguments, &mut |_| {}).outputs
    }
}

/// The same values for the same declarations.
fn inputs(program: &Program) -> Vec<(String, Tensor)> {
    let mut rng = fastrand::Rng::with_seed(1);
    let symbols = program.symbols.iter().filter(|symbol| matches!(symbol.role, Role::Input { .. }));
    let inputs = symbols.map(|symbol| {
        let bits = (0..symbol.shape.iter().product::<u64>()).map(|_| {
            let float = symbol.dtype.is_float().then(|| Number::Float(rng.f64() - 0.5));
            float.unwrap_or_else(|| Number::Int(rng.i64(0..100))).to_bits(symbol.dtype).unwrap()
        });
        (symbol.name.clone(), Tensor::from_bits(symbol.dtype, symbol.shape.clone(), bits).unwrap())
    });
    inputs.collect()
}
