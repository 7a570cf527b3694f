//! Programs, their runs and their reports.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use tensim::{Declaration, Inputs, RunOptions};

use crate::error::{Diagnostic, exception};
use crate::machine::Machine;
use crate::source::{Options, Source};
use crate::tensor::{self, Given, Raw};
use crate::work;

#[pyclass(frozen, module = "tensim._native")]
pub struct Program(pub tensim::Program);

/// A name, a type's name and a shape.
type Declared = (String, String, Vec<u64>);

fn declared(Declaration { name, dtype, shape, .. }: Declaration<'_>) -> Declared {
    (name.into(), dtype.to_string(), shape.into())
}

/// From `tensim._program`.
#[derive(FromPyObject)]
pub struct Settings {
    arguments: Vec<(String, i64)>,
    random: Option<u64>,
    timing_only: bool,
    check: bool,
    allow: Vec<String>,
    max_instructions: Option<u64>,
    threads: Option<usize>,
}

/// The report, the outputs, the findings and the warnings.
pub type Run<'py> =
    (Report, BTreeMap<String, Raw<Bound<'py, PyByteArray>>>, Vec<Diagnostic>, Vec<Diagnostic>);

impl Settings {
    /// Does `run` on threads of its own, and converts what it gives.
    pub fn run<'py>(
        self,
        py: Python<'py>,
        inputs: Given,
        run: impl FnOnce(&Inputs, &RunOptions) -> tensim::Result<tensim::Run> + Send + 'static,
    ) -> PyResult<Run<'py>> {
        let inputs = self.random.into_iter().fold(inputs.load(py)?, Inputs::random);
        let mut options = RunOptions::default();
        (options.timing_only, options.check) = (self.timing_only, self.check);
        (options.arguments, options.record) = (self.arguments, true);
        let check = |name: &String| {
            tensim::Check::from_name(name).ok_or_else(|| {
                let known = tensim::Check::ALL.map(tensim::Check::name).join(", ");
                tensim::Error::advising(
                    format!("there is no check `{name}`"),
                    format!("the checks are {known}"),
                )
            })
        };
        let allow: tensim::Result<_> = self.allow.iter().map(check).collect();
        options.max_instructions = self.max_instructions.unwrap_or(options.max_instructions);

        let run = work::spread(py, self.threads, move |cancel| {
            (options.cancel, options.allow) = (Some(cancel), allow?);
            run(&inputs, &options)
        })?;
        let outputs = run.outputs.into_iter().map(|(name, data)| (name, tensor::export(py, &data)));
        let (findings, warnings) = (Diagnostic::all(&run.findings), Diagnostic::all(&run.warnings));
        Ok((Report(run.report), outputs.collect(), findings, warnings))
    }
}

#[pymethods]
impl Program {
    /// Also gives the source's warnings.
    #[staticmethod]
    fn compile(
        py: Python<'_>,
        source: Source,
        machine: &Machine,
        options: Options,
        inputs: Given,
    ) -> PyResult<(Self, Vec<Diagnostic>)> {
        let (machine, (import, compile)) = (machine.0.clone(), options.resolve(inputs.load(py)?)?);
        work::spread(py, None, move |_| {
            let source = source.import(&import)?;
            let program = source.compile(&machine, &compile)?;
            let warnings = Diagnostic::all(&[source.warnings(), program.warnings()].concat());
            Ok((Self(program), warnings))
        })
    }

    fn run<'py>(
        &self,
        py: Python<'py>,
        machine: &Machine,
        inputs: Given,
        settings: Settings,
    ) -> PyResult<Run<'py>> {
        let (program, machine) = (self.0.clone(), machine.0.clone());
        settings.run(py, inputs, move |inputs, options| program.run(&machine, inputs, options))
    }

    fn what_if<'py>(
        &self,
        py: Python<'py>,
        machine: &Machine,
        inputs: Given,
        settings: Settings,
    ) -> PyResult<Run<'py>> {
        let (program, machine) = (self.0.clone(), machine.0.clone());
        settings.run(py, inputs, move |inputs, options| program.what_if(&machine, inputs, options))
    }

    fn inputs(&self) -> Vec<Declared> {
        self.0.inputs().map(declared).collect()
    }

    fn outputs(&self) -> Vec<Declared> {
        self.0.outputs().map(declared).collect()
    }

    fn states(&self) -> Vec<Declared> {
        self.0.states().map(declared).collect()
    }

    /// Each one's name, its least value and the end of its range.
    fn arguments(&self) -> Vec<(String, i64, i64)> {
        self.0.arguments().map(|it| (it.name.into(), it.range.start, it.range.end)).collect()
    }

    fn to_bytes(&self, py: Python<'_>) -> Vec<u8> {
        py.detach(|| self.0.to_bytes())
    }

    fn disassemble(&self, py: Python<'_>) -> String {
        py.detach(|| self.0.disassemble())
    }

    fn schedule(&self) -> PyResult<String> {
        self.0.schedule().map_err(exception)
    }
}

#[pyclass(frozen, module = "tensim._native")]
pub struct Report(pub tensim::Report);

#[pymethods]
impl Report {
    fn to_text(&self) -> String {
        self.0.to_string()
    }

    fn to_json(&self) -> String {
        self.0.to_json()
    }

    fn to_html(&self, py: Python<'_>) -> String {
        py.detach(|| self.0.to_html())
    }
}
