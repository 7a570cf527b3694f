//! The flags that say what to build and how to run it, which commands and test cases share.
//!
//! Their paths are relative to a `folder`: empty on the command line, and the case's own in a test.

mod expect;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use tensim_isa::machine::PRESETS;
use tensim_library::source::c::{self, Translated};
use tensim_library::tensor::split_key;
use tensim_library::{
    Check, CompileOptions, Error, Formats, ImportOptions, Inputs, Machine, Plan, Precision, Result,
    RunOptions, Source, Sparsity, TensorCore,
};

pub use self::expect::{ExpectFlags, non_negative, tolerance};

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Machine")]
pub struct MachineFlags {
    /// A preset, a YAML file or a SCALE-Sim .cfg [default: typical]
    #[arg(short, long, value_name = "NAME|FILE")]
    pub machine: Option<String>,
    /// Override a key of the machine, as in nbin.size=64KiB
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

/// Whether `-m` takes `name` for a preset, and not for a file.
pub fn is_preset(name: &str) -> bool {
    PRESETS.iter().any(|preset| preset.name == name)
}

impl MachineFlags {
    pub fn load(&self, folder: &Path) -> Result<Machine> {
        self.load_or(Machine::default(), folder)
    }

    /// With another default.
    pub fn load_or(&self, default: Machine, folder: &Path) -> Result<Machine> {
        let machine = match &self.machine {
            None => default,
            Some(name) if is_preset(name) => Machine::load(name)?,
            Some(path) => Machine::load(folder.join(path))?,
        };
        if self.set.is_empty() { Ok(machine) } else { machine.with(&self.set) }
    }
}

#[derive(Args, Clone, Debug)]
pub struct ImportFlags {
    /// Set a `param`, an `.equ`, a model's dimension or input, or a macro or a size in C
    #[arg(short = 'D', value_name = "NAME=VALUE")]
    defines: Vec<String>,
    /// Search a folder for C's headers
    #[arg(short = 'I', value_name = "DIR")]
    include_dirs: Vec<PathBuf>,
}

impl ImportFlags {
    /// The same flags, for another program's command line.
    pub fn words(&self, folder: &Path) -> Vec<OsString> {
        let defines = self.defines.iter().map(|define| ["-D".into(), define.into()]);
        let folders = self.include_dirs.iter().map(|dir| ["-I".into(), folder.join(dir).into()]);
        defines.chain(folders).flatten().collect()
    }

    pub fn options(&self, folder: &Path, inputs: &Inputs) -> ImportOptions {
        let mut options = ImportOptions::default();
        options.inputs = inputs.clone();
        options.include_dirs = self.include_dirs.iter().map(|dir| folder.join(dir)).collect();
        for define in &self.defines {
            match define.split_once('=') {
                Some((name, value)) => {
                    options.defines.push((name.trim().into(), value.trim().into()))
                }
                None => options.switches.push(define.trim().into()),
            }
        }
        options
    }
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Compiler")]
pub struct CompileFlags {
    #[command(flatten)]
    pub import: ImportFlags,
    /// -O0 gives the plainest correct code; the default is every pass
    #[arg(short = 'O', value_name = "0", value_parser = ["0"], hide_possible_values = true)]
    pub level: Option<String>,
    #[arg(long, value_name = "PASS,...", value_delimiter = ',', help = disable_help())]
    disable: Vec<String>,
    /// How well `rle` tells tiles apart [default: merge]
    #[arg(long, value_name = "type|field|merge")]
    pub alias: Option<String>,
    #[command(flatten)]
    pub formats: FormatFlags,
    /// Give each product the formats that a plan from `tensim tune` has for it
    #[arg(long, value_name = "PLAN.json", conflicts_with_all = ["precision", "weights", "sparsity"])]
    pub plan: Option<PathBuf>,
    /// Pin tiles and loop orders, in the form that `--emit schedule` writes
    #[arg(long, value_name = "FILE")]
    pub schedule: Option<PathBuf>,
}

/// The flags that change what products compute.
#[derive(Args, Clone, Copy, Debug, Default)]
pub struct FormatFlags {
    /// Round or scale the operands of every matmul and conv to this
    #[arg(long, value_name = "TYPE", value_parser = precision())]
    precision: Option<Precision>,
    /// Keep constant factors in this, and widen them on chip
    #[arg(long, value_name = "TYPE", value_parser = weights())]
    weights: Option<Precision>,
    /// Keep only the N largest of each M terms of constant factors, as in 2:4
    #[arg(long, value_name = "N:M")]
    sparsity: Option<Sparsity>,
    /// Add as the Tensor Cores of volta, ampere, ada or hopper do; or in blocks of N terms with F bits, as in n16f25
    #[arg(long, value_name = "GPU")]
    arithmetic: Option<TensorCore>,
}

impl FormatFlags {
    pub fn get(self) -> Formats {
        let Self { precision, weights, sparsity, arithmetic } = self;
        Formats { precision, weights, sparsity, arithmetic }
    }

    /// What is left of them for a source whose types are fixed.
    pub fn for_fixed_types(self) -> Self {
        Self { arithmetic: self.arithmetic, ..Self::default() }
    }
}

/// Reads one of some values by its name.
pub fn one_of<T: Copy + Send + Sync + 'static>(
    choices: impl IntoIterator<Item = (impl Into<PossibleValue>, T)>,
) -> impl TypedValueParser<Value = T> {
    let choices: Vec<_> = choices.into_iter().map(|(name, value)| (name.into(), value)).collect();
    PossibleValuesParser::new(choices.iter().map(|(name, _)| name.clone())).map(move |given| {
        choices.iter().find(|(name, _)| name.get_name() == given).expect("clap has checked it").1
    })
}

pub fn precision() -> impl TypedValueParser<Value = Precision> {
    one_of(Precision::ALL.iter().map(|&precision| (precision.name(), precision)))
}

fn weights() -> impl TypedValueParser<Value = Precision> {
    one_of(Precision::unsplit().map(|it| (it.name(), it)))
}

/// Reads the values of `--in`.
pub fn given_inputs(flags: &[String], folder: &Path) -> Inputs {
    let add = |inputs: Inputs, text: &String| match text.split_once('=') {
        // A path may hold `=`, as in `lr=0.1/inputs.npz`.
        Some((name, entry)) if !folder.join(text).exists() => {
            let (path, key) = split_key(entry);
            inputs.entry(name, folder.join(path), key)
        }
        _ => inputs.file(folder.join(text)),
    };
    flags.iter().fold(Inputs::new(), add)
}

fn disable_help() -> String {
    format!("Turn passes off: {}", CompileOptions::unoptimized().disabled_passes.join(", "))
}

impl CompileFlags {
    /// Generates the regions of a C file anew.
    pub fn translate(&self, file: &Path) -> Result<Translated> {
        if !self.disable.is_empty() || self.alias.is_some() || self.schedule.is_some() {
            return Err(Error::input(
                "`--disable`, `--alias` and `--schedule` are for the accelerator",
            ));
        }
        let import = self.import.options(Path::new(""), &Inputs::new());
        c::translate(file, &import, self.options(Path::new(""))?.plan, self.level.is_none())
    }

    /// What these flags read, and so no output may replace.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        [&self.plan, &self.schedule].into_iter().filter_map(Option::as_deref)
    }

    pub fn options(&self, folder: &Path) -> Result<CompileOptions> {
        let mut options = match self.level {
            Some(_) => CompileOptions::unoptimized(),
            None => CompileOptions::default(),
        };
        options.disabled_passes.extend(self.disable.iter().cloned());
        options.alias.clone_from(&self.alias);
        options.schedule = self.schedule.as_ref().map(|path| folder.join(path));
        let plan = self.plan.as_ref().map(|path| folder.join(path));
        options.plan = Plan::asked_for(plan.as_deref(), self.formats.get())?;
        Ok(options)
    }
}

#[derive(Args, Clone, Debug)]
pub struct InputFlags {
    /// Inputs and states by name from a .npz, .safetensors or .index.json FILE; or one input, also from a .npy or .pb
    #[arg(long = "in", value_name = "FILE|NAME=FILE[:KEY]")]
    inputs: Vec<String>,
    /// Fill the inputs that are not given with random values [default without --in: 0]
    #[arg(long, value_name = "SEED")]
    random: Option<u64>,
}

impl InputFlags {
    /// Whether the user said anything about the inputs.
    pub fn are_given(&self) -> bool {
        !self.inputs.is_empty() || self.random.is_some()
    }

    pub fn load(&self, folder: &Path) -> Inputs {
        let inputs = given_inputs(&self.inputs, folder);
        match self.random.or(self.inputs.is_empty().then_some(0)) {
            Some(seed) => inputs.random(seed),
            None => inputs,
        }
    }
}

#[derive(Args, Clone, Debug)]
pub struct ArgumentFlags {
    /// Give one of the program's arguments its value for this run, as in past=700
    #[arg(long = "arg", value_name = "NAME=VALUE", value_parser = argument)]
    pub values: Vec<(String, i64)>,
}

fn argument(text: &str) -> Result<(String, i64), String> {
    let (name, value) = text.rsplit_once('=').ok_or("expected NAME=VALUE, as in past=700")?;
    match value.trim().parse() {
        Ok(value) => Ok((name.trim().into(), value)),
        Err(_) => Err(format!("`{value}` is not a whole number of 64 bits")),
    }
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Simulation")]
pub struct RunFlags {
    #[command(flatten)]
    pub inputs: InputFlags,
    #[command(flatten)]
    arguments: ArgumentFlags,
    /// Count the same cycles without computing values
    #[arg(long)]
    pub timing_only: bool,
    /// Time every instruction and every DRAM burst, with nothing extrapolated
    #[arg(long)]
    full_timing: bool,
    /// Also report likely mistakes, such as uninitialised reads, stray tiles and wrong types, and outputs that differ from the oracle
    #[arg(long, conflicts_with = "timing_only")]
    check: bool,
    /// Leave out the findings of these checks
    #[arg(long, value_name = "CHECK,...", value_delimiter = ',')]
    #[arg(value_parser = one_of(Check::ALL.map(|check| (check.name(), check))))]
    allow: Vec<Check>,
    /// Fault after this many instructions
    #[arg(long, value_name = "N", default_value_t = RunOptions::default().max_instructions)]
    max_instructions: u64,
}

impl RunFlags {
    /// Tells an import what the run will ask of it.
    pub fn prepare(&self, import: &mut ImportOptions) {
        import.timing_only = self.timing_only;
        import.arguments.clone_from(&self.arguments.values);
    }

    /// `needs_values` says whether some other flag does.
    pub fn options(&self, source: &Source, needs_values: bool) -> RunOptions {
        let values =
            source.values_by_default() || needs_values || self.check || self.inputs.are_given();
        let mut options = RunOptions::default();
        options.timing_only = self.timing_only || !values;
        options.arguments.clone_from(&self.arguments.values);
        options.full_timing = self.full_timing;
        options.check = self.check;
        options.allow.clone_from(&self.allow);
        options.max_instructions = self.max_instructions;
        options
    }
}
