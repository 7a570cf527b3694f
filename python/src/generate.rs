//! Greedy decoding with a Hugging Face model.

use std::path::PathBuf;

use pyo3::prelude::*;
use tensim::{GenerateOptions, Inputs, Prompt};

use crate::error::Diagnostic;
use crate::machine::Machine;
use crate::program::Report;
use crate::source::Options;
use crate::work;

/// From `tensim._generate`.
#[derive(FromPyObject)]
pub struct Request {
    model: PathBuf,
    prompts: Vec<Vec<u32>>,
    prompt_length: Option<u64>,
    new_tokens: u64,
    batch: Option<u64>,
    timing_only: bool,
    every_step: bool,
    threads: Option<usize>,
}

/// The JSON, the text, the reports of the prefill and of a decode step, and the warnings.
type Generated = (String, String, Report, Option<Report>, Vec<Diagnostic>);

#[pyfunction]
pub fn generate(
    py: Python<'_>,
    request: Request,
    machine: &Machine,
    options: Options,
) -> PyResult<Generated> {
    let Request { model, prompts, prompt_length, new_tokens, threads, .. } = request;
    let prompt = prompt_length.map_or(Prompt::Tokens(prompts), Prompt::Length);
    let (machine, mut asked) = (machine.0.clone(), GenerateOptions::new(prompt, new_tokens));
    (asked.import, asked.compile) = options.resolve(Inputs::new())?;
    (asked.timing_only, asked.every_step) = (request.timing_only, request.every_step);
    asked.batch = request.batch;
    let done = work::spread(py, threads, move |cancel| {
        asked.cancel = Some(cancel);
        tensim::generate(model, &machine, &asked)
    })?;
    let (json, text, warnings) =
        (done.to_json(), done.to_string(), Diagnostic::all(&done.warnings));
    Ok((json, text, Report(done.prefill), done.decode.map(Report), warnings))
}
