//! Machines.

use std::path::PathBuf;

use pyo3::prelude::*;

use crate::error::Diagnostic;
use crate::work;

#[pyclass(frozen, module = "tensim._native")]
pub struct Machine(pub tensim::Machine);

#[pymethods]
impl Machine {
    #[staticmethod]
    fn load(py: Python<'_>, name_or_path: PathBuf) -> PyResult<Self> {
        work::alone(py, || tensim::Machine::load(name_or_path)).map(Self)
    }

    #[staticmethod]
    fn from_yaml(py: Python<'_>, name: String, text: String) -> PyResult<Self> {
        work::alone(py, move || tensim::Machine::from_yaml(&name, &text)).map(Self)
    }

    fn replace(&self, py: Python<'_>, overrides: Vec<String>) -> PyResult<Self> {
        let machine = self.0.clone();
        work::alone(py, move || machine.with(&overrides)).map(Self)
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn to_yaml(&self) -> String {
        self.0.to_yaml()
    }

    fn warnings(&self) -> Vec<Diagnostic> {
        Diagnostic::all(self.0.warnings())
    }
}
