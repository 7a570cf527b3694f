//! A user's own compiler, which makes each case's program in place of tensim's.
//!
//! Only the command line can name one, so running somebody's cases never runs their code.

mod process;
mod template;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use tempfile::TempDir;
use tensim_flags::{non_negative, tolerance};
use tensim_isa::program::MAGIC;
use tensim_library::tensor::Tolerance;
use tensim_library::{Error, Machine, Result, Source};

use self::process::{End, MAX_PRINTED_MIB};
use self::template::{OUTPUTS, Template, Values};
use crate::shell::operand;
use crate::verdict::{Remark, Verdict};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Your own compiler")]
pub struct CompilerFlags {
    /// Make each program with a command, as in 'mycc {in} -o {out} -m {machine} {defines}', and hold it to its case
    #[arg(long, value_name = "COMMAND", value_parser = Template::parse)]
    #[arg(conflicts_with_all = ["precision", "weights", "sparsity", "arithmetic"])]
    compiler: Option<Template>,
    /// Keep this compiler's records in the goldens apart from those of others
    #[arg(long, value_name = "NAME", requires = "compiler")]
    compiler_name: Option<String>,
    /// Stop the command after this long [default: 60]
    #[arg(long, value_name = "SECONDS", requires = "compiler", value_parser = seconds)]
    compiler_timeout: Option<Duration>,
    /// Keep the files of each compilation, in a new folder under this one
    #[arg(long, value_name = "DIR", requires = "compiler")]
    keep: Option<PathBuf>,
    /// Let each value be A + R × |expected| away, in the runs that have no tolerance of their own
    #[arg(long, value_name = "A", requires = "compiler", value_parser = non_negative)]
    atol: Option<f64>,
    /// The relative part of that tolerance
    #[arg(long, value_name = "R", requires = "compiler", value_parser = non_negative)]
    rtol: Option<f64>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("expected a number of seconds, more than 0")
}

/// Why a compiler gave no program.
pub enum NoProgram {
    /// The compiler is to blame.
    Failed(Remark),
    /// It was never tried.
    Untried(Error),
}

/// The folder of one compilation, which goes with this unless `--keep` was given.
pub struct Compilation<'a> {
    flags: &'a CompilerFlags,
    template: &'a Template,
    folder: TempDir,
}

impl CompilerFlags {
    /// If there is a compiler, the name of its records. It may be empty.
    pub fn name(&self) -> Option<String> {
        self.compiler.as_ref().map(|_| self.compiler_name.clone().unwrap_or_default())
    }

    pub fn tolerance(&self) -> Option<Tolerance> {
        tolerance(self.atol, self.rtol)
    }

    /// The flags that repeat a verdict.
    pub fn words(&self) -> Vec<String> {
        let number = |value: Option<f64>| value.map(|value| value.to_string());
        let flags = [
            ("--compiler", self.compiler.as_ref().map(|template| template.text.clone())),
            ("--compiler-name", self.compiler_name.clone()),
            ("--compiler-timeout", number(self.compiler_timeout.map(|it| it.as_secs_f64()))),
            ("--atol", number(self.atol)),
            ("--rtol", number(self.rtol)),
        ];
        flags
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.into(), value?]))
            .flatten()
            .collect()
    }

    /// Makes room to compile `case`, if there is a compiler.
    pub fn begin(&self, case: &Path) -> Result<Option<Compilation<'_>>> {
        let Some(template) = &self.compiler else { return Ok(None) };
        let parent = self.keep.clone().unwrap_or_else(std::env::temp_dir);
        let prefix = format!("{:.40}-", case.file_stem().unwrap_or_default().to_string_lossy());
        let mut builder = tempfile::Builder::new();
        builder.prefix(&prefix).disable_cleanup(self.keep.is_some());
        let folder = fs::create_dir_all(&parent).and_then(|()| builder.tempdir_in(&parent));
        let folder = folder.map_err(|cause| Error::writing(&parent, cause))?;
        Ok(Some(Compilation { flags: self, template, folder }))
    }
}

impl Compilation<'_> {
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn is_kept(&self) -> bool {
        self.flags.keep.is_some()
    }

    /// `defines` are the run's `-D` and `-I`, as words.
    pub fn run(
        &self,
        case: &Path,
        machine: &Machine,
        defines: &[OsString],
    ) -> Result<Source, NoProgram> {
        if !defines.is_empty() && !self.template.passes_defines() {
            let error = "this run has `-D` or `-I`, but the compiler would not hear of them";
            let help = "add `{defines}` to its command, which stands for `-D NAME=VALUE ...`";
            return Err(NoProgram::Untried(Error::advising(error, help)));
        }
        let [machine_file, log] = ["machine.json", "compiler.log"].map(|it| self.folder().join(it));
        let written = fs::write(&machine_file, machine_json(machine));
        written.map_err(|cause| NoProgram::Untried(Error::writing(&machine_file, cause)))?;
        let output = self.folder().join(case.file_name().unwrap_or_default());
        let output = output.with_extension(self.template.extension.unwrap_or(OUTPUTS[0]));
        let input = &operand(case);
        let words =
            self.template.fill(&Values { input, output: &output, machine: &machine_file, defines });

        let timeout = self.flags.compiler_timeout.unwrap_or(DEFAULT_TIMEOUT);
        let end = process::run(&words, &log, timeout).map_err(|cause| {
            let program = words[0].display();
            NoProgram::Untried(Error::input(format!(
                "cannot run the compiler `{program}`: {cause}"
            )))
        })?;
        let problem = match end {
            End::TimedOut => {
                let limit = timeout.as_secs_f64();
                format!("was stopped after {limit} s; `--compiler-timeout` sets the limit")
            }
            End::PrintedTooMuch => format!("was stopped after printing {MAX_PRINTED_MIB} MiB"),
            End::Exited(status) if !status.success() => format!("failed with {status}"),
            End::Exited(_) if !output.metadata().is_ok_and(|it| it.is_file() && it.len() > 0) => {
                "exited with 0, but wrote nothing to `{out}`".into()
            }
            End::Exited(_) => return self.open(output).map_err(NoProgram::unusable),
        };
        let text = format!("the compiler {problem}{}", process::excerpt(&log));
        Err(NoProgram::Failed(Remark(Verdict::NotCompiled, text)))
    }

    /// Unless the command says which kind it writes, the contents do.
    fn open(&self, mut path: PathBuf) -> Result<Source> {
        if self.template.extension.is_none() {
            let bytes = tensim_diag::read_file(&path).map_err(|it| Error::reading(&path, it))?;
            // In assembly these words have a dot before them.
            let declares = |line: &str| {
                let mut words = line.split_whitespace();
                matches!(words.next(), Some("input" | "output")) && line.contains(':')
            };
            let is_tensor_ir = || String::from_utf8_lossy(&bytes).lines().any(declares);
            let kind = if bytes.starts_with(&MAGIC) { 2 } else { usize::from(is_tensor_ir()) };
            let named = path.with_extension(OUTPUTS[kind]);
            fs::rename(&path, &named).map_err(|cause| Error::writing(&named, cause))?;
            path = named;
        }
        Source::open(path, &Default::default())
    }
}

impl NoProgram {
    pub fn unusable(error: Error) -> Self {
        let text = format!("the compiler's output cannot be used\n{error}");
        Self::Failed(Remark(Verdict::NotCompiled, text))
    }
}

/// Every key of a machine. Any language reads JSON, and it is YAML too, so `-m` takes the file.
fn machine_json(machine: &Machine) -> String {
    let keys: serde_json::Value = serde_yaml::from_str(&machine.to_yaml()).expect("we wrote it");
    format!("{keys:#}\n")
}
