//! What builds and runs a `.cu` file: nvcc and a GPU, or g++ and the stand-in in `testsuite/cuda/`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use tempfile::TempDir;
use tensim_compiler::back::cuda::{Arch, Target, emit};
use tensim_compiler::tensor;
use tensim_diag::Sources;
use tensim_isa::Tensor;
use tensim_library::tensor::{TensorFile, encoder, numpy_code};

/// The sanitisers stop at what a GPU would get wrong in silence.
const FLAGS: [&str; 8] = [
    "-std=c++17",
    "-ffp-contract=off",
    "-Wall",
    "-Werror",
    "-Wno-unknown-pragmas",
    "-fsanitize=alignment,signed-integer-overflow",
    "-fsanitize-undefined-trap-on-error",
    concat!("-I", env!("CARGO_MANIFEST_DIR"), "/cuda"),
];

pub enum Device {
    /// With a folder for its object file and its precompiled headers, once they are made.
    StandIn(OnceLock<Result<TempDir, String>>),
    Gpu(Arch),
}

/// A program in the tensor IR, and one run of it.
pub struct Subject<'a> {
    pub program: &'a tensor::Program,
    pub sources: &'a Sources,
    pub arch: Arch,
    pub cores: u64,
    pub inputs: &'a [(String, Tensor)],
    pub arguments: &'a [(String, i64)],
}

impl Subject<'_> {
    /// Its CUDA, with a harness.
    pub fn text(&self) -> Result<String, String> {
        let target =
            Target { arch: self.arch, cores: self.cores, name: "case", harness: Some(numpy_code) };
        emit(self.program, self.sources, target).map(|it| it.text).map_err(|error| error.message)
    }
}

impl Device {
    pub fn stand_in() -> Self {
        Self::StandIn(OnceLock::new())
    }

    /// Those that it can run.
    pub fn archs(&self) -> Vec<Arch> {
        if let Self::Gpu(arch) = self { vec![*arch] } else { Arch::ALL.into() }
    }

    /// Makes `NAME` of `NAME.cu`.
    pub fn build(&self, file: &Path, arch: Arch) -> Result<PathBuf, String> {
        let mut command = match self {
            Self::StandIn(folder) => {
                let folder = folder.get_or_init(prepare).as_ref()?.path();
                let mut command = Command::new("g++");
                command.arg("-I").arg(folder.join(arch.name())).args(FLAGS).arg(capability(arch));
                command.arg(folder.join("stand_in.o")).args(["-x", "c++"]);
                command
            }
            Self::Gpu(_) => {
                let mut command = Command::new("nvcc");
                command.arg(format!("-arch={arch}"));
                command
            }
        };
        let program = file.with_extension("");
        output_of(command.arg(file).arg("-o").arg(&program)).map(|_| program)
    }

    /// Fails unless a run gives the `expected` outputs and states.
    pub fn check(&self, subject: &Subject, expected: &[(String, Tensor)]) -> Result<(), String> {
        let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
        let write = |name: &str, bytes: &[u8]| {
            let path = folder.path().join(name);
            fs::write(&path, bytes).map(|()| path).map_err(|error| error.to_string())
        };
        let mut command =
            Command::new(self.build(&write("case.cu", subject.text()?.as_bytes())?, subject.arch)?);
        command.current_dir(&folder).args(["--repeat", "0"]);
        let encode = encoder(Path::new("any.npy")).map_err(|error| error.to_string())?;
        for (at, (name, tensor)) in subject.inputs.iter().enumerate() {
            write(&format!("in{at}.npy"), &encode(&[(name, tensor)])?)?;
            command.args(["--in", &format!("{name}=in{at}.npy")]);
        }
        for (name, value) in subject.arguments {
            command.args(["--arg", &format!("{name}={value}")]);
        }
        for (at, (name, _)) in expected.iter().enumerate() {
            command.args(["--out", &format!("{name}=out{at}.npy")]);
        }
        output_of(&mut command)?;
        expected.iter().enumerate().try_for_each(|(at, (name, expected))| {
            let file = TensorFile::open(&folder.path().join(format!("out{at}.npy")));
            let got = file
                .and_then(|it| it.read(name, None, expected.dtype()))
                .map_err(|error| error.to_string())?;
            let mut pairs = got.bits().zip(expected.bits()).enumerate();
            match pairs.find(|(_, (got, expected))| got != expected) {
                Some((at, (got, expected))) => {
                    Err(format!("element {at} of `{name}` is {got:#x}, not {expected:#x}"))
                }
                None if got.shape() != expected.shape() => {
                    Err(format!("`{name}` has another shape"))
                }
                None => Ok(()),
            }
        })
    }
}

fn capability(arch: Arch) -> String {
    arch.name().replace("sm_", "-DCOMPUTE_CAPABILITY=")
}

/// Compiles what all files share.
fn prepare() -> Result<TempDir, String> {
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let compile = |file: &str, arch, flags: &[&str], to: PathBuf| {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("cuda").join(file);
        output_of(
            Command::new("g++")
                .args(FLAGS)
                .arg(capability(arch))
                .args(flags)
                .arg(file)
                .arg("-o")
                .arg(to),
        )
    };
    compile("stand_in.cpp", Arch::Sm90, &["-O2", "-c"], folder.path().join("stand_in.o"))?;
    for arch in Arch::ALL {
        let own = folder.path().join(arch.name());
        fs::create_dir(&own).map_err(|error| error.to_string())?;
        compile("cuda_runtime.h", arch, &["-x", "c++-header"], own.join("cuda_runtime.h.gch"))?;
    }
    Ok(folder)
}

/// What a command prints, if it succeeds without a complaint.
pub fn output_of(command: &mut Command) -> Result<String, String> {
    let name = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("cannot run {name}: {error}"))?;
    match output.status.success() && output.stderr.is_empty() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into()),
        false => Err(format!(
            "{name} ended with {}:\n{}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        )),
    }
}
