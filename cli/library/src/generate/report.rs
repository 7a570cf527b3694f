//! What came of generating, for scripts and for people.

use std::fmt;

use serde::Serialize;
use tensim_sim::report::format::{bytes, count, energy, printable, time};

use super::sample::Total;
use crate::{Diagnostic, Report};

/// The version of the JSON.
const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub batch: u64,
    pub prompt_length: u64,
    pub new_tokens: u64,
}

/// What [`generate`](crate::generate()) gave and what it cost. It displays as the command prints it.
///
/// The prefill gives the first new token, so with only one there is no decoding, and no figure for it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Generation {
    format: u32,
    pub batch: u64,
    pub prompt_length: u64,
    pub new_tokens: u64,
    /// The new ones, for each sequence. There are none without values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<Vec<Vec<u32>>>,
    pub time_to_first_token_seconds: f64,
    /// Of decoding, over the whole batch.
    pub tokens_per_second: Option<f64>,
    /// Of decoding, as an estimate.
    pub joules_per_token: Option<f64>,
    /// Of the prefill and every decode step.
    pub seconds: f64,
    pub joules: f64,
    /// How many decode steps were simulated. The others are interpolated.
    pub timed_steps: u64,
    /// The `past` of the step that `decode` reports.
    pub decode_past: Option<u64>,
    pub prefill: Report,
    /// The middle decode step.
    pub decode: Option<Report>,
    /// Those of the model's import, and of its runs.
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
}

impl Generation {
    /// `decode` is the middle step's report and `past`, and the total of all the steps.
    pub(super) fn new(
        Sizes { batch, prompt_length, new_tokens }: Sizes,
        tokens: Option<Vec<Vec<u32>>>,
        prefill: Report,
        decode: Option<(Report, u64, Total)>,
        warnings: Vec<Diagnostic>,
    ) -> Self {
        let Total { cost, timed } = decode.as_ref().map(|it| it.2).unwrap_or_default();
        let decoded = decode.as_ref().map(|_| (batch * (new_tokens - 1)) as f64);
        Self {
            format: FORMAT,
            batch,
            prompt_length,
            new_tokens,
            tokens,
            time_to_first_token_seconds: prefill.0.seconds,
            tokens_per_second: decoded.map(|tokens| tokens / cost.seconds),
            joules_per_token: decoded.map(|tokens| cost.picojoules / 1e12 / tokens),
            seconds: prefill.0.seconds + cost.seconds,
            joules: (prefill.energy_pj() + cost.picojoules) / 1e12,
            timed_steps: timed,
            decode_past: decode.as_ref().map(|it| it.1),
            prefill,
            decode: decode.map(|it| it.0),
            warnings,
        }
    }

    /// What `--json` writes.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("every key is a string") + "\n"
    }
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = |label: &str, text: String| writeln!(f, "{label:<12}  {text}");
        let [batch, prompt, new] = [self.batch, self.prompt_length, self.new_tokens].map(count);
        line("machine", printable(&self.prefill.0.machine_line()))?;
        line("sequences", format!("{batch} of {prompt} + {new} tokens"))?;
        line("first token", time(self.time_to_first_token_seconds))?;
        if let Some((rate, joules)) = self.tokens_per_second.zip(self.joules_per_token) {
            let step = time(self.batch as f64 / rate);
            let rate = if rate < 100.0 { format!("{rate:.2}") } else { count(rate.round() as u64) };
            line("decoding", format!("{rate} tokens a second, {step} a step"))?;
            line("energy", format!("{} a token (an estimate)", energy(joules * 1e12)))?;
        }
        line("in all", format!("{} and {}", time(self.seconds), energy(self.joules * 1e12)))?;
        for (label, report) in
            [("prefill", Some(&self.prefill)), ("decode step", self.decode.as_ref())]
        {
            let Some(Report(report, _)) = report else { continue };
            let ratio = report.cycles as f64 / report.lower_bound_cycles.max(1) as f64;
            let read = bytes(report.dram.read_bytes);
            line(label, format!("{ratio:.2}× the lower bound, {read} read; {}", report.verdict))?;
        }
        for sequence in self.tokens.iter().flatten() {
            line("tokens", sequence.iter().map(u32::to_string).collect::<Vec<_>>().join(","))?;
        }
        Ok(())
    }
}
