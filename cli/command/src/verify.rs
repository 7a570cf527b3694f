//! Tells whether a run gave what `--expect` or `--oracle` asks for.

use tensim_library::expect::Expectation;
use tensim_library::run::NamedTensor;
use tensim_library::{Machine, Result, Run, RunOptions};

use super::console;

/// Whether the outputs are as expected. They are if nothing is.
pub fn verify(
    expectation: Option<&Expectation>,
    run: &Run,
    machine: &Machine,
    values: Option<&[NamedTensor]>,
    options: &RunOptions,
) -> Result<bool> {
    let Some((expectation, values)) = expectation.zip(values) else { return Ok(true) };
    let differences = expectation.differences(&run.outputs, machine, values, options)?;
    console::show(&differences);
    if differences.is_empty() {
        console::note(&expectation.agreement());
    }
    Ok(differences.is_empty())
}
