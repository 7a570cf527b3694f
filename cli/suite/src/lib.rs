//! Golden regression suites: the code behind `tensim test`.

mod case;
mod golden;
mod judge;
mod junit;
mod marker;
mod observe;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tensim_library::tensor::{TensorFile, Tolerance, mismatch};
use tensim_library::{DType, Error, ErrorKind, Tensor};
use tensim_output::folder_of;

use self::case::Directive;
pub use self::case::{find, percent};
use self::golden::{Golden, Record};
pub use self::junit::junit;
use self::observe::{Failure, observe};

/// How a case fared. A suite's verdict is the greatest of its cases'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Passed,
    Skipped,
    Slower,
    Faulted,
    Refused,
    Wrong,
}

impl Verdict {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Passed | Self::Skipped => 0,
            Self::Wrong => 1,
            Self::Refused => 2,
            Self::Faulted => 3,
            Self::Slower => 4,
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Skipped => "skipped",
            Self::Slower => "slower",
            Self::Faulted | Self::Refused => "unable to run",
            Self::Wrong => "wrong",
        }
    }
}

/// Something to tell about a case, and the verdict that it calls for.
#[derive(Clone, Debug)]
struct Remark(Verdict, String);

impl From<ErrorKind> for Verdict {
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::Fault => Self::Faulted,
            ErrorKind::Overflow => Self::Wrong,
            _ => Self::Refused,
        }
    }
}

impl From<Error> for Remark {
    fn from(error: Error) -> Self {
        Self(error.kind().into(), error.to_string())
    }
}

/// What came of one case.
#[derive(Debug)]
pub struct Outcome {
    pub case: PathBuf,
    remarks: Vec<Remark>,
    records: Vec<Record>,
    /// What it read, apart from the case.
    files: Vec<PathBuf>,
    time: Duration,
}

/// What a run is judged by, beyond its own directive.
#[derive(Clone, Copy)]
enum Against<'a> {
    Nothing,
    Oracle,
    /// With the percentage by which cycles may rise, unless the directive has its own.
    Golden(&'a Record, f64),
}

/// Runs a case against its golden. Cycles may rise by `max_slowdown` percent, unless the case
/// itself says otherwise.
pub fn check(case: &Path, max_slowdown: f64) -> Outcome {
    Outcome::of(case, |outcome, directives| {
        let path = Golden::path_for(case);
        let golden = path.exists().then(|| Golden::read(&path)).transpose()?;
        let records =
            golden.map(|golden| golden.runs).filter(|runs| runs.len() == directives.len());
        for (index, directive) in directives.iter().enumerate() {
            let golden = records.as_ref().map(|records| &records[index]);
            let against = golden.map_or(Against::Nothing, |it| Against::Golden(it, max_slowdown));
            outcome.run(directive, against);
        }
        if records.is_none() && outcome.verdict() == Verdict::Passed {
            let problem = if path.exists() { "has another number of runs" } else { "is missing" };
            let command = shell(["tensim", "test", "--bless", &operand(case)]);
            let text = format!("{} {problem}\nwrite it with: {command}", path.display());
            outcome.remarks.push(Remark(Verdict::Wrong, text));
        }
        Ok(())
    })
}

/// Runs a case against the oracle, for a new [golden](Outcome::golden).
pub fn bless(case: &Path) -> Outcome {
    Outcome::of(case, |outcome, directives| {
        for directive in directives {
            outcome.run(directive, Against::Oracle);
        }
        Ok(())
    })
}

impl Outcome {
    fn of(
        case: &Path,
        body: impl FnOnce(&mut Self, &[Directive]) -> tensim_library::Result<()>,
    ) -> Self {
        let start = Instant::now();
        let (remarks, records, time) = Default::default();
        let files = vec![Golden::path_for(case)];
        let mut outcome = Self { case: case.into(), remarks, records, files, time };
        match case::directives(case) {
            Ok(directives) if directives.is_empty() => {
                outcome.remarks.push(Remark(Verdict::Skipped, String::new()));
            }
            found => {
                let error = found.and_then(|directives| body(&mut outcome, &directives)).err();
                outcome.remarks.extend(error.map(Remark::from));
            }
        }
        Self { time: start.elapsed(), ..outcome }
    }

    /// Makes one run, and judges it if it did as its directive says.
    fn run(&mut self, directive: &Directive, against: Against) {
        let mut flags = directive.run_flags();
        let (mut remarks, is_the_runs) = match observe(&self.case, directive, &mut self.files) {
            Ok(observed) => {
                let mut remarks = match against {
                    Against::Nothing => vec![],
                    // Outputs that match the golden matched the oracle when it was blessed.
                    Against::Golden(golden, _) if observed.record.outputs == golden.outputs => {
                        vec![]
                    }
                    _ => observed.against_oracle().unwrap_or_else(|error| vec![error.into()]),
                };
                let oracle_objects = !remarks.is_empty();
                flags.extend(oracle_objects.then(|| "--check".to_owned()));
                if let Against::Golden(golden, limit) = against {
                    let limit = directive.max_slowdown.unwrap_or(limit);
                    remarks.extend(judge::judge(&observed, golden, limit));
                }
                remarks.extend(
                    observed.warnings.iter().map(|it| Remark(Verdict::Passed, it.to_string())),
                );
                self.records.push(observed.record);
                (remarks, oracle_objects)
            }
            Err(Failure { remark, is_the_runs }) => (vec![remark], is_the_runs),
        };
        if remarks.iter().any(|Remark(verdict, _)| *verdict != Verdict::Passed) {
            let run = self.run_command(flags);
            let advice = match is_the_runs {
                true => format!("reproduce: {run}"),
                false => format!("reproduce: {}\nits run alone: {run}", self.test_command(against)),
            };
            remarks.push(Remark(Verdict::Passed, advice));
        }
        self.remarks.append(&mut remarks);
    }

    /// A shell command that repeats a run.
    fn run_command(&self, flags: Vec<String>) -> String {
        let folder = operand(folder_of(&self.case));
        let file = operand(self.case.file_name().unwrap_or_default().as_ref());
        let words = ["tensim".to_owned(), "run".to_owned(), file].into_iter().chain(flags);
        format!("(cd {} && {})", shell([folder]), shell(words))
    }

    /// A shell command that repeats the case. It never blesses, so it changes no file.
    fn test_command(&self, against: Against) -> String {
        let command = shell(["tensim", "test", &operand(&self.case)]);
        match against {
            Against::Golden(_, limit) if limit > 0.0 => {
                format!("{command} --max-slowdown {limit}%")
            }
            _ => command,
        }
    }

    pub fn verdict(&self) -> Verdict {
        self.remarks.iter().map(|Remark(verdict, _)| *verdict).max().unwrap_or(Verdict::Passed)
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(PathBuf::as_path)
    }

    pub fn failed(&self) -> bool {
        self.verdict().exit_code() != 0
    }

    /// Why it failed, or what changed though it passed.
    pub fn details(&self) -> String {
        self.remarks
            .iter()
            .flat_map(|Remark(_, text)| text.lines())
            .map(|line| format!("{line}\n"))
            .collect()
    }

    /// The path and the text of its golden, if it ran and passed.
    pub fn golden(&self) -> Option<(PathBuf, String)> {
        (self.verdict() == Verdict::Passed)
            .then(|| (Golden::path_for(&self.case), Golden::new(self.records.clone()).to_text()))
    }
}

/// A path that no command takes for a flag.
fn operand(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.starts_with('-') { format!("./{text}") } else { text.into() }
}

fn shell(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote =
        |word: &str| match word.chars().all(|c| c.is_alphanumeric() || "-_=+.,/:".contains(c)) {
            true if !word.is_empty() => word.to_owned(),
            _ => shlex::try_quote(word).map_or_else(|_| word.to_owned(), String::from),
        };
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// A tensor from a file: the one called `name`, or the only one.
pub fn read_tensor(path: &Path, name: &str, dtype: DType) -> Result<Tensor, Error> {
    TensorFile::open(path)?.read(name, None, dtype).map(Tensor)
}

/// How an output differs from a file's: in type, in shape, or by more than NumPy's `allclose` allows.
pub fn difference(
    name: &str,
    [ours, file]: [&Tensor; 2],
    [relative, absolute]: [f64; 2],
) -> Option<String> {
    let tolerance = Tolerance { absolute, relative };
    let tolerance = (ours.dtype() == file.dtype() && ours.dtype().is_float()).then_some(tolerance);
    mismatch(name, &ours.0, ("the file", &file.0), tolerance)
}
