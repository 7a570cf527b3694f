//! `tensim compile`, `tensim asm` and `tensim disasm`.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::{console, keep_apart};
use crate::flags::{CompileFlags, ImportFlags, MachineFlags, given_inputs};
use crate::output::{Contents, Destination};
use crate::program::Text;
use crate::source::{self, Kind};
use crate::text::has_extension;
use crate::{Error, ImportOptions, Program, Result};

pub const COMPILE_EXAMPLES: &str = "\
Examples:
  tensim compile dense.arr -m gemmini -o dense.tbin
  tensim compile dense.arr --emit tensor
  tensim compile jacobi.arr --explain
  tensim compile matmul.c --precision f32 -o mixed.c";

pub const ASM_EXAMPLES: &str = "\
Examples:
  tensim asm gemm.tasm -o gemm.tbin
  tensim asm gemm.tasm --listing
  tensim disasm gemm.tbin";

#[derive(Args, Debug)]
pub struct Compile {
    /// An array program (.arr), C, an ONNX model, a SCALE-Sim topology (.csv) or tensor IR (.tir)
    source: PathBuf,
    /// Where to write [default: text is printed, and a program goes to STEM.tbin]
    #[arg(short, value_name = "OUT")]
    output: Option<PathBuf>,
    /// What to write [default: by the extension of OUT, or else bin]
    #[arg(long, value_name = "WHAT")]
    emit: Option<Emit>,
    /// Say what the compiler did with each source line
    #[arg(long)]
    explain: bool,
    /// Inputs, as for `run`, from which a model takes its shapes
    #[arg(long = "in", value_name = "FILE|NAME=FILE[:KEY]")]
    inputs: Vec<String>,
    #[command(flatten)]
    machine: MachineFlags,
    #[command(flatten)]
    compile: CompileFlags,
}

#[derive(ValueEnum, Clone, Copy, Debug)]
enum Emit {
    Bin,
    Asm,
    Tensor,
    Array,
    Asdg,
    Schedule,
    C,
    ScheduleTree,
}

impl Emit {
    fn for_path(path: &Path) -> Self {
        let texts = [
            ("tasm", Self::Asm),
            ("tir", Self::Tensor),
            ("dot", Self::Asdg),
            ("yaml", Self::Schedule),
            ("c", Self::C),
            ("yml", Self::Schedule),
        ];
        let text = texts.into_iter().find(|(extension, _)| has_extension(path, extension));
        text.map_or(Self::Bin, |(_, emit)| emit)
    }

    fn contents(self) -> Contents {
        match self {
            Self::Bin => Contents::Source("tbin"),
            Self::Asm => Contents::Source("tasm"),
            Self::Tensor => Contents::Source("tir"),
            Self::C => Contents::Source("c"),
            Self::Schedule => Contents::Schedule,
            Self::Array | Self::Asdg | Self::ScheduleTree => Contents::Text,
        }
    }

    fn text(self) -> Option<Text> {
        match self {
            Self::Bin | Self::C | Self::ScheduleTree => None,
            Self::Asm => Some(Text::Asm),
            Self::Tensor => Some(Text::Tensor),
            Self::Array => Some(Text::Array),
            Self::Asdg => Some(Text::Asdg),
            Self::Schedule => Some(Text::Schedule),
        }
    }
}

impl Compile {
    pub fn execute(self) -> Result<()> {
        let emit = self.emit.or(self.output.as_deref().map(Emit::for_path));
        if let Some(emit @ (Emit::C | Emit::ScheduleTree)) = emit {
            return self.translate(emit);
        }
        let text = emit.and_then(Emit::text);
        let destination = match (&self.output, self.emit) {
            (None, None) if self.explain => None,
            (None, _) if text.is_some() => Some(Destination::stdout()),
            (output, _) => {
                Some(destination(output.as_deref(), emit.unwrap_or(Emit::Bin), &self.source)?)
            }
        };
        let machine = self.machine.load(Path::new(""))?;
        let inputs = given_inputs(&self.inputs, Path::new(""));
        let read = inputs.paths().chain(self.compile.files()).chain(machine.files());
        keep_apart(&Vec::from_iter(&destination), read)?;
        let source = self.compile.import(&self.source, &inputs)?;
        keep_apart(&Vec::from_iter(&destination), source.files())?;
        if !source.needs_compiling() {
            let message = format!("{} is not for the compiler", self.source.display());
            return Err(Error::advising(message, "`tensim asm`, `disasm` and `run` take it"));
        }
        console::show(&[machine.warnings(), source.warnings()].concat());
        let program = source.compile(&machine, &self.compile.options(Path::new(""))?)?;
        program.check_constants()?;
        if self.explain {
            Destination::for_people(&destination).write(program.text(Text::Explain)?)?;
        }
        match (destination, text) {
            (Some(destination), Some(text)) => destination.write(program.text(text)?),
            (Some(destination), None) => destination.write(program.to_bytes()),
            (None, _) => Ok(()),
        }
    }

    /// From C to C, where no machine has a part.
    fn translate(&self, emit: Emit) -> Result<()> {
        let has_machine = self.machine.machine.is_some() || !self.machine.set.is_empty();
        if has_machine || self.explain || !self.inputs.is_empty() {
            return Err(Error::input(
                "`-m`, `--set`, `--in` and `--explain` are for the accelerator",
            ));
        }
        let output = self.output.as_deref().unwrap_or(Path::new("-"));
        let destination = destination(Some(output), emit, &self.source)?;
        let translated = self.compile.translate(&self.source)?;
        let headers = translated.headers.iter().map(PathBuf::as_path);
        keep_apart(&[&destination], self.compile.files().chain(headers))?;
        console::show(&translated.warnings);
        match emit {
            Emit::C => destination.write(translated.code),
            _ => destination.write(translated.trees),
        }
    }
}

#[derive(Args, Debug)]
pub struct Asm {
    file: PathBuf,
    /// Where to write the program [default: STEM.tbin, unless --listing is given]
    #[arg(short, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Print the words beside each source line
    #[arg(long)]
    listing: bool,
    #[command(flatten)]
    import: ImportFlags,
}

impl Asm {
    pub fn execute(self) -> Result<()> {
        let wanted = self.output.is_some() || !self.listing;
        let destination = wanted
            .then(|| destination(self.output.as_deref(), Emit::Bin, &self.file))
            .transpose()?;
        let program = open(&self.file, &source::ASSEMBLY, &self.import.options())?;
        keep_apart(&Vec::from_iter(&destination), program.source.files())?;
        if self.listing {
            Destination::for_people(&destination).write(program.text(Text::Listing)?)?;
        }
        destination.map_or(Ok(()), |destination| destination.write(program.to_bytes()))
    }
}

#[derive(Args, Debug)]
pub struct Disasm {
    file: PathBuf,
    /// Where to write the text
    #[arg(short, value_name = "OUT", default_value = "-", hide_default_value = true)]
    output: PathBuf,
}

impl Disasm {
    pub fn execute(self) -> Result<()> {
        let destination = destination(Some(&self.output), Emit::Asm, &self.file)?;
        destination
            .write(open(&self.file, &source::BINARY, &ImportOptions::default())?.disassemble())
    }
}

/// Reads a file of the kind that a command takes, unless its name says that it is another.
fn open(path: &Path, kind: &'static Kind, options: &ImportOptions) -> Result<Program> {
    if let Some(named) = Kind::of(path).ok().filter(|named| named.extension != kind.extension) {
        return Err(Error::input(format!(
            "{} is {}, not {}",
            path.display(),
            named.what,
            kind.what
        )));
    }
    let source = kind.open(path, options)?;
    console::show(source.warnings());
    source.compile(&Default::default(), &Default::default())
}

/// Where the result of reading `source` goes.
fn destination(output: Option<&Path>, emit: Emit, source: &Path) -> Result<Destination> {
    let default = Path::new(source.file_name().unwrap_or_default()).with_extension("tbin");
    let destination = Destination::of(emit.contents(), output.unwrap_or(&default))?;
    keep_apart(&[&destination], [source])?;
    Ok(destination)
}
