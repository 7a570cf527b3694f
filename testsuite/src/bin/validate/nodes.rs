//! Runs ONNX's own node tests, as `onnx_nodes.py` writes them. Each must pass or be refused.

use std::error::Error;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use tensim::suite::{difference, read_tensor};
use tensim::{DType, ErrorKind, ImportOptions, Machine, RunOptions, Source};
use tensim_compiler::front::onnx;

/// Relative and absolute. bf16 has two units in the last place, as in ONNX's own runner.
fn tolerance(dtype: DType) -> [f64; 2] {
    [if dtype == DType::BF16 { 1.0 / 64.0 } else { 1e-3 }, 1e-6]
}

/// The expansions of these tests store the outputs of the single operator, although their own
/// nodes round to f16 at other points. They are held to [`ROUNDED`], and do not count as passed.
const ROUND_ELSEWHERE: [&str; 2] =
    ["test_logsoftmax_small_log_probability_float16", "test_attention_4d_causal_fp16"];
const ROUNDED: [f64; 2] = [1.0 / 512.0, 1.0 / 1024.0];

enum Outcome {
    Passed,
    Refused(String),
    Close(String),
    Failed(String),
}

/// What a folder holds whose name starts with `prefix`, in order.
pub fn entries(folder: &Path, prefix: &str) -> Result<Vec<PathBuf>, String> {
    let entries = folder.read_dir().map_err(|cause| format!("{}: {cause}", folder.display()))?;
    let named =
        entries.flatten().filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<_> = named.map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}

/// Prints each test that does not pass. The `_expanded` ones spell a plain test out in simpler
/// operators; they must not fail either, but do not count towards `least`.
pub fn run(folder: &Path, least: usize) -> Result<(), String> {
    let cases = entries(folder, "test_")?;
    let outcome = |case: &PathBuf| match catch_unwind(|| run_case(case)) {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(error)) => Outcome::Failed(error.to_string()),
        Err(_) => Outcome::Failed("it panicked".into()),
    };
    let outcomes: Vec<_> = cases.par_iter().map(outcome).collect();
    let mut counts = [[0; 4]; 2];
    for (case, outcome) in cases.iter().zip(outcomes) {
        let name = case.file_name().unwrap_or_default().to_string_lossy();
        let [passed, refused, close, failed] = &mut counts[usize::from(name.contains("_expanded"))];
        let (count, remark) = match outcome {
            Outcome::Passed => (passed, None),
            Outcome::Refused(cause) => (refused, Some(("refused", cause))),
            Outcome::Close(cause) => (close, Some(("close", cause))),
            Outcome::Failed(cause) => (failed, Some(("FAILED", cause))),
        };
        *count += 1;
        remark.into_iter().for_each(|(verdict, cause)| println!("{verdict} {name}: {cause}"));
    }
    for (kind, [passed, refused, close, failed]) in ["plain", "expanded"].into_iter().zip(counts) {
        eprintln!(
            "{kind} tests: {passed} passed, {refused} refused, {close} close, {failed} failed"
        );
    }
    match counts {
        [[passed, .., 0], [.., 0]] if passed >= least => Ok(()),
        _ => Err(format!("no test may fail, and at least {least} plain ones must pass")),
    }
}

fn run_case(case: &Path) -> Result<Outcome, Box<dyn Error>> {
    let model = case.join("model.onnx");
    let mut import = ImportOptions::default();
    import.inputs =
        entries(case, "input_")?.into_iter().fold(import.inputs, |all, one| all.file(one));
    let source = match Source::open(&model, &import) {
        Err(error) if error.kind() == ErrorKind::Input => {
            let cause = error.diagnostics()[0].message();
            return Ok(Outcome::Refused(cause.replace(&format!("{}: ", model.display()), "")));
        }
        source => source?,
    };
    let (machine, mut options) = (Machine::default(), RunOptions::default());
    // Some cases are about infinities, and each has its stored outputs.
    (options.check, options.allow) = (true, vec![tensim::Check::Nonfinite]);
    let run =
        source.compile(&machine, &Default::default())?.run(&machine, &import.inputs, &options)?;
    let mut faults: Vec<_> = run.findings.iter().map(|found| found.message().to_owned()).collect();
    let expected = entries(case, "output_")?;
    if expected.len() != run.outputs.len() {
        faults.push(format!("{} outputs are stored for its {}", expected.len(), run.outputs.len()));
    }
    let (test, mut close) = (case.file_name().unwrap_or_default().to_string_lossy(), vec![]);
    let rounds_elsewhere =
        test.contains("_expanded") && ROUND_ELSEWHERE.iter().any(|name| test.starts_with(name));
    for path in expected {
        let (name, stored) = onnx::read_tensor(std::fs::read(&path)?.into())?;
        let ours = run.outputs.get(&name).ok_or_else(|| format!("there is no output `{name}`"))?;
        let pair = [ours, &read_tensor(&path, &name, stored.dtype())?];
        let differs = difference(&name, pair, tolerance(stored.dtype()));
        let is_close = rounds_elsewhere && difference(&name, pair, ROUNDED).is_none();
        (if is_close { &mut close } else { &mut faults }).extend(differs);
    }
    Ok(match (faults.is_empty(), close.is_empty()) {
        (true, true) => Outcome::Passed,
        (true, false) => Outcome::Close(close.join("; ")),
        (false, _) => Outcome::Failed(faults.join("; ")),
    })
}
