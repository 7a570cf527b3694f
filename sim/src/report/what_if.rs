//! What the same run takes on larger machines. The simulator only holds and shows these rows: the
//! library, which can compile, measures them.

use serde::{Deserialize, Serialize};

use super::Report;
use super::format::{count, printable, share, table};

/// One run on the report's machine with some keys changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trial {
    /// The changes, each as `--set` takes it: `matrix.cols=64`.
    pub set: Vec<String>,
    pub cycles: u64,
    /// The report's own cycles over these.
    pub speedup: f64,
    /// An estimate for the whole changed machine, in square millimetres.
    pub area_mm2: f64,
    /// An estimate for the whole run, in picojoules.
    pub energy_pj: f64,
}

/// Changes that gave no valid machine, or one for which the program did not compile or run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FailedTrial {
    pub set: Vec<String>,
    pub reason: String,
}

impl Trial {
    #[doc(hidden)]
    pub fn new(set: Vec<String>, changed: &Report, base: &Report) -> Self {
        let Report { cycles, area_mm2, energy_pj, .. } = *changed;
        let speedup = if cycles == base.cycles { 1.0 } else { share(base.cycles, cycles) };
        Self { set, cycles, speedup, area_mm2, energy_pj: energy_pj.total }
    }
}

impl FailedTrial {
    #[doc(hidden)]
    pub fn new(set: Vec<String>, reason: String) -> Self {
        Self { set, reason }
    }
}

impl Report {
    pub(super) fn what_if_table(&self) -> Option<String> {
        let trials = self.what_if.as_ref()?;
        let row = |trial: &Trial| {
            vec![
                trial.set.join(" "),
                count(trial.cycles),
                format!("{:.2}×", trial.speedup),
                growth(self.area_mm2, trial.area_mm2),
                growth(self.energy_pj.total, trial.energy_pj),
            ]
        };
        let head = ["what if", "cycles", "speed-up", "area", "energy"].map(String::from).to_vec();
        let rows = Vec::from_iter([head].into_iter().chain(trials.iter().map(row)));
        let measured = match (trials.is_empty(), self.what_if_failed.is_empty()) {
            (true, true) => "what if: this run waits for nothing that can be doubled\n".into(),
            (true, false) => String::new(),
            (false, _) => table(&rows, 0),
        };
        let failed = self.what_if_failed.iter().map(|FailedTrial { set, reason }| {
            format!("no result for {}: {}\n", set.join(" "), printable(reason))
        });
        Some(measured + &String::from_iter(failed))
    }
}

/// As in `+12%`.
fn growth(from: f64, to: f64) -> String {
    let percent = if from > 0.0 { (100.0 * (to / from - 1.0)).round() } else { 0.0 };
    if percent == 0.0 { "-".into() } else { format!("{percent:+}%") }
}
