//! Runs the system's preprocessor: `$CC -E`, or `cc -E`.
//!
//! The text goes in through a pipe, so that a source need not be a file. The pipe is named by a
//! path in a folder that has no headers, so `#include "…"` goes on to the source's own folder.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use tensim_diag::{Diagnostic, FileId, SourceFile, Span};

use super::{Result, lex};

/// What line markers and messages call the source itself.
pub const MAIN_FILE: &str = "/dev/fd/0";

/// Macros and includes can multiply a few lines without end.
const MAX_TEXT: usize = 32 << 20;

/// The preprocessor's text, with line markers and `#define`s left in, and its first complaint.
pub struct Preprocessed {
    pub text: String,
    pub failure: Option<Diagnostic>,
}

#[derive(Debug)]
pub struct Preprocessor {
    pub source: SourceFile,
    pub file: FileId,
    pub include_dirs: Vec<PathBuf>,
}

impl Preprocessor {
    /// Each of `macros` is what follows a `-D`. Each of `inserted` is text to go before a line.
    pub fn run(&self, macros: &[String], inserted: &[(u32, String)]) -> Result<Preprocessed> {
        let compiler = std::env::var("CC").unwrap_or_default();
        let mut words = compiler.split_whitespace();
        let program = words.next().unwrap_or("cc");
        let mut command = Command::new(program);
        command.args(words).args(["-E", "-dD", "-w", "-x", "c"]).env("LC_ALL", "C");
        let folder = Path::new(&self.source.name).parent().unwrap_or(Path::new(""));
        command.arg("-iquote").arg(Path::new(".").join(folder));
        for folder in &self.include_dirs {
            command.arg("-I").arg(Path::new(".").join(folder));
        }
        command.args(macros.iter().map(|definition| format!("-D{definition}")));
        // It would now count other lines than a C compiler does.
        command.args(self.source.text.lines().any(renumbers).then_some("-U__LINE__"));

        let output = run(command.arg(MAIN_FILE), &self.text(inserted)).map_err(|cause| {
            Diagnostic::error(format!("cannot run the C preprocessor, `{program} -E`: {cause}"))
                .help("install gcc, or name a compiler in the environment variable CC")
        })?;
        if output.stdout.len() > MAX_TEXT {
            let message = format!("macros and includes expand to more than {} MiB", MAX_TEXT >> 20);
            return Err(Diagnostic::error(message).at(Span::new(self.file, 0..0)));
        }
        let failure = (!output.status.success())
            .then(|| complaint(&String::from_utf8_lossy(&output.stderr), &self.source, self.file));
        Ok(Preprocessed { text: String::from_utf8_lossy(&output.stdout).into_owned(), failure })
    }

    pub fn span_of(&self, line: u32) -> Span {
        Span::new(self.file, self.source.line_range(line).unwrap_or(0..0))
    }

    /// The source, with each `#line` as a pragma that means nothing, so that line markers count
    /// the lines that the file really has.
    fn text(&self, inserted: &[(u32, String)]) -> String {
        let mut text = String::new();
        for (line, number) in self.source.text.split_inclusive('\n').zip(1..) {
            text.extend(inserted.iter().filter(|it| it.0 == number).map(|it| it.1.as_str()));
            match renumbers(line) {
                true => text += &line.replacen('#', "#pragma tensim ", 1),
                false => text += line,
            }
        }
        text
    }
}

/// Whether a line is `#line 7`, or `# 7` as in text that has been preprocessed.
fn renumbers(line: &str) -> bool {
    let first = line.trim_start().strip_prefix('#').and_then(|rest| lex::pieces(rest).next());
    matches!(first, Some((_, "line") | (lex::Class::Number, _)))
}

fn run(command: &mut Command, source: &str) -> io::Result<Output> {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let mut input = child.stdin.take().expect("it was piped");
    let (text, messages) = child.stdout.take().zip(child.stderr.take()).expect("they were piped");
    std::thread::scope(|scope| {
        // A preprocessor that stops reading has failed, and says why itself.
        scope.spawn(move || input.write_all(source.as_bytes()).ok());
        let messages = scope.spawn(move || start_of(messages, 1 << 16));
        let (stdout, status) = (start_of(text, MAX_TEXT + 1)?, child.wait()?);
        Ok(Output { status, stdout, stderr: messages.join().expect("reading does not panic")? })
    })
}

/// Closes the pipe afterwards, which ends a writer that has more to say.
fn start_of(pipe: impl Read, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.take(most as u64).read_to_end(&mut bytes).map(|_| bytes)
}

fn complaint(messages: &str, source: &SourceFile, file: FileId) -> Diagnostic {
    let first = messages.lines().find(|line| line.contains("error: ")).unwrap_or(messages.trim());
    let cause = match first.split_once("error: ") {
        Some((place, cause)) if place.starts_with(MAIN_FILE) => cause,
        _ => first,
    };
    let mut error = Diagnostic::error(format!("the preprocessor failed: {cause}"));
    if cause.contains("No such file") {
        error = error.help("`-I DIR` adds a folder to search for headers");
    }
    let line = messages.split_once(MAIN_FILE).and_then(|(_, rest)| rest.split([':', ',']).nth(1));
    let bytes = line.and_then(|line| source.line_range(line.parse().ok()?));
    bytes.into_iter().fold(error, |error, bytes| error.at(Span::new(file, bytes)))
}
