//! A program that is run many times, and whose states are kept from each run to the next.
//!
//! Nothing else carries over, so a run in a session is a plain run that was given those states.

use std::fmt;

use tensim_isa::program::{Role, Symbol};
use tensim_sim::exec::States;

use crate::run::{Computed, NamedTensor};
use crate::text::list;
use crate::{Error, Inputs, Machine, Program, Result, Run, RunOptions, Tensor};

/// Runs a program step by step on one machine, and owns its states in between. They start at zero.
///
/// A run copies neither constants nor states, and one for timing only allocates no tensor at all.
pub struct Session {
    program: Program,
    machine: Machine,
    states: States,
    /// The inputs that stay from run to run.
    kept: Vec<NamedTensor>,
}

impl Session {
    pub fn new(program: &Program, machine: &Machine) -> Self {
        let (program, machine) = (program.clone(), machine.clone());
        Self { program, machine, states: States::default(), kept: vec![] }
    }

    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Reads `inputs` once, for every later run that does not give them itself. That suits weights.
    /// Any state among them is set. If they replace a model's initialisers, it is compiled again.
    pub fn keep(&mut self, inputs: &Inputs) -> Result<()> {
        let offers = inputs.open()?;
        let program = self.program.with_all_initializers(&offers)?;
        let values = offers.given(&program)?;
        self.program = program;
        for (name, value) in self.take_states(values) {
            self.kept.retain(|(other, _)| *other != name);
            self.kept.push((name, value));
        }
        Ok(())
    }

    /// Runs the program once, with [`RunOptions::arguments`]. Any state among `inputs` is set first.
    /// The states are not among the run's outputs: see [`Session::state`].
    ///
    /// A run that faults or is cancelled may leave the states partly written. One for timing only
    /// leaves them as they are.
    pub fn run(&mut self, inputs: &Inputs, options: &RunOptions) -> Result<Run> {
        self.program.check_arguments(&options.arguments)?;
        let inputs = inputs.clone().or(&self.kept)?;
        let Some(values) = inputs.open()?.values(&self.program, options)? else {
            return self.program.run_cancellably(&self.machine, None, None, options);
        };
        let mut values = self.take_states(values);
        let Self { program, machine, states, .. } = self;
        if !options.check && program.lowered.is_none() {
            return program.run_cancellably(machine, Some(&values), Some(states), options);
        }
        // The oracle, and the search for a plan's overflow, start again from the old states.
        for state in self.symbols() {
            values.push((state.name.clone(), self.state(&state.name)?.0));
        }
        let mut run = self.program.run_cancellably(&self.machine, Some(&values), None, options)?;
        for state in self.program.states() {
            if let Some(Tensor(values)) = run.outputs.remove(state.name) {
                self.states.set(state.name, &values);
            }
        }
        Ok(run)
    }

    /// As [`Session::run`] with values, but spares the timing where it can.
    pub(crate) fn compute(&mut self, inputs: &Inputs, options: &RunOptions) -> Result<Computed> {
        if self.program.lowered.is_some() {
            return self.run(inputs, options).map(|run| (run.outputs, run.warnings));
        }
        let values = inputs.clone().or(&self.kept)?.open()?.values(&self.program, options)?;
        let values = self.take_states(values.unwrap_or_default());
        self.program.compute(&self.machine, &values, &mut self.states, options)
    }

    /// A copy of a state's values.
    pub fn state(&self, name: &str) -> Result<Tensor> {
        let values = self.states.get(self.symbol(name)?);
        values.map(Tensor).map_err(|it| Error::input(format!("cannot copy state `{name}`: {it}")))
    }

    /// Gives a state other values, of its shape and such as its type has.
    pub fn set_state(&mut self, name: &str, values: Tensor) -> Result<()> {
        self.symbol(name)?;
        self.keep(&Inputs::new().tensor(name, values))
    }

    /// Sets a state to zero, and frees its memory.
    pub fn reset_state(&mut self, name: &str) -> Result<()> {
        self.symbol(name)?;
        self.states.reset(name);
        Ok(())
    }

    /// Sets every state to zero.
    pub fn reset(&mut self) {
        self.states = States::default();
    }

    /// Moves each of this program's states over from `other`, where it becomes zero. Nothing is
    /// copied. `other` must declare them all alike, as two compilations of one model do.
    pub fn take_states_from(&mut self, other: &mut Self) -> Result<()> {
        for Symbol { name, dtype, shape, .. } in self.symbols() {
            let theirs = other.symbol(name)?;
            if (&theirs.dtype, &theirs.shape) != (dtype, shape) {
                return Err(Error::input(format!(
                    "state `{name}` is {dtype}{shape:?} here, but {}{:?} in the other session",
                    theirs.dtype, theirs.shape
                )));
            }
        }
        self.program.states().for_each(|it| self.states.take_from(&mut other.states, it.name));
        Ok(())
    }

    /// Sets the states among `values`, and returns the rest.
    fn take_states(&mut self, mut values: Vec<NamedTensor>) -> Vec<NamedTensor> {
        for state in self.program.states() {
            if let Some(at) = values.iter().position(|(name, _)| name == state.name) {
                self.states.set(state.name, &values.remove(at).1);
            }
        }
        values
    }

    fn symbols(&self) -> impl Iterator<Item = &Symbol> + Clone {
        self.program.code().symbols.iter().filter(|symbol| symbol.role == Role::State)
    }

    fn symbol(&self, name: &str) -> Result<&Symbol> {
        self.symbols().find(|state| state.name == name).ok_or_else(|| {
            let (program, names) =
                (&self.program.source.0.name, self.symbols().map(|it| &*it.name));
            let error = tensim_diag::Diagnostic::error(format!("{program} has no state `{name}`"));
            let error = error.suggest(name, names.clone());
            Error::unlocated(match self.symbols().next() {
                Some(_) => error.help(format!("its states are {}", list(names))),
                None => error,
            })
        })
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(&self.program.source.0.name).finish()
    }
}
