//! `tensim sweep`.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use tensim_flags::{ArgumentFlags, CompileFlags, MachineFlags, given_inputs};
use tensim_library::{Result, RunOptions};
use tensim_output::{Contents, Destination};
use tensim_sweep::{Limits, Spec, Sweep, Table, Workload, journal_of};

use super::console::{self, Progress};
use super::{keep_apart, optional};

pub const EXAMPLES: &str = "\
Values are a list, in which a range counts both its ends:
  1,2,4    1..8    0..96KiB:32KiB    64KiB..1MiB:x2

Examples:
  tensim sweep dense.arr --vary nbin.size=16KiB..1MiB:x2 --vary dram.channels=1,2,4
  tensim sweep dense.arr --vary m=64..512:64 --vary precision=source,e4m3 --csv dense.csv
  tensim sweep dense.arr --vary cores=1..16:x2 --vary matrix.rows=16,32,64 --max-area 100
  tensim sweep cnn.onnx bert.onnx -D batch_size=1 --vary matrix.dataflow=ws,os,is --csv both.csv

With --csv, the same command resumes a sweep that was interrupted.";

#[derive(Args, Debug)]
pub struct SweepCommand {
    /// The workloads: anything that `tensim run` takes
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The values of a machine key, a -D name, an argument, `precision`, `weights`, `sparsity` or `arithmetic`; every combination is a point
    #[arg(long, required = true, value_name = "KEY=V1,V2")]
    vary: Vec<String>,
    /// Count a point as infeasible if its area is over this, in mm²
    #[arg(long, value_name = "AREA", value_parser = Limits::parse_area)]
    max_area: Option<f64>,
    /// Count a point as infeasible if its mean power is over this, in W or mW
    #[arg(long, value_name = "POWER", value_parser = Limits::parse_power)]
    max_power: Option<f64>,
    /// Write a row for each point, and keep FILE.journal to resume from
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Write the Pareto plots and the table for a browser
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Replace whatever results the CSV holds, and start from the first point
    #[arg(long, requires = "csv")]
    restart: bool,
    /// Tensors that decide a model's shapes, as for `tensim run`
    #[arg(long = "in", value_name = "FILE|NAME=FILE[:KEY]")]
    inputs: Vec<String>,
    #[command(flatten)]
    arguments: ArgumentFlags,
    /// Count a point as infeasible after this many instructions
    #[arg(long, value_name = "N", default_value_t = RunOptions::default().max_instructions)]
    max_instructions: u64,
    #[command(flatten)]
    machine: MachineFlags,
    #[command(flatten)]
    compile: CompileFlags,
}

impl SweepCommand {
    pub fn execute(self) -> Result<()> {
        let spec = self.spec()?;
        let csv = optional(Contents::Table, &self.csv)?;
        let saved = self.csv.as_deref().filter(|_| csv.iter().any(Destination::is_file));
        let journal = saved.map(|csv| Destination::new(&journal_of(csv))).transpose()?;
        let html = optional(Contents::Text, &self.html)?;
        let outputs: Vec<_> = [&csv, &journal, &html].into_iter().flatten().collect();
        let read = self.files.iter().map(PathBuf::as_path).chain(spec.machine.files());
        let read = read.chain(spec.import.inputs.paths()).chain(self.compile.files());
        keep_apart(&outputs, read)?;

        let sweep = Arc::new(Sweep::new(spec)?);
        keep_apart(&outputs, sweep.files())?;
        console::show(sweep.warnings());
        let points = sweep.points();
        let mut table = match &self.csv {
            Some(csv) => Table::open(sweep, csv, self.restart)?,
            None => Table::new(sweep),
        };
        fill(&mut table, points)?;
        table.finish()?;
        html.iter().try_for_each(|html| html.write(table.to_html()))?;
        Destination::for_people(outputs).write(table.to_string())
    }

    fn spec(&self) -> Result<Spec> {
        let here = Path::new("");
        let workload = |path: &PathBuf| Workload { path: path.clone(), text: None };
        let mut run = RunOptions::default();
        run.arguments.clone_from(&self.arguments.values);
        run.max_instructions = self.max_instructions;
        Ok(Spec {
            workloads: self.files.iter().map(workload).collect(),
            axes: self.vary.iter().map(|text| text.parse()).collect::<Result<_>>()?,
            machine: MachineFlags { set: vec![], ..self.machine.clone() }.load(here)?,
            set: self.machine.set.clone(),
            import: self.compile.import.options(here, &given_inputs(&self.inputs, here)),
            compile: self.compile.options(here)?,
            run,
            limits: Limits { area_mm2: self.max_area, power_w: self.max_power },
        })
    }
}

fn fill(table: &mut Table, points: usize) -> Result<()> {
    let missing = table.missing().len();
    if missing < points {
        console::note(&format!("resuming, with {} of {points} points saved", points - missing));
    }
    let bar = Progress::new();
    table.fill(&|done| {
        bar.update(Some((done as u64, points as u64)), || format!("{done} of {points} points"));
        ControlFlow::Continue(())
    })
}
