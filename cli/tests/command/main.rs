//! The `tensim` binary from end to end, as users call it.

mod arithmetic;
mod build;
mod c;
mod check;
mod cores;
mod cuda;
mod diff;
mod expect;
mod formats;
mod html;
mod import;
mod inspect;
#[cfg(target_os = "linux")]
mod limits;
mod llm;
mod long_runs;
mod machines;
#[cfg(unix)]
mod manual;
mod overflow;
mod precision;
mod run;
mod session;
mod sizing;
mod state;
mod stored;
mod suite;
mod sweep;
mod tensors;
mod text;
mod what_if;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use tempfile::TempDir;

const DENSE: &str = "\
param m = 5
input  x: f16[m, 3]
input  w: f16[3, 2]
output y: f32[m, 2]
y = matmul(x, w)
";

const FLASH: &str = include_str!("../../../examples/flash.tasm");

/// Assembly that copies the input `x` to the output `y`.
fn copy(dtype: &str) -> String {
    format!(
        "\
.input  x: {dtype}[2, 3]
.output y: {dtype}[2, 3]
tensor.{dtype} t0, dram[x], (2, 3)
tensor.{dtype} t1, nbout[0], (2, 3)
tensor.{dtype} t2, dram[y], (2, 3)
loadv.nbout.dram t1, t0
storev.dram.nbout t2, t1
halt
"
    )
}

/// A folder to run commands in.
struct Folder(TempDir);

/// What a command printed.
struct Printed {
    out: String,
    err: String,
}

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    fn edit(&self, name: &str, from: &str, to: &str) {
        let text = self.text(name);
        assert!(text.contains(from), "{name} lacks `{from}`:\n{text}");
        self.write(name, text.replace(from, to));
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tensim"));
        command
            .current_dir(&self.0)
            .env_remove("CLICOLOR_FORCE")
            .args(shlex::split(arguments).unwrap());
        command
    }

    #[track_caller]
    fn exits(&self, code: i32, arguments: &str) -> Printed {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        let [out, err] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(status.code(), Some(code), "tensim {arguments}\n{out}{err}");
        assert!(!(out.clone() + &err).contains('\x1b'), "colours in a pipe");
        Printed { out, err }
    }

    /// The command exits with 2, and says all of `parts`.
    #[track_caller]
    fn refuses(&self, arguments: &str, parts: &[&str]) {
        assert_has(&self.exits(2, arguments).err, parts);
    }

    #[track_caller]
    fn report(&self, arguments: &str) -> serde_json::Value {
        serde_json::from_str(&self.exits(0, &format!("run {arguments} --json -")).out).unwrap()
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}
