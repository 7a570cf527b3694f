//! ONNX models that are built here. ONNX's own node tests are run by `validate onnx-nodes`.

mod attention;
mod decoders;
mod files;
mod functions;
mod indexing;
mod interface;
mod microsoft;
mod operators;
mod program;
mod raised;
mod recurrent;
mod windows;
mod wire;

use std::path::Path;

use tempfile::TempDir;
use tensim::{DType, ImportOptions, Inputs, Machine, Result, Run, RunOptions, Source, Tensor};

use self::wire::Graph;

fn graph() -> Graph {
    Graph::default()
}

fn tensor(dtype: DType, shape: &[u64], values: &[f64]) -> Tensor {
    Tensor::from_f64(dtype, shape, values).unwrap()
}

fn open_in(
    folder: &Path,
    model: &[u8],
    inputs: &Inputs,
    defines: &[(&str, &str)],
) -> Result<Source> {
    let (path, mut options) = (folder.join("model.onnx"), ImportOptions::default());
    std::fs::write(&path, model).unwrap();
    options.inputs = inputs.clone();
    options.defines = defines.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    Source::open(path, &options)
}

fn open(model: &[u8], inputs: &Inputs, defines: &[(&str, &str)]) -> Result<Source> {
    open_in(TempDir::new().unwrap().path(), model, inputs, defines)
}

/// Without inputs, only times it. With them, also checks it against the oracle.
fn simulate(source: &Source, inputs: Option<&Inputs>) -> Result<Run> {
    let (machine, mut options) = (Machine::default(), RunOptions::default());
    (options.check, options.timing_only) = (inputs.is_some(), inputs.is_none());
    options.allow.push(tensim::Check::Nonfinite);
    let program = source.compile(&machine, &Default::default())?;
    let run = program.run(&machine, inputs.unwrap_or(&Inputs::new()), &options)?;
    assert!(run.findings.is_empty(), "{:?}", run.findings);
    Ok(run)
}

/// The output `y` for the input `x`.
fn run(model: &[u8], x: Tensor) -> Tensor {
    let inputs = Inputs::new().tensor("x", x);
    simulate(&open(model, &inputs, &[]).unwrap(), Some(&inputs)).unwrap().outputs["y"].clone()
}

#[track_caller]
fn refuses<T: std::fmt::Debug>(result: Result<T>, parts: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.exit_code(), 2);
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error}");
}
