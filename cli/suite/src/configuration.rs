//! The machines and flags that the command line gives to every case, and how they meet a case's own.
//!
//! A case's own flag wins, and a flag that its kind of source has no use for is left out. What is
//! left names the run's record in the golden, so runs that come to the same share one.

use std::path::{Component, Path, PathBuf};

use clap::Args;
use tensim_flags::{FormatFlags, MachineFlags, is_preset};
use tensim_library::source::Level;
use tensim_library::{CompileOptions, Error, Machine, Result, Source};

use crate::directive::Directive;
use crate::shell;

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Every case")]
pub struct ConfigurationFlags {
    /// Run on this machine, unless a run names its own; repeat it to run on several
    #[arg(short, long, value_name = "NAME|FILE")]
    machine: Vec<String>,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Args, Clone, Debug, Default)]
struct Shared {
    /// Override a key of each machine, before a run's own --set
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// -O0 turns off every pass, in the cases that are compiled
    #[arg(short = 'O', value_name = "0", value_parser = ["0"], hide_possible_values = true)]
    level: Option<String>,
    /// Turn some passes off
    #[arg(long, value_name = "PASS,...", value_delimiter = ',')]
    disable: Vec<String>,
    /// How well `rle` tells tiles apart
    #[arg(long, value_name = "type|field|merge")]
    alias: Option<String>,
    #[command(flatten)]
    formats: FormatFlags,
}

/// One machine, with the other flags.
#[derive(Clone, Debug, Default)]
pub struct Configuration {
    /// As it was given, so a path is relative to where the command runs.
    machine: Option<String>,
    shared: Shared,
    /// See [`crate::compiler::CompilerFlags::name`].
    pub compiler: Option<String>,
}

impl ConfigurationFlags {
    /// A mistake in the flags is told once here, and not by every case.
    pub fn expand(&self, compiler: Option<String>) -> Result<Vec<Configuration>> {
        let mut shared = self.shared.clone();
        shared.disable.sort();
        shared.disable.dedup();
        let mut options = CompileOptions::default();
        (options.disabled_passes, options.alias) = (shared.disable.clone(), shared.alias.clone());
        Source::check_options(&options)?;

        let mut machines: Vec<_> = self.machine.iter().cloned().map(Some).collect();
        machines.resize(machines.len().max(1), None);
        let configure = |machine: Option<String>| -> Result<_, Error> {
            MachineFlags { machine: machine.clone(), set: shared.set.clone() }
                .load(Path::new(""))?;
            Ok(Configuration { machine, shared: shared.clone(), compiler: compiler.clone() })
        };
        machines.into_iter().map(configure).collect()
    }
}

impl Configuration {
    /// What applies of it to one run of a source at `level`.
    pub fn narrowed(&self, directive: &Directive, level: Level) -> Self {
        let (mut narrow, own) = (self.clone(), &directive.compile);
        let Shared { level: passes, disable, alias, formats, .. } = &mut narrow.shared;
        // Another compiler may write tensor IR, which has passes, whatever it reads.
        let has_passes = level != Level::Program || self.compiler.is_some();
        narrow.machine.take_if(|_| directive.machine.machine.is_some());
        passes.take_if(|_| !has_passes || own.level.is_some());
        disable.retain(|_| has_passes && own.level.is_none());
        alias.take_if(|_| !has_passes || own.alias.is_some());
        if !own.formats.get().is_empty() || own.plan.is_some() {
            *formats = FormatFlags::default();
        } else if level != Level::Array {
            *formats = formats.for_fixed_types();
        }
        narrow
    }

    pub fn has_machine(&self) -> bool {
        self.machine.is_some()
    }

    fn words_with(&self, machine: Option<String>) -> Vec<String> {
        let Shared { set, level, disable, alias, formats } = &self.shared;
        let pair = |flag: &str, value: String| [flag.to_owned(), value];
        let mut words = Vec::from_iter(machine.into_iter().flat_map(|it| pair("-m", it)));
        words.extend(set.iter().flat_map(|it| pair("--set", it.clone())));
        words.extend(level.iter().map(|_| "-O0".to_owned()));
        if !disable.is_empty() {
            words.extend(pair("--disable", disable.join(",")));
        }
        words.extend(alias.iter().flat_map(|it| pair("--alias", it.clone())));
        words.extend(
            formats.get().entries().flat_map(|(key, value)| pair(&format!("--{key}"), value)),
        );
        words
    }

    /// Its flags as they were given, apart from the compiler's.
    pub fn words(&self) -> Vec<String> {
        self.words_with(self.machine.clone())
    }

    /// Its flags as a case in `folder` would write them.
    pub fn words_in(&self, folder: &Path) -> Vec<String> {
        let machine = self.machine.as_deref().filter(|name| *name != Machine::default().name());
        self.words_with(machine.map(|name| match is_preset(name) {
            true => name.to_owned(),
            false => {
                let path = shell::operand(&relative(name.as_ref(), folder));
                let path = path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
                if is_preset(&path) { format!("./{path}") } else { path }
            }
        }))
    }

    /// The name of its records in the goldens of `folder`. It is empty if it changes nothing.
    pub fn key(&self, folder: &Path) -> String {
        let mut words = self.words_in(folder);
        if let Some(name) = &self.compiler {
            words.push("--compiler".into());
            words.extend((!name.is_empty()).then(|| name.clone()));
        }
        shell::join(words)
    }

    /// Why the run should fail in this configuration, if it should.
    pub fn expected_failure<'a>(&self, directive: &'a Directive) -> Option<&'a str> {
        let typical = Machine::default();
        let machine = directive.machine.machine.as_deref().or(self.machine.as_deref());
        let machine = Path::new(machine.unwrap_or(typical.name()));
        let names = [machine.file_name(), machine.file_stem()].into_iter().flatten();
        let mut traits: Vec<_> = names.filter_map(|name| name.to_str()).collect();
        traits.extend(self.shared.level.iter().chain(&directive.compile.level).map(|_| "O0"));
        traits.extend(self.compiler.iter().flat_map(|name| ["compiler", name]));
        directive.expected_failure(&traits)
    }
}

/// The way from `folder` to `file`, which is the same wherever the command runs.
fn relative(file: &Path, folder: &Path) -> PathBuf {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    let (to, from) = (real(tensim_output::folder_of(file)), real(folder));
    let shared = to.components().zip(from.components()).take_while(|(a, b)| a == b).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    PathBuf::from_iter(up.chain(to.components().skip(shared)))
        .join(file.file_name().unwrap_or_default())
}
