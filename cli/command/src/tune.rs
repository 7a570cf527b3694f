//! `tensim tune`.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValue, TypedValueParser};
use clap::{Args, ValueEnum};
use tensim_flags::{ArgumentFlags, ImportFlags, InputFlags, MachineFlags, one_of, precision};
use tensim_library::{Distribution, Error, Precision, Result, Source, TuneOptions};
use tensim_output::{Contents, Destination};

use super::console::{self, Progress};
use super::{keep_apart, optional};

pub const EXAMPLES: &str = "\
Examples:
  tensim tune uneven.arr --max-error 1e-4 -o plan.json --html tuning.html
  tensim tune model.onnx --max-error 1e-2 --in a.npz --in b.npz -o plan.json
  tensim tune matmul.c --method points --error-threshold 5e-7 --record-threshold 35 -o plan.json
  tensim run uneven.arr --plan plan.json

An input that is given several times makes as many samples. The later half is held out.";

/// The paper's settings.
const TRIALS: u32 = 100;
const ERROR_THRESHOLD: f64 = 1e-7;

#[derive(Args, Debug)]
pub struct Tune {
    /// A source with a matmul or a conv of floats
    source: PathBuf,
    /// Where to write the plan
    #[arg(short, value_name = "PLAN.json")]
    output: Option<PathBuf>,
    /// The largest relative Frobenius error of any output
    #[arg(long, value_name = "E", conflicts_with = "PointFlags")]
    max_error: Option<f64>,
    #[arg(long, value_enum, default_value_t = Method::Budget)]
    method: Method,
    /// Write the findings for scripts
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the findings for a browser: error against cycles, and a heat map of the error
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    import: ImportFlags,
    #[command(flatten)]
    inputs: InputFlags,
    #[command(flatten)]
    arguments: ArgumentFlags,
    /// Where random floats come from [default: signed, or unit for points]
    #[arg(long, value_parser = distribution())]
    distribution: Option<Distribution>,
    #[command(flatten)]
    machine: MachineFlags,
    #[command(flatten)]
    points: PointFlags,
}

fn distribution() -> impl TypedValueParser<Value = Distribution> {
    one_of([
        (PossibleValue::new("signed").help("Uniform from -1 to 1"), Distribution::Signed),
        (PossibleValue::new("unit").help("Uniform from 0 to 1"), Distribution::Unit),
        (
            PossibleValue::new("normal").help("Normal, with mean 0 and variance 1"),
            Distribution::Normal,
        ),
    ])
}

#[derive(ValueEnum, Clone, Copy, Debug)]
enum Method {
    /// The fewest cycles within --max-error
    Budget,
    /// Keep the source's precision for the elements that err most often
    Points,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Points")]
struct PointFlags {
    /// That of the other elements [default: f32 for products of f64, or else f16]
    #[arg(long, value_name = "TYPE", value_parser = precision())]
    precision: Option<Precision>,
    /// How many inputs to try [default: 100]
    #[arg(long, value_name = "N")]
    trials: Option<u32>,
    /// Record an element whose absolute error is above this [default: 1e-7]
    #[arg(long, value_name = "E")]
    error_threshold: Option<f64>,
    /// Keep an element that is recorded more often than this [default: 1% of the trials]
    #[arg(long, value_name = "N")]
    record_threshold: Option<u32>,
}

impl Tune {
    pub fn execute(self) -> Result<()> {
        let (options, inputs) = (self.options()?, self.inputs.load(Path::new("")));
        let plan = optional(Contents::Plan, &self.output)?;
        let json = optional(Contents::Tuning, &self.json)?;
        let html = optional(Contents::Text, &self.html)?;
        let outputs: Vec<_> = plan.iter().chain(&json).chain(&html).collect();

        let machine = self.machine.load(Path::new(""))?;
        let source = Source::open(&self.source, &self.import.options(Path::new(""), &inputs))?;
        let read = inputs.paths().chain([&*self.source]).chain(machine.files());
        keep_apart(&outputs, read.chain(source.files()))?;
        console::show(&[machine.warnings(), source.warnings()].concat());
        let offers = inputs.open()?;
        offers.note_on_random(&source).iter().for_each(|note| console::note(note));
        let (bar, runs) = (Progress::new(), Cell::new(0));
        let on_run = || {
            runs.set(runs.get() + 1);
            bar.update(None, || format!("{} runs", runs.get()));
        };
        let tuning = source.tune_with(&machine, &offers, &options, &on_run)?;
        drop(bar);

        plan.iter().try_for_each(|plan| plan.write(tuning.plan().to_json()))?;
        json.iter().try_for_each(|json| json.write(tuning.to_json()))?;
        html.iter().try_for_each(|html| html.write(tuning.to_html()))?;
        if plan.is_none() {
            console::note("without `-o`, the plan is not written");
        }
        Destination::for_people(outputs).write(tuning.to_string())
    }

    fn options(&self) -> Result<TuneOptions> {
        let mut options = match (self.method, self.max_error) {
            (Method::Budget, Some(max_error)) => TuneOptions::budget(max_error),
            (Method::Points, None) => {
                let PointFlags { precision, trials, error_threshold, record_threshold } =
                    self.points;
                let (trials, error) =
                    (trials.unwrap_or(TRIALS), error_threshold.unwrap_or(ERROR_THRESHOLD));
                TuneOptions::points(
                    precision,
                    trials,
                    error,
                    record_threshold.unwrap_or(trials / 100),
                )
            }
            _ => return Err(Error::input("give either `--max-error E` or `--method points`")),
        };
        options.distribution = self.distribution.unwrap_or(options.distribution);
        options.arguments.clone_from(&self.arguments.values);
        Ok(options)
    }
}
