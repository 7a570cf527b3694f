//! Errors and diagnostics, as the classes of `tensim._errors`.

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tensim::ErrorKind;

pyo3::import_exception!(tensim._errors, InputError);
pyo3::import_exception!(tensim._errors, Fault);
pyo3::import_exception!(tensim._errors, Overflow);

/// Becomes a `tensim.Diagnostic`.
pub struct Diagnostic(tensim::Diagnostic);

impl Diagnostic {
    pub fn all(diagnostics: &[tensim::Diagnostic]) -> Vec<Self> {
        diagnostics.iter().cloned().map(Self).collect()
    }
}

impl<'py> IntoPyObject<'py> for Diagnostic {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let (file, line) = self.0.location().unzip();
        let class = py.import("tensim._errors")?.getattr("Diagnostic")?;
        class.call1((self.0.message(), file, line, self.0.to_string()))
    }
}

/// The exception for `error`, whose arguments are its diagnostics.
pub fn exception(error: tensim::Error) -> PyErr {
    let diagnostics = Diagnostic::all(error.diagnostics());
    let arguments = Python::attach(|py| PyTuple::new(py, diagnostics).map(Bound::unbind));
    match (arguments, error.kind()) {
        (Ok(arguments), ErrorKind::Fault) => Fault::new_err(arguments),
        (Ok(arguments), ErrorKind::Overflow) => Overflow::new_err(arguments),
        (Ok(arguments), _) => InputError::new_err(arguments),
        (Err(failure), _) => failure,
    }
}
