//! Sweeps and their tables. A row crosses as JSON, so that any executor can carry it.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard};

use pyo3::prelude::*;
use tensim::Inputs;
use tensim::sweep::{self, Axis, Limits, Row, Spec, Workload};

use crate::error::{Diagnostic, exception};
use crate::machine::Machine;
use crate::source::{Options, Source};
use crate::work;

#[derive(FromPyObject)]
enum Values {
    /// As they follow the `=` of `--vary`.
    Typed(String),
    Listed(Vec<String>),
}

/// From `tensim._sweep`.
#[derive(FromPyObject)]
struct Grid {
    workloads: Vec<Source>,
    axes: Vec<(String, Values)>,
    options: Options,
    arguments: Vec<(String, i64)>,
    max_instructions: Option<u64>,
    max_area: Option<f64>,
    max_power: Option<f64>,
}

#[pyclass(frozen, module = "tensim._native")]
pub struct Sweep(Arc<sweep::Sweep>);

#[pymethods]
impl Sweep {
    #[new]
    fn new(py: Python<'_>, grid: Grid, machine: &Machine) -> PyResult<Self> {
        let axes = grid.axes.into_iter().map(|(key, values)| match values {
            Values::Typed(text) => format!("{key}={text}").parse(),
            Values::Listed(values) => Axis::new(&key, values),
        });
        let workloads = grid.workloads.into_iter();
        let mut spec = Spec {
            workloads: workloads.map(|Source { path, text }| Workload { path, text }).collect(),
            axes: axes.collect::<Result<_, _>>().map_err(exception)?,
            machine: machine.0.clone(),
            limits: Limits { area_mm2: grid.max_area, power_w: grid.max_power },
            ..Spec::default()
        };
        (spec.import, spec.compile) = grid.options.resolve(Inputs::new())?;
        spec.run.arguments = grid.arguments;
        spec.run.max_instructions = grid.max_instructions.unwrap_or(spec.run.max_instructions);
        work::alone(py, || sweep::Sweep::new(spec)).map(|sweep| Self(sweep.into()))
    }

    fn warnings(&self) -> Vec<Diagnostic> {
        Diagnostic::all(self.0.warnings())
    }

    fn evaluate(&self, py: Python<'_>, point: usize) -> PyResult<String> {
        let sweep = self.0.clone();
        work::alone(py, move || Ok(sweep.evaluate(point)?.to_json()))
    }
}

#[pyclass(frozen, module = "tensim._native")]
pub struct Table(Arc<Mutex<sweep::Table>>);

fn lock(table: &Mutex<sweep::Table>) -> MutexGuard<'_, sweep::Table> {
    table.lock().expect("no thread has panicked")
}

#[pymethods]
impl Table {
    #[new]
    fn new(py: Python<'_>, sweep: &Sweep, csv: Option<PathBuf>, restart: bool) -> PyResult<Self> {
        let sweep = sweep.0.clone();
        let table = work::alone(py, move || match csv {
            Some(csv) => sweep::Table::open(sweep, &csv, restart),
            None => Ok(sweep::Table::new(sweep)),
        });
        Ok(Self(Arc::new(Mutex::new(table?))))
    }

    fn missing(&self) -> Vec<usize> {
        lock(&self.0).missing()
    }

    fn insert(&self, row: &str) -> PyResult<()> {
        Row::from_json(row).and_then(|row| lock(&self.0).insert(row)).map_err(exception)
    }

    fn fill(&self, py: Python<'_>, threads: Option<usize>) -> PyResult<()> {
        let table = self.0.clone();
        work::spread(py, threads, move |cancel| {
            lock(&table).fill(&|_| match cancel.load(Ordering::Relaxed) {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            })
        })
    }

    /// After an interrupted `fill`, this waits for the points that had started.
    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        let table = self.0.clone();
        work::alone(py, move || lock(&table).finish())
    }

    fn notes(&self) -> Vec<(String, String)> {
        lock(&self.0).notes().into_iter().map(|note| (note.workload, note.text)).collect()
    }

    fn to_text(&self) -> String {
        lock(&self.0).to_string()
    }

    fn to_json(&self) -> String {
        lock(&self.0).to_json()
    }

    fn to_csv(&self) -> String {
        lock(&self.0).to_csv()
    }

    fn to_html(&self) -> String {
        lock(&self.0).to_html()
    }
}
