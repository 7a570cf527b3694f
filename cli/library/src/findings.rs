//! What `--check` found, as diagnostics.

use tensim_diag::Diagnostic as Raw;
use tensim_sim::exec::Finding;

use crate::{Check, Diagnostic, Program};

impl Program {
    /// The errors, and the warnings.
    pub(crate) fn describe(&self, findings: &[Finding], allowed: &[Check]) -> [Vec<Diagnostic>; 2] {
        let mut described = [vec![], vec![]];
        let reported = findings.iter().filter(|it| !allowed.contains(&it.problem.check()));
        for Finding { pc, problem, related, is_harmless } in reported {
            let mut raw = match is_harmless {
                true => Raw::warning(problem.to_string()).help("it reaches no output"),
                false => Raw::error(problem.to_string()),
            };
            raw.help.extend(problem.help().map(String::from));
            described[usize::from(*is_harmless)].push(match *pc {
                Some(pc) => self.blame_with(pc, raw, &[], related),
                None => Diagnostic::unlocated(&raw),
            });
        }
        described
    }
}
