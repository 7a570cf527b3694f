//! The `tensim` command: flags, files and display over the library.

mod build;
mod completions;
mod console;
mod diff;
mod generate;
mod inspect;
mod machines;
mod narrator;
mod run;
mod stages;
mod sweep;
mod test;
mod tune;
mod verify;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Parser, Subcommand};
use tensim_library::{Error, Result};
use tensim_output::{Contents, Destination};

const EXAMPLES: &str = "\
Examples:
  tensim run dense.arr                       the cycle report, on random inputs
  tensim run dense.arr -m tpu-v1 -D m=1024   another machine and size
  tensim run Resnet18.csv -m scale.cfg       SCALE-Sim's files
  tensim generate SmolLM2 --prompt 504,3575  a language model's tokens and speed
  tensim compile dense.arr --emit asm        what the compiler made of it
  tensim sweep dense.arr --vary m=64,128     a table of cycles and energy
  tensim test cases                          a regression suite

Exit codes:
  0  success                     3  the simulated program faulted
  1  a check or a golden failed  4  (test) outputs are right, but cycles rose
  2  bad input or usage";

/// As much as a main thread has, on which the readers' nesting limits rely.
const STACK_BYTES: usize = 8 << 20;

/// Compiles tensor programs for an ML accelerator, and simulates them bit for bit and cycle by cycle
#[derive(Parser, Debug)]
#[command(name = "tensim", bin_name = "tensim", version, after_help = EXAMPLES, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Host threads [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

#[derive(Subcommand, Debug)]
enum Command {
    /// Simulate a source, assembly or a .tbin, and print its cycle report
    #[command(after_help = run::EXAMPLES)]
    Run(Box<run::RunCommand>),
    /// Decode with a Hugging Face language model, and tell its speed and energy
    #[command(after_help = generate::EXAMPLES)]
    Generate(Box<generate::Generate>),
    /// Compile a source to a .tbin, or print one of the compiler's stages
    #[command(after_help = build::COMPILE_EXAMPLES)]
    Compile(Box<build::Compile>),
    /// Assemble a .tasm file
    #[command(after_help = build::ASM_EXAMPLES)]
    Asm(build::Asm),
    /// Print a .tbin as text that assembles to the same bytes
    #[command(after_help = build::ASM_EXAMPLES)]
    Disasm(build::Disasm),
    /// Run golden regression suites
    #[command(after_help = test::EXAMPLES)]
    Test(Box<test::Test>),
    /// Time workloads at every combination of some keys' values
    #[command(after_help = sweep::EXAMPLES)]
    Sweep(Box<sweep::SweepCommand>),
    /// Compare two runs' reports by layer and by stall cause
    #[command(after_help = diff::EXAMPLES)]
    Diff(diff::Diff),
    /// Choose a precision for each product, within an error budget
    #[command(after_help = tune::EXAMPLES)]
    Tune(Box<tune::Tune>),
    /// List the preset machines, or print one machine with every key
    #[command(after_help = machines::EXAMPLES)]
    Machines(machines::Machines),
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = completions::EXAMPLES)]
    Completions(completions::Completions),
}

/// Runs the `tensim` command in this process, and returns its exit code. As in
/// [`std::env::args`], the first argument is the command's own name.
pub fn command(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
    let arguments: Vec<OsString> = arguments.into_iter().map(Into::into).collect();
    match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments.execute().unwrap_or_else(|error| {
            console::show(error.diagnostics());
            error.exit_code()
        }),
        Err(usage) => {
            // A closed pipe leaves nobody to tell.
            let _ = usage.print();
            if usage.use_stderr() { 2 } else { 0 }
        }
    }
}

impl Arguments {
    fn execute(self) -> Result<u8> {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(self.threads.map_or(0, usize::from))
            .stack_size(STACK_BYTES)
            .build()
            .map_err(|cause| Error::input(format!("cannot start the threads: {cause}")))?;
        pool.install(|| match self.command {
            Command::Run(run) => run.execute(),
            Command::Generate(generate) => generate.execute().map(|()| 0),
            Command::Test(test) => test.execute(),
            Command::Compile(compile) => compile.execute().map(|()| 0),
            Command::Asm(asm) => asm.execute().map(|()| 0),
            Command::Disasm(disasm) => disasm.execute().map(|()| 0),
            Command::Sweep(sweep) => sweep.execute().map(|()| 0),
            Command::Diff(diff) => diff.execute().map(|()| 0),
            Command::Tune(tune) => tune.execute().map(|()| 0),
            Command::Machines(machines) => machines.execute().map(|()| 0),
            Command::Completions(completions) => completions.execute().map(|()| 0),
        })
    }
}

/// Refuses outputs that would overwrite each other, or a file that the command reads.
/// A source tells what else it reads only once it is imported, so commands ask again then.
fn keep_apart<'a>(
    outputs: &[&Destination],
    read: impl IntoIterator<Item = &'a Path>,
) -> Result<()> {
    let read = Vec::from_iter(read);
    for (index, output) in outputs.iter().enumerate() {
        if read.iter().any(|path| output.replaces(path)) {
            return Err(output.error("the command reads that file"));
        }
        if outputs[..index].iter().any(|other| output.collides(other)) {
            return Err(output.error("two outputs would go there"));
        }
    }
    Ok(())
}

/// Where a file goes, if its flag was given.
fn optional(contents: Contents, path: &Option<PathBuf>) -> Result<Option<Destination>> {
    path.as_deref().map(|path| Destination::of(contents, path)).transpose()
}
