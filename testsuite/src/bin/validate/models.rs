//! Runs whole networks against another runtime's outputs, and tabulates what they cost.

use std::error::Error;
use std::path::Path;

use tensim::suite::read_tensor;
use tensim::{CompileOptions, ImportOptions, Inputs, Machine, Run, Source};

use crate::nodes::entries;

/// The most that a float model's output may be off, relative to its largest element.
const MAX_ERROR: f64 = 2e-5;

/// The least cosine similarity for a quantised model, whose roundings may fall either way.
const MIN_COSINE: f64 = 0.999;

/// Prints a Markdown table with a row for each folder, or each that is `named`. A model is
/// quantised if its folder's name ends in `qdq`.
pub fn run(folder: &Path, named: &[String], same_bits: bool) -> Result<(), String> {
    let mut models = entries(folder, "")?;
    models.retain(|model| model.is_dir() && named.is_empty());
    models.extend(named.iter().map(|name| folder.join(name)));
    println!("| Model | Error | Cosine | Cycles | ÷ bound | Matrix use | DRAM MB | Energy mJ |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    let failed = |model: &&std::path::PathBuf| {
        row(model, same_bits)
            .inspect_err(|error| eprintln!("{}: {error}", model.display()))
            .is_err()
    };
    match models.iter().filter(failed).count() {
        0 if models.is_empty() => Err(format!("{} holds no models", folder.display())),
        0 => Ok(()),
        count => Err(format!("{count} of {} models failed", models.len())),
    }
}

fn row(model: &Path, same_bits: bool) -> Result<(), Box<dyn Error>> {
    let mut import = ImportOptions::default();
    import.inputs = Inputs::new().file(model.join("inputs.npz"));
    let source = Source::open(model.join("model.onnx"), &import)?;
    let run = |machine: &Machine, options| {
        source.compile(machine, &options)?.run(machine, &import.inputs, &Default::default())
    };
    let typical = Machine::default();
    let Run { report, outputs, .. } = run(&typical, CompileOptions::default())?;

    let (mut ours, mut theirs) = (vec![], vec![]);
    for (name, output) in &outputs {
        let expected = read_tensor(&model.join("expected.npz"), name, output.dtype())?;
        if (expected.dtype(), expected.shape()) != (output.dtype(), output.shape()) {
            return Err(format!("`{name}` is {output:?}, not {expected:?}").into());
        }
        ours.extend(output.to_f64());
        theirs.extend(expected.to_f64());
    }
    let error =
        largest(ours.iter().zip(&theirs).map(|(a, b)| a - b)) / largest(theirs.iter().copied());
    let cosine = dot(&ours, &theirs) / (dot(&ours, &ours) * dot(&theirs, &theirs)).sqrt();
    let name = model.file_name().unwrap_or_default().to_string_lossy();
    println!(
        "| {name} | {error:.1e} | {cosine:.6} | {} | {:.2} | {:.1}% | {:.1} | {:.2} |",
        report.cycles(),
        report.cycles() as f64 / report.lower_bound_cycles() as f64,
        100.0 * report.matrix_utilization(),
        (report.dram_read_bytes() + report.dram_write_bytes()) as f64 / 1e6,
        report.energy_pj() / 1e9,
    );
    let is_close = match name.ends_with("qdq") {
        true => cosine >= MIN_COSINE && top(&ours) == top(&theirs),
        false => error <= MAX_ERROR,
    };
    if !is_close {
        return Err("its outputs are too far from expected.npz".into());
    }
    let small = typical.with(&["nbin.size=16KiB", "sb.size=16KiB", "nbout.size=16KiB"])?;
    let others = [
        ("with 16 KiB buffers", &small, CompileOptions::default()),
        ("at -O0", &typical, CompileOptions::unoptimized()),
    ];
    for (how, machine, options) in others.into_iter().filter(|_| same_bits) {
        if run(machine, options)?.outputs != outputs {
            return Err(format!("its bits differ {how}").into());
        }
    }
    Ok(())
}

/// The largest magnitude, or NaN if there is one.
fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0)
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn top(scores: &[f64]) -> Option<usize> {
    (0..scores.len()).min_by(|&a, &b| scores[b].total_cmp(&scores[a]))
}
