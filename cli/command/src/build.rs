//! `tensim compile`, `tensim asm` and `tensim disasm`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use tensim_flags::{CompileFlags, ImportFlags, MachineFlags, given_inputs, one_of};
use tensim_library::cuda::{Arch, Cuda};
use tensim_library::program::{Aids, Text};
use tensim_library::source::{self, SourceKind};
use tensim_library::text::has_extension;
use tensim_library::{Error, ImportOptions, Inputs, Machine, Program, Result, Source};
use tensim_output::{Contents, Destination};

use super::{console, keep_apart};
use crate::stages::StageFlags;

pub const COMPILE_EXAMPLES: &str = "\
Examples:
  tensim compile dense.arr -m gemmini -o dense.tbin
  tensim compile dense.arr --emit tensor
  tensim compile jacobi.arr --explain
  tensim compile dense.arr --dump tile --time-stages
  tensim compile matmul.c --precision f32 -o mixed.c
  tensim compile dense.arr --arithmetic hopper --harness -o dense.cu";

pub const ASM_EXAMPLES: &str = "\
Examples:
  tensim asm gemm.tasm -o gemm.tbin
  tensim asm gemm.tasm --listing
  tensim disasm gemm.tbin";

#[derive(Args, Debug)]
pub struct Compile {
    /// An array program (.arr), C, an ONNX or Hugging Face model, a SCALE-Sim topology (.csv) or tensor IR (.tir)
    source: PathBuf,
    /// Where to write [default: text is printed, and a program goes to STEM.tbin]
    #[arg(short, value_name = "OUT")]
    output: Option<PathBuf>,
    /// What to write [default: by the extension of OUT, or else bin]
    #[arg(long, value_name = "WHAT", value_parser = one_of(EMITS.map(|emit| (emit.0, emit))))]
    emit: Option<Emit>,
    /// Compile for this GPU, in place of `typical` [default for CUDA: that of --arithmetic, or else sm_90]
    #[arg(long, value_name = "GPU", value_parser = one_of(Arch::ALL.map(|arch| (arch.name(), arch))))]
    arch: Option<Arch>,
    /// Give CUDA a `main` that reads and writes .npy files, and prints times
    #[arg(long)]
    harness: bool,
    /// Say what the compiler did with each source line
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    stages: StageFlags,
    /// Inputs, as for `run`, from which a model takes its shapes
    #[arg(long = "in", value_name = "FILE|NAME=FILE[:KEY]")]
    inputs: Vec<String>,
    #[command(flatten)]
    machine: MachineFlags,
    #[command(flatten)]
    compile: CompileFlags,
}

/// What `--emit` makes.
#[derive(Clone, Copy, Debug)]
enum Product {
    Binary,
    Text(Text),
    Cuda,
    C,
    ScheduleTree,
    Architecture,
}

/// A value of `--emit`: its name, the extensions that imply it, and what kind of file it gives.
#[derive(Clone, Copy, Debug)]
struct Emit(&'static str, &'static [&'static str], Contents, Product);

/// The first is the default.
const EMITS: [Emit; 10] = [
    Emit("bin", &[], Contents::Source("tbin"), Product::Binary),
    Emit("asm", &["tasm"], Contents::Source("tasm"), Product::Text(Text::Asm)),
    Emit("tensor", &["tir"], Contents::Source("tir"), Product::Text(Text::Tensor)),
    Emit("array", &[], Contents::Text, Product::Text(Text::Array)),
    Emit("asdg", &["dot"], Contents::Text, Product::Text(Text::Asdg)),
    Emit("schedule", &["yaml", "yml"], Contents::Schedule, Product::Text(Text::Schedule)),
    Emit("cuda", &["cu"], Contents::Text, Product::Cuda),
    Emit("c", &["c"], Contents::Source("c"), Product::C),
    Emit("schedule-tree", &[], Contents::Text, Product::ScheduleTree),
    Emit("architecture", &[], Contents::Source("arr"), Product::Architecture),
];

impl Compile {
    pub fn execute(self) -> Result<()> {
        let output = self.output.as_deref();
        let is_implied = |Emit(_, extensions, ..): &Emit| {
            output.is_some_and(|path| extensions.iter().any(|it| has_extension(path, it)))
        };
        let Emit(.., contents, product) =
            self.emit.or(EMITS.into_iter().find(is_implied)).unwrap_or(EMITS[0]);
        let is_cuda = matches!(product, Product::Cuda);
        if self.harness && !is_cuda {
            return Err(Error::input("`--harness` is for `--emit cuda`"));
        }
        let log = self.stages.log().map(Arc::new);
        let destination = match (product, output) {
            (Product::C | Product::ScheduleTree, _) => return self.translate(contents, product),
            (Product::Architecture, _) => return self.copy_architecture(contents),
            (_, None) if (self.explain || log.is_some()) && self.emit.is_none() => None,
            (Product::Text(_) | Product::Cuda, None) => Some(Destination::stdout()),
            _ => Some(destination(output, contents, &self.source)?),
        };
        let options = self.compile.options(Path::new(""))?;
        let arch = self.arch.unwrap_or_else(|| Cuda::default_arch(&options));
        let cuda = Cuda { arch, harness: self.harness };
        let (default, options) = match is_cuda || self.arch.is_some() {
            true => (cuda.machine(&self.source)?, Cuda::options(options)),
            false => (Machine::default(), options),
        };
        let machine = self.machine.load_or(default, Path::new(""))?;
        let inputs = given_inputs(&self.inputs, Path::new(""));
        let read = inputs.paths().chain(self.compile.files()).chain(machine.files());
        keep_apart(&Vec::from_iter(&destination), read)?;
        let source =
            Source::open(&self.source, &self.compile.import.options(Path::new(""), &inputs))?;
        keep_apart(&Vec::from_iter(&destination), source.files())?;
        if !source.needs_compiling() {
            let message = format!("{} is not for the compiler", self.source.display());
            return Err(Error::advising(message, "`tensim asm`, `disasm` and `run` take it"));
        }
        console::show(&[machine.warnings(), source.warnings()].concat());
        let aids = Aids { observer: log.clone().map(|it| it as _), cache: None };
        let program = source.compile_with(&machine, &options, aids);
        // The stages before one that fails are shown too.
        log.map_or(Ok(()), |log| Destination::for_people(&destination).write(log.text()))?;
        let program = program?;
        console::show(program.warnings());
        program.check_constants()?;
        if self.explain {
            Destination::for_people(&destination).write(program.text(Text::Explain)?)?;
        }
        match (destination, product) {
            (Some(destination), Product::Text(text)) => destination.write(program.text(text)?),
            (Some(destination), Product::Cuda) => {
                let (text, warnings) = cuda.write(&program, output.filter(|&path| path != "-"))?;
                console::show(&warnings);
                destination.write(text)
            }
            (Some(destination), _) => destination.write(program.to_bytes()),
            (None, _) => Ok(()),
        }
    }

    fn copy_architecture(&self, contents: Contents) -> Result<()> {
        let output = self.output.as_deref().unwrap_or(Path::new("-"));
        let destination = destination(Some(output), contents, &self.source)?;
        let mut options = self.compile.import.options(Path::new(""), &Inputs::new());
        options.timing_only = true;
        let source = Source::open(&self.source, &options)?;
        keep_apart(&[&destination], source.files())?;
        destination.write(source.architecture()?)
    }

    /// From C to C, where no machine has a part.
    fn translate(&self, contents: Contents, product: Product) -> Result<()> {
        let has_machine = self.machine.machine.is_some() || !self.machine.set.is_empty();
        if has_machine || self.arch.is_some() || self.explain || !self.inputs.is_empty() {
            return Err(Error::input(
                "`-m`, `--set`, `--arch`, `--in` and `--explain` are for the accelerator",
            ));
        } else if self.stages.log().is_some() {
            return Err(Error::input("`--dump` and `--time-stages` are for the accelerator"));
        }
        let output = self.output.as_deref().unwrap_or(Path::new("-"));
        let destination = destination(Some(output), contents, &self.source)?;
        let translated = self.compile.translate(&self.source)?;
        let headers = translated.headers.iter().map(PathBuf::as_path);
        keep_apart(&[&destination], self.compile.files().chain(headers))?;
        console::show(&translated.warnings);
        match product {
            Product::C => destination.write(translated.code),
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
            .then(|| destination(self.output.as_deref(), Contents::Source("tbin"), &self.file))
            .transpose()?;
        let options = self.import.options(Path::new(""), &Inputs::new());
        let (source, program) = open(&self.file, &source::ASSEMBLY, &options)?;
        keep_apart(&Vec::from_iter(&destination), source.files())?;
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
        let destination = destination(Some(&self.output), Contents::Source("tasm"), &self.file)?;
        let (_, program) = open(&self.file, &source::BINARY, &ImportOptions::default())?;
        destination.write(program.disassemble())
    }
}

/// Reads a file of the kind that a command takes, unless its name says that it is another.
fn open(
    path: &Path,
    kind: &'static SourceKind,
    options: &ImportOptions,
) -> Result<(Source, Program)> {
    if let Some(named) = SourceKind::of(path).ok().filter(|named| named.extension != kind.extension)
    {
        let message = format!("{} is {}, not {}", path.display(), named.what, kind.what);
        return Err(Error::input(message));
    }
    let source = kind.open(path, options)?;
    console::show(source.warnings());
    source.compile(&Default::default(), &Default::default()).map(|program| (source, program))
}

/// Where the result of reading `source` goes.
fn destination(output: Option<&Path>, contents: Contents, source: &Path) -> Result<Destination> {
    let default = Path::new(source.file_name().unwrap_or_default()).with_extension("tbin");
    let destination = Destination::of(contents, output.unwrap_or(&default))?;
    keep_apart(&[&destination], [source])?;
    Ok(destination)
}
