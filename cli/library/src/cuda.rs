//! Programs for NVIDIA's GPUs.

use std::path::Path;

use tensim_compiler::Pass;
pub use tensim_compiler::back::cuda::Arch;
use tensim_compiler::back::cuda::{self, Target};

use crate::source::SourceKind;
use crate::tensor::numpy_code;
use crate::{CompileOptions, Diagnostic, Error, Machine, Program, Result};

/// How a source becomes CUDA: it is compiled with [`Self::options`] for [`Self::machine`].
#[derive(Clone, Copy, Debug)]
pub struct Cuda {
    pub arch: Arch,
    /// Whether the file has a `main`.
    pub harness: bool,
}

impl Cuda {
    /// The GPU whose Tensor Cores have the arithmetic that `options` ask for, or else the latest.
    pub fn default_arch(options: &CompileOptions) -> Arch {
        Arch::with(options.plan.as_ref().and_then(|plan| plan.0.formats.arithmetic))
    }

    /// That on which the tiles of the source at `path` are searched. A `.tir` file has its tiles, and
    /// only takes the GPU's count of cores.
    pub fn machine(self, path: &Path) -> Result<Machine> {
        let gpu = Machine::from_yaml(self.arch.name(), self.arch.machine())?;
        match SourceKind::of(path) {
            Ok(SourceKind { extension: "tir", .. }) => {
                Machine::default().with(&[format!("cores={}", gpu.inner.cores)])
            }
            _ => Ok(gpu),
        }
    }

    /// The caller's tensors lie apart, so no input may lie within an output.
    pub fn options(mut options: CompileOptions) -> CompileOptions {
        options.disabled_passes.push(Pass::Inplace.name().into());
        options
    }

    /// The text of the file, and the warnings of writing it. The entry points are named after the
    /// `file` that it goes to, or else after the source.
    pub fn write(
        self,
        program: &Program,
        file: Option<&Path>,
    ) -> Result<(String, Vec<Diagnostic>)> {
        let (source, cores) = (&program.source, program.code().needs.cores);
        let (compiled, cores) = program
            .compiled
            .as_ref()
            .zip(cores)
            .ok_or_else(|| source.cannot("does not pass through the compiler"))?;
        let name = file.unwrap_or(Path::new(&source.0.name)).file_stem().unwrap_or_default();
        let target = Target {
            arch: self.arch,
            cores,
            name: &name.to_string_lossy(),
            harness: self.harness.then_some(numpy_code),
        };
        let sources = &source.0.sources;
        let emitted = cuda::emit(&compiled.tensor, sources, target)
            .map_err(|error| Error::located(error, sources))?;
        Ok((emitted.text, Diagnostic::all(&emitted.warnings, sources)))
    }
}
