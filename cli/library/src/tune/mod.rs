//! Tuning: gives the compiler's tuner a simulator and sample inputs.

mod text;

use std::fmt;

use serde::Serialize;
use tensim_compiler::precision::tune::{
    Bench, BudgetReport, Distribution, Measured, PointsReport, Sample, Samples, Thresholds,
    by_points, within_budget,
};
use tensim_compiler::{Options, array};

use crate::inputs::Offers;
use crate::{Error, Inputs, Machine, Plan, Precision, Program, Result, Source};

/// The version of the JSON.
const FORMAT: u32 = 1;

/// What a source is tuned for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TuneOptions {
    method: Method,
    /// Where the floats that are not given are drawn from.
    pub distribution: Distribution,
    /// The values of the source's arguments at which it is tuned.
    pub arguments: Vec<(String, i64)>,
}

#[derive(Clone, Copy, Debug)]
enum Method {
    Budget(f64),
    Points(Thresholds),
}

impl TuneOptions {
    /// The fewest cycles at which no output's relative Frobenius error is above `max_error`.
    pub fn budget(max_error: f64) -> Self {
        Self {
            method: Method::Budget(max_error),
            distribution: Distribution::Signed,
            arguments: vec![],
        }
    }

    /// Keeps the source's precision for each element whose absolute error is above
    /// `error_threshold` in more than `record_threshold` of the `trials`. Without a `precision`,
    /// the others of an `f64` product multiply in `f32`, and those of any other in `f16`.
    pub fn points(
        precision: Option<Precision>,
        trials: u32,
        error_threshold: f64,
        record_threshold: u32,
    ) -> Self {
        let thresholds =
            Thresholds { precision, trials, error: error_threshold, record: record_threshold };
        Self {
            method: Method::Points(thresholds),
            distribution: Distribution::Unit,
            arguments: vec![],
        }
    }

    fn check(&self) -> Result<()> {
        let error = match self.method {
            Method::Points(Thresholds { trials, record, .. }) if record >= trials => {
                let message =
                    format!("no point is recorded over {record} times in {trials} trials");
                return Err(Error::advising(
                    message,
                    "the trials must exceed the record threshold",
                ));
            }
            Method::Points(Thresholds { error, .. }) | Method::Budget(error) => error,
        };
        match error.is_finite() && error >= 0.0 {
            true => Ok(()),
            false => {
                Err(Error::input(format!("an error must be a number, 0 or more, not {error}")))
            }
        }
    }
}

/// A tuned plan, and how it fared. It displays as the command prints it.
#[derive(Clone, Debug, Serialize)]
pub struct Tuning {
    format: u32,
    #[serde(skip)]
    plan: Plan,
    /// The names of what was tuned, and for what.
    #[serde(skip)]
    pub(crate) source: String,
    #[serde(skip)]
    pub(crate) machine: String,
    /// What the held-out inputs were, for people.
    pub(crate) held_out: &'static str,
    #[serde(flatten)]
    pub(crate) found: Found,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "method", rename_all = "lowercase")]
pub(crate) enum Found {
    Budget(Box<BudgetReport>),
    Points(PointsReport),
}

impl Tuning {
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// What `tune --json` writes.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("every key is a string") + "\n"
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.found {
            Found::Budget(report) => text::budget(f, report, self.held_out),
            Found::Points(report) => text::points(f, report, self.held_out),
        }
    }
}

impl Source {
    /// Chooses a precision for each product. An input that is given several times makes as many
    /// samples, of which the later half is held out.
    pub fn tune(
        &self,
        machine: &Machine,
        inputs: &Inputs,
        options: &TuneOptions,
    ) -> Result<Tuning> {
        self.tune_with(machine, &inputs.open()?, options, &|| ())
    }

    #[doc(hidden)]
    pub fn tune_with(
        &self,
        machine: &Machine,
        offers: &Offers,
        options: &TuneOptions,
        on_run: &dyn Fn(),
    ) -> Result<Tuning> {
        options.check()?;
        let array = self.array()?;
        let program = self.compile(machine, &Default::default())?;
        let arguments = &options.arguments;
        program.check_arguments(arguments)?;
        let samples = offers.samples(&program, options.distribution)?;
        let (counts, held_out) = (samples.counts(), samples.held_out());
        let values = program.code().argument_values(arguments).expect("they were checked");
        let bench = Simulator { source: self, machine, samples, arguments, values, on_run };
        let (plan, found) = match options.method {
            Method::Budget(max_error) => {
                let (plan, report) =
                    within_budget(array, &machine.inner, max_error, counts, &bench)?;
                (plan, Found::Budget(report.into()))
            }
            Method::Points(thresholds) => {
                let (plan, report) = by_points(array, thresholds, &bench)?;
                (plan, Found::Points(report))
            }
        };
        let (source, machine) = (self.0.name.clone(), machine.inner.name.clone());
        Ok(Tuning { format: FORMAT, plan: Plan(plan), source, machine, held_out, found })
    }
}

struct Simulator<'a> {
    source: &'a Source,
    machine: &'a Machine,
    samples: Samples,
    arguments: &'a [(String, i64)],
    /// Those of `arguments`, in the program's order.
    values: Vec<i64>,
    on_run: &'a dyn Fn(),
}

impl Bench for Simulator<'_> {
    type Built = Program;
    type Error = Error;

    fn build(&self, program: &array::Program) -> Result<Program> {
        self.source.compile_variant(program, self.machine, &Options::default())
    }

    fn run(&self, program: &Program, sample: Sample) -> Result<Measured> {
        (self.on_run)();
        let values = self.samples.get(sample).map_err(Error::unlocated)?;
        program.measure(self.machine, &values, self.arguments)
    }

    fn arguments(&self) -> &[i64] {
        &self.values
    }

    fn error(&self, diagnostic: tensim_diag::Diagnostic) -> Error {
        Error::located(diagnostic, &self.source.0.sources)
    }
}
