//! Golden regression suites: the code behind `tensim test`.
//!
//! A [`Suite`] plans a [`Job`] for each run, and turns each into an [`Outcome`].

mod case;
mod compiler;
mod configuration;
mod directive;
mod filecheck;
mod find;
mod golden;
mod job;
mod json;
mod judge;
mod junit;
mod marker;
mod observe;
mod records;
mod runner;
mod shell;
mod verdict;

use std::path::Path;

use tensim_library::tensor::{TensorFile, Tolerance, mismatch};
use tensim_library::{DType, Error, Tensor};

pub use self::find::find;
pub use self::job::Job;
pub use self::json::json;
pub use self::junit::junit;
pub use self::records::{goldens, write_goldens};
pub use self::runner::Suite;
pub use self::verdict::{Outcome, Verdict};

/// What `tensim test` exits with.
pub fn exit_code(outcomes: &[Outcome]) -> u8 {
    outcomes.iter().map(Outcome::verdict).max().map_or(0, Verdict::exit_code)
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
