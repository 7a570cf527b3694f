//! Sessions. Each call waits for the one before, which may still be ending after an interrupt.

use std::cmp::Ordering;
use std::sync::{Arc, Mutex, MutexGuard};

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::machine::Machine;
use crate::program::{Program, Run, Settings};
use crate::tensor::{self, Given, Raw};
use crate::work;

#[pyclass(frozen, module = "tensim._native")]
pub struct Session(Arc<Mutex<tensim::Session>>);

fn lock(session: &Mutex<tensim::Session>) -> MutexGuard<'_, tensim::Session> {
    session.lock().expect("no thread has panicked")
}

#[pymethods]
impl Session {
    #[new]
    fn new(program: &Program, machine: &Machine) -> Self {
        Self(Arc::new(tensim::Session::new(&program.0, &machine.0).into()))
    }

    fn keep(&self, py: Python<'_>, inputs: Given) -> PyResult<()> {
        let (session, inputs) = (self.0.clone(), inputs.load(py)?);
        work::spread(py, None, move |_| lock(&session).keep(&inputs))
    }

    fn run<'py>(&self, py: Python<'py>, inputs: Given, settings: Settings) -> PyResult<Run<'py>> {
        let session = self.0.clone();
        settings.run(py, inputs, move |inputs, options| lock(&session).run(inputs, options))
    }

    fn state<'py>(&self, py: Python<'py>, name: String) -> PyResult<Raw<Bound<'py, PyByteArray>>> {
        let session = self.0.clone();
        Ok(tensor::export(py, &work::alone(py, move || lock(&session).state(&name))?))
    }

    fn set_state(&self, py: Python<'_>, name: String, values: Raw<PyBuffer<u8>>) -> PyResult<()> {
        let (session, values) = (self.0.clone(), tensor::import(py, values)?);
        work::alone(py, move || lock(&session).set_state(&name, values))
    }

    fn reset(&self, py: Python<'_>, name: Option<String>) -> PyResult<()> {
        let session = self.0.clone();
        work::alone(py, move || match name {
            Some(name) => lock(&session).reset_state(&name),
            None => {
                lock(&session).reset();
                Ok(())
            }
        })
    }

    fn take_states_from(&self, py: Python<'_>, other: &Self) -> PyResult<()> {
        let (own, other) = (self.0.clone(), other.0.clone());
        // Two threads that swap states lock the same session first.
        work::alone(py, move || match Arc::as_ptr(&own).cmp(&Arc::as_ptr(&other)) {
            Ordering::Equal => Ok(()),
            Ordering::Less => lock(&own).take_states_from(&mut lock(&other)),
            Ordering::Greater => {
                let other = &mut lock(&other);
                lock(&own).take_states_from(other)
            }
        })
    }
}
