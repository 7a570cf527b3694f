//! The flags that say what a run's outputs should be.

use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use tensim_library::expect::Subject;
use tensim_library::tensor::Tolerance;
use tensim_library::{ImportOptions, Result};

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Expected outputs")]
#[command(group = ArgGroup::new("reference").args(["expect", "oracle"]).conflicts_with("timing_only"))]
pub struct ExpectFlags {
    /// Exit with 1 unless the outputs equal the tensors of their names in this file
    #[arg(long, value_name = "FILE")]
    expect: Option<PathBuf>,
    /// Exit with 1 unless the outputs equal what this source computes from the same inputs
    #[arg(long, value_name = "FILE")]
    oracle: Option<PathBuf>,
    /// Let each value be A + R × |expected| away, whatever its type [default: bit for bit]
    #[arg(long, value_name = "A", requires = "reference", value_parser = non_negative)]
    atol: Option<f64>,
    /// The relative part of that tolerance
    #[arg(long, value_name = "R", requires = "reference", value_parser = non_negative)]
    rtol: Option<f64>,
}

pub fn non_negative(text: &str) -> Result<f64, &'static str> {
    let value = text.parse::<f64>().ok().filter(|value| value.is_finite() && *value >= 0.0);
    value.ok_or("expected a number, 0 or more")
}

/// What `--atol` and `--rtol` allow, if either is given.
pub fn tolerance(atol: Option<f64>, rtol: Option<f64>) -> Option<Tolerance> {
    let tolerance = Tolerance { absolute: atol.unwrap_or(0.0), relative: rtol.unwrap_or(0.0) };
    atol.or(rtol).map(|_| tolerance)
}

impl ExpectFlags {
    /// The file that holds or computes the expected outputs.
    pub fn file(&self) -> Option<&Path> {
        self.expect.as_deref().or(self.oracle.as_deref())
    }

    pub fn tolerance(&self) -> Option<Tolerance> {
        tolerance(self.atol, self.rtol)
    }

    /// Opens the source at `path`, and what its outputs are compared with.
    pub fn open(&self, path: &Path, folder: &Path, options: &ImportOptions) -> Result<Subject> {
        let mut subject = match (&self.expect, &self.oracle) {
            (Some(file), _) => Subject::expecting(path, options, &folder.join(file))?,
            (_, Some(oracle)) => Subject::with_oracle(path, options, &folder.join(oracle))?,
            (None, None) => Subject::open(path, options)?,
        };
        if let Some(expectation) = &mut subject.expectation {
            expectation.tolerance = self.tolerance();
            expectation.relative_to(folder);
        }
        Ok(subject)
    }
}
