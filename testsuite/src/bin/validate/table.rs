//! Adds a column of predictions to a CSV file.

use std::error::Error;
use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;

/// What each reference calls its own count.
const MEASURED: [&str; 4] = ["cycles", "measured_cycles", "cycles_median", "tpuv3_cycles"];

/// Prints each row for which `predict` has an answer, followed by that. If the file has a column of
/// measured cycles, the error against it goes to standard error.
pub fn extend<Case: DeserializeOwned, Answer: Into<Option<u64>>>(
    path: &Path,
    predict: impl Fn(Case) -> Result<Answer, Box<dyn Error>>,
) -> Result<(), String> {
    let in_file = |error: csv::Error| format!("{}: {error}", path.display());
    let unwritten = |error: csv::Error| format!("standard output: {error}");
    let mut reader =
        csv::ReaderBuilder::new().trim(csv::Trim::All).from_path(path).map_err(in_file)?;
    let header = reader.headers().map_err(in_file)?.clone();
    let reference = header.iter().position(|name| MEASURED.contains(&name));
    let mut writer = csv::Writer::from_writer(io::stdout().lock());
    writer.write_record(header.iter().chain(["predicted_cycles"])).map_err(unwritten)?;
    let mut errors = Vec::new();
    for row in reader.records() {
        let row = row.map_err(in_file)?;
        let line = row.position().map_or(0, csv::Position::line);
        let cycles = predict(row.deserialize(Some(&header)).map_err(in_file)?)
            .map_err(|error| format!("{}:{line}: {error}", path.display()))?;
        let Some(cycles) = cycles.into() else { continue };
        writer.write_record(row.iter().chain([cycles.to_string().as_str()])).map_err(unwritten)?;
        let measured = reference.and_then(|column| row[column].parse::<f64>().ok());
        errors.extend(measured.map(|measured| 100.0 * (cycles as f64 / measured - 1.0).abs()));
    }
    writer.flush().map_err(|error| unwritten(error.into()))?;
    if let Some(worst) = errors.iter().copied().reduce(f64::max) {
        let mean = errors.iter().sum::<f64>() / errors.len() as f64;
        eprintln!("{} cases: mean error {mean:.2}%, worst {worst:.1}%", errors.len());
    }
    Ok(())
}
