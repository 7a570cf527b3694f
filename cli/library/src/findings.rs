//! What `--check` found, as diagnostics.

use std::collections::BTreeMap;

use tensim_diag::Diagnostic as Raw;
use tensim_isa::num;
use tensim_sim::exec::{Finding, Problem};

use crate::{Check, Diagnostic, Program, Tensor};

impl Program {
    /// The errors and the warnings of a run that ended with `outputs`.
    ///
    /// Compiled formulas pass through infinities on purpose, in f32 or f64: `sigmoid(-100)` is
    /// 1 / (1 + inf). So where none reaches an output, the first is only a warning.
    pub(crate) fn judge_findings(
        &self,
        findings: &[Finding],
        allowed: &[Check],
        outputs: &BTreeMap<String, Tensor>,
    ) -> [Vec<Diagnostic>; 2] {
        let is_finite =
            |Tensor(it): &Tensor| !it.dtype().is_float() || num::all_finite(it.data(), it.dtype());
        let is_harmless = |finding: &&Finding| {
            matches!(finding.problem, Problem::Nonfinite { dtype, .. } if !dtype.is_narrow_float())
                && self.code().workload.is_some()
                && outputs.values().all(is_finite)
        };
        let (harmless, wrong): (Vec<_>, Vec<_>) =
            reported(findings, allowed).partition(is_harmless);
        let warning = |text| Raw::warning(text).help("no output is infinite or NaN");
        [
            wrong.into_iter().map(|it| self.describe(it, Raw::error)).collect(),
            harmless.into_iter().map(|it| self.describe(it, warning)).collect(),
        ]
    }

    /// Those of a run that faulted.
    pub(crate) fn early_findings(
        &self,
        findings: &[Finding],
        allowed: &[Check],
    ) -> Vec<Diagnostic> {
        reported(findings, allowed).map(|it| self.describe(it, Raw::error)).collect()
    }

    fn describe(&self, finding: &Finding, level: impl Fn(String) -> Raw) -> Diagnostic {
        let Finding { pc, problem, related } = finding;
        let mut raw = level(problem.to_string());
        raw.help.extend(problem.help().map(String::from));
        match *pc {
            Some(pc) => self.blame_with(pc, raw, &[], related),
            None => Diagnostic::unlocated(&raw),
        }
    }
}

fn reported<'a>(findings: &'a [Finding], allowed: &[Check]) -> impl Iterator<Item = &'a Finding> {
    findings.iter().filter(|finding| !allowed.contains(&finding.problem.check()))
}
