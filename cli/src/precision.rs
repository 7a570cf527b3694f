//! Precision plans, and what a run says when a low type overflows.

use std::path::Path;

use tensim_compiler::precision::{self, Peaks, Tensors};
use tensim_compiler::{Options, array, compile};
use tensim_diag::Sources;

use crate::run::Value;
use crate::source::Content;
use crate::{Diagnostic, Error, Machine, Precision, Program, Result, RunOptions, Source};

/// The precision in which each `matmul` and `conv` multiplies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan(pub(crate) precision::Plan);

impl Plan {
    /// One precision for every product, as with `--precision`.
    pub fn uniform(precision: Precision) -> Self {
        Self(precision::Plan::uniform(precision))
    }

    /// Reads a plan's file, as with `--plan`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let mut sources = Sources::default();
        let file = sources.read(path.as_ref()).map_err(Error::unlocated)?;
        let plan = precision::Plan::parse(&sources, file);
        plan.map(Self).map_err(|error| Error::located(error, &sources))
    }

    /// The contents of its file.
    pub fn to_json(&self) -> String {
        self.0.to_json()
    }
}

/// A source's array program, after it was made to follow a plan.
pub(crate) struct Lowered {
    plan: Plan,
    pub array: array::Program,
}

impl Source {
    pub(crate) fn array(&self) -> Result<&array::Program> {
        match &self.0.content {
            Content::Array(array) => Ok(array),
            _ => Err(self.cannot("has its types fixed, and takes no precision or plan")),
        }
    }

    pub(crate) fn lower(&self, plan: &Plan) -> Result<Lowered> {
        let array = precision::apply(self.array()?, &plan.0);
        let array = array.map_err(|error| Error::located(error, &self.0.sources))?;
        Ok(Lowered { plan: plan.clone(), array })
    }

    /// Compiles a rewrite of this source's array program.
    pub(crate) fn compile_variant(
        &self,
        variant: &array::Program,
        machine: &Machine,
        options: &Options,
    ) -> Result<Program> {
        let compiled = compile(variant, &self.0.sources, &machine.inner, options);
        let compiled = compiled.map_err(|error| Error::located(error, &self.0.sources))?;
        Ok(Program {
            source: self.clone(),
            compiled: Some(compiled.into()),
            lowered: None,
            recipe: None,
        })
    }
}

impl Program {
    /// A warning for each product whose low type cannot hold its operands, which a run in the
    /// source's own precision shows.
    pub(crate) fn overflows(&self, machine: &Machine, values: &[Value]) -> Result<Vec<Diagnostic>> {
        let Some(lowered) = &self.lowered else { return Ok(vec![]) };
        let peaks = Peaks::of(self.source.array()?);
        let probe = self.source.compile_variant(&peaks.program, machine, &Options::default())?;
        let (outputs, _) = probe.measure(machine, Some(values))?;
        Ok(Diagnostic::all(&peaks.overflows(&outputs, &lowered.plan.0), &self.source.0.sources))
    }

    /// The outputs and the cycles of a plain run.
    pub(crate) fn measure(
        &self,
        machine: &Machine,
        values: Option<&[Value]>,
    ) -> Result<(Tensors, u64)> {
        let run = self.run_with(machine, values, &RunOptions::default(), Default::default())?;
        let outputs = run.outputs.into_iter().map(|(name, tensor)| (name, tensor.0)).collect();
        Ok((outputs, run.report.cycles()))
    }
}
