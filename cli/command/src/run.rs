//! `tensim run`.

use std::collections::BTreeSet;
use std::io::Write;
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};

use clap::Args;
use tensim_flags::{CompileFlags, ExpectFlags, MachineFlags, RunFlags};
use tensim_library::expect::Subject;
use tensim_library::program::Text;
use tensim_library::run::{NamedTensor, Views};
use tensim_library::{Error, Inputs, Machine, Program, Result, Run, RunOptions};
use tensim_output::{Contents, Destination, Output, TensorWriter};
use tensim_sim::exec::{Log, Probes, Refusal, Snapshot, Watch};
use tensim_sim::report::TraceOptions;

use super::console::{self, Progress};
use super::inspect::{InspectFlags, window};
use super::narrator::Narrator;
use super::verify::verify;
use super::{keep_apart, optional};

pub const EXAMPLES: &str = "\
Examples:
  tensim run dense.arr --set nbin.size=64KiB --profile
  tensim run dense.arr --in inputs.npz --out outputs.npz --check
  tensim run dense.arr --in w=model.safetensors:fc1.weight --random 1
  tensim run decode.arr --arg past=700 --in cache=before.npy --random 1 --out after.npz
  tensim run kernel.tasm --oracle kernel.arr --rtol 1e-3
  tensim run kernel.tasm --print 't4@47#3' --watch 'acc[0,0]'
  tensim run model.onnx -D batch_size=1 --timing-only --html report.html
  tensim run model.onnx -D batch_size=1 --timing-only --what-if
  tensim run Llama-3-8B/config.json -D batch=32 -D past=4095 --timing-only
  tensim run gemm.tasm --timing-only --json report.json --trace trace.json
  tensim run Resnet18.csv -m scale.cfg --all-layers";

/// The steps of the progress bar.
const STEPS: u64 = 1000;

#[derive(Args, Debug)]
pub struct RunCommand {
    /// An array program (.arr), C, an ONNX or Hugging Face model, a SCALE-Sim topology (.csv), tensor IR (.tir), assembly (.tasm) or a .tbin
    file: PathBuf,
    #[command(flatten)]
    machine: MachineFlags,
    #[command(flatten)]
    compile: CompileFlags,
    /// Say what the compiler did with each source line
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    run: RunFlags,
    /// Write all outputs and states by name, as .npz or .safetensors; or the only output as .npy
    #[arg(long, value_name = "FILE", conflicts_with = "timing_only")]
    out: Option<PathBuf>,
    #[command(flatten)]
    expect: ExpectFlags,
    #[command(flatten)]
    show: ShowFlags,
    #[command(flatten)]
    inspect: InspectFlags,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Reports")]
struct ShowFlags {
    /// Write the report for scripts
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the report for a browser, with a timeline, a roofline and the annotated source
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// List every layer, not only the costliest
    #[arg(long)]
    all_layers: bool,
    /// Show cycles and stalls beside each source line, and the critical path
    #[arg(long)]
    profile: bool,
    /// Time the run again with resources doubled, alone and in pairs, and list what each gains
    #[arg(long)]
    what_if: bool,
    /// Write a timeline for Perfetto
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Trace only these cycles; either end may be left out
    #[arg(long, value_name = "FROM..TO", requires = "trace", value_parser = window)]
    trace_window: Option<Range<u64>>,
}

/// Everything that a run writes to, checked before it starts.
struct Destinations {
    tensors: Option<TensorWriter>,
    snapshots: Vec<TensorWriter>,
    json: Option<Destination>,
    html: Option<Destination>,
    trace: Option<Destination>,
    text: Destination,
}

impl Destinations {
    /// All but the text for people.
    fn files(&self) -> Vec<&Destination> {
        let reports = [&self.json, &self.html, &self.trace].into_iter().flatten();
        self.tensors
            .iter()
            .chain(&self.snapshots)
            .map(|it| &it.destination)
            .chain(reports)
            .collect()
    }
}

impl RunCommand {
    pub fn execute(self) -> Result<u8> {
        let inputs = self.run.inputs.load(Path::new(""));
        let to = self.destinations(&inputs)?;
        let machine = self.machine.load(Path::new(""))?;
        let mut import = self.compile.import.options(Path::new(""), &inputs);
        self.run.prepare(&mut import);
        let subject = self.expect.open(&self.file, Path::new(""), &import)?;
        keep_apart(&to.files(), machine.files().chain(subject.files()))?;
        console::show(&[machine.warnings(), &subject.warnings()].concat());
        let Subject { source, inputs, expectation } = subject;
        let needs_values = self.out.is_some() || expectation.is_some();
        let mut options = self.run.options(&source, needs_values || self.inspect.needs_values());
        if !options.check && !options.allow.is_empty() {
            return Err(Error::input("`--allow` has no use without `--check`"));
        }
        options.record = to.html.is_some();
        let source = if options.timing_only { source.without_weights() } else { source };
        let program = source.compile(&machine, &self.compile.options(Path::new(""))?)?;
        console::show(program.warnings());
        program.check_arguments(&options.arguments)?;
        if let Some(tensors) = &to.tensors {
            tensors.check(saved(&program, tensors).into_iter())?;
        }
        if self.explain {
            to.text.write(program.text(Text::Explain)? + "\n")?;
        }
        let offers = inputs.open()?;
        match (options.timing_only, self.run.inputs.are_given()) {
            (true, true) => {
                console::note("with `--timing-only`, the inputs' values are not simulated")
            }
            (false, false) if program.inputs().next().is_some() => {
                console::note("no `--in` was given, so the inputs are random, from seed 0");
            }
            (false, true) => offers.note_on_random(&source).iter().for_each(|it| console::note(it)),
            _ => {}
        }
        let values = offers.values(&program, &options)?;
        let Some((mut run, unseen)) =
            self.simulate(&program, &machine, values.as_deref(), &options, &to)?
        else {
            return Ok(0);
        };
        if self.show.what_if {
            let bar = Progress::new();
            let advance = |done: usize, all: usize| {
                bar.update(Some((done as u64, all as u64)), || "what if".into());
            };
            program.add_what_if(&mut run, &machine, values.as_deref(), &options, &advance)?;
        }
        self.present(&program, &run, &to)?;
        console::show(&run.warnings);
        console::show(&run.findings);
        if options.check && run.findings.is_empty() {
            console::note(match source.has_oracle() {
                true => "the checks found nothing, and the outputs are the oracle's bit for bit",
                false if expectation.is_some() => "the checks found nothing",
                false => "the checks found nothing; without an array program, there is no oracle",
            });
        }
        let agrees = verify(expectation.as_ref(), &run, &machine, values.as_deref(), &options)?;
        unseen.map_or(Ok(u8::from(!run.findings.is_empty() || !agrees)), Err)
    }

    fn destinations(&self, inputs: &Inputs) -> Result<Destinations> {
        let tensors = self.out.as_deref().map(TensorWriter::new).transpose()?;
        let json = optional(Contents::Report, &self.show.json)?;
        let html = optional(Contents::Text, &self.show.html)?;
        let trace = optional(Contents::Trace, &self.show.trace)?;
        let (snapshots, text) = (self.inspect.writers()?, Destination::stdout());
        let to = Destinations { tensors, snapshots, json, html, trace, text };
        keep_apart(&to.files(), inputs.paths().chain([&*self.file]).chain(self.compile.files()))?;
        Ok(Destinations { text: Destination::for_people(to.files()), ..to })
    }

    /// The run, and why a probe saw nothing, which must not hide the findings.
    /// `None` if the run was cut short because nobody was left to see its results.
    fn simulate(
        &self,
        program: &Program,
        machine: &Machine,
        values: Option<&[NamedTensor]>,
        options: &RunOptions,
        to: &Destinations,
    ) -> Result<Option<(Run, Option<Error>)>> {
        let (show, inspect) = (&self.show, &self.inspect);
        let (chosen, probes) = (inspect.chosen(program.code())?, inspect.probes());
        let mut trace = to.trace.as_ref().map(Destination::open).transpose()?;
        let narrator = Narrator::new(program, &to.text)?;
        // A bar would tear the lines that are printed meanwhile.
        let bar = (!inspect.logs() && !inspect.needs_values()).then(Progress::new);
        let is_judged = options.check || self.expect.file().is_some();
        let only_text = to.files().is_empty() && !is_judged;
        let unheard = || only_text && narrator.is_unheard();
        let window = show.trace_window.clone().unwrap_or(0..u64::MAX);
        let mut unseen = None;
        let on_snapshot = &mut |snapshot: Result<Snapshot, Refusal>| {
            let shown = snapshot.map_err(|cause| Error::input(cause.to_string())).and_then(|it| {
                let probe = &probes[it.probe];
                match (to.snapshots.get(it.probe), &it.seen) {
                    (None, _) => narrator.saw(&probe.what, &it),
                    (Some(file), Ok((values, _))) => file.write(&[(&probe.what, values)])?,
                    (Some(_), Err(why)) => {
                        Err(Error::input(format!("cannot save `{probe}`: {why}")))?
                    }
                }
                Ok(())
            });
            unseen = unseen.take().or(shown.err());
        };
        let run = program.run_with(
            machine,
            values,
            options,
            Views {
                profile: show.profile,
                trace: trace.as_mut().map(|out| TraceOptions { out, window }),
                log: inspect.logs().then_some(Log {
                    window: inspect.log_window.clone().unwrap_or(0..u64::MAX),
                    chosen: &chosen,
                    values: inspect.log_values,
                    on_line: &mut |count, executed| narrator.executed(count, executed),
                }),
                probes: (!probes.is_empty()).then_some(Probes {
                    probes: &probes,
                    statements: program.statements(),
                    on_snapshot,
                }),
                watch: (!inspect.watch.is_empty()).then_some(Watch {
                    elements: &inspect.watch,
                    on_write: &mut |write| narrator.wrote(write),
                }),
                progress: Some(&mut |progress| {
                    bar.iter().for_each(|bar| advance(bar, progress));
                    if unheard() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                }),
                ..Views::default()
            },
        );
        if unheard() {
            return Ok(None);
        }
        narrator.finish()?;
        // A trace that has failed ends the run, and is the cause to report.
        if let Some((destination, out)) = to.trace.as_ref().zip(trace.as_mut()) {
            out.flush().map_err(|cause| destination.error(cause))?;
        }
        let run = run?;
        trace.map_or(Ok(()), Output::commit)?;
        Ok(Some((run, unseen)))
    }

    fn present(&self, program: &Program, run: &Run, to: &Destinations) -> Result<()> {
        if let Some(tensors) = &to.tensors {
            let saved = saved(program, tensors).into_iter();
            tensors.write(&Vec::from_iter(saved.map(|name| (name, &run.outputs[name].0))))?;
        }
        if let Some(json) = &to.json {
            json.write(run.report.to_json())?;
        }
        if let Some(html) = &to.html {
            html.write(run.report.to_html())?;
        }
        let mut text =
            if self.show.all_layers { run.report.0.to_full_text() } else { run.report.to_string() };
        if self.show.profile {
            text = format!("{text}\n{}", run.report.profile(program));
        }
        to.text.write(text)
    }
}

/// What `--out` writes, by name. A file of one tensor takes the output, and leaves the states out.
fn saved<'a>(program: &'a Program, file: &TensorWriter) -> BTreeSet<&'a str> {
    let has_room = file.holds_several() || program.outputs().next().is_none();
    program.outputs().chain(program.states().filter(|_| has_room)).map(|it| it.name).collect()
}

fn advance(bar: &Progress, progress: tensim_sim::Progress) {
    let done = progress.fraction.map(|fraction| ((fraction * STEPS as f64) as u64, STEPS));
    bar.update(done, || format!("{} instructions", progress.executed));
}
