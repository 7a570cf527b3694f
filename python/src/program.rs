//! Programs, their runs and their reports.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use tensim::{Declaration, RunOptions};

use crate::error::{Diagnostic, exception};
use crate::machine::Machine;
use crate::source::{Options, Source};
use crate::tensor::{self, Given, Raw};
use crate::work;

#[pyclass(frozen, module = "tensim._native")]
pub struct Program(tensim::Program);

/// A name, a type's name and a shape.
type Declared = (String, String, Vec<u64>);

fn declared(Declaration { name, dtype, shape, .. }: Declaration<'_>) -> Declared {
    (name.into(), dtype.to_string(), shape.into())
}

/// From `tensim._program`.
#[derive(FromPyObject)]
struct Settings {
    random: Option<u64>,
    timing_only: bool,
    check: bool,
    allow: Vec<String>,
    max_instructions: Option<u64>,
    threads: Option<usize>,
}

/// The report, the outputs, the findings and the warnings.
type Run<'py> =
    (Report, BTreeMap<String, Raw<Bound<'py, PyByteArray>>>, Vec<Diagnostic>, Vec<Diagnostic>);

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
            Ok((Self(source.compile(&machine, &compile)?), Diagnostic::all(source.warnings())))
        })
    }

    fn run<'py>(
        &self,
        py: Python<'py>,
        machine: &Machine,
        inputs: Given,
        settings: Settings,
    ) -> PyResult<Run<'py>> {
        let inputs = settings.random.into_iter().fold(inputs.load(py)?, tensim::Inputs::random);
        let mut options = RunOptions::default();
        (options.timing_only, options.check) = (settings.timing_only, settings.check);
        options.record = true;
        let check = |name: &String| {
            tensim::Check::from_name(name).ok_or_else(|| {
                let known = tensim::Check::ALL.map(tensim::Check::name).join(", ");
                tensim::Error::advising(
                    format!("there is no check `{name}`"),
                    format!("the checks are {known}"),
                )
            })
        };
        let allow: tensim::Result<_> = settings.allow.iter().map(check).collect();
        options.max_instructions = settings.max_instructions.unwrap_or(options.max_instructions);

        let (program, machine) = (self.0.clone(), machine.0.clone());
        let run = work::spread(py, settings.threads, move |cancel| {
            (options.cancel, options.allow) = (Some(cancel), allow?);
            program.run(&machine, &inputs, &options)
        })?;
        let outputs = run.outputs.into_iter().map(|(name, data)| (name, tensor::export(py, &data)));
        let (findings, warnings) = (Diagnostic::all(&run.findings), Diagnostic::all(&run.warnings));
        Ok((Report(run.report), outputs.collect(), findings, warnings))
    }

    fn inputs(&self) -> Vec<Declared> {
        self.0.inputs().map(declared).collect()
    }

    fn outputs(&self) -> Vec<Declared> {
        self.0.outputs().map(declared).collect()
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
