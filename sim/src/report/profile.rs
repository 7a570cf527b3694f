//! Cycles and stalls beside each source line, and the critical path.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tensim_isa::{Machine, Program, Unit};

use super::critical::Shares;
use super::format::{cell, count, percent, printable, share, shortened, table};
use super::tally::{Tally, add};
use super::{StallColumns, Stalls};

const SOURCE_WIDTH: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Profile {
    /// The lines that executed, by file and line.
    pub lines: Vec<Line>,
    /// The cycles that the critical path spends in each unit.
    pub critical_path: BTreeMap<Unit, u64>,
    /// The rest of the path, which it spends in the scalar core.
    pub critical_core: u64,
}

/// The instructions that came from one source line; or from one layer, in a source without lines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Line {
    pub file: String,
    /// Counted from 1; 0 where the source has no lines.
    pub line: u32,
    /// The layer of its first instruction.
    pub layer: String,
    pub executed: u64,
    /// A tensor instruction's cycles in its unit, and any other's in the core.
    pub busy: u64,
    /// Likewise in its unit or in the core.
    pub stalls: Stalls,
    /// Its cycles on the critical path.
    pub critical: u64,
}

impl Profile {
    pub(super) fn new(
        program: &Program,
        machine: &Machine,
        by_pc: &[Tally],
        path: &Shares,
    ) -> Self {
        let mut lines = BTreeMap::new();
        for (pc, tally) in by_pc.iter().enumerate().filter(|(_, tally)| tally.executed > 0) {
            let origin = program.origins.get(pc).copied().unwrap_or_default();
            let key = (origin.file, origin.line, (origin.line == 0).then_some(origin.layer));
            let line = lines.entry(key).or_insert_with(|| Line {
                file: program.files.get(origin.file as usize).cloned().unwrap_or_default(),
                line: origin.line,
                layer: super::recorder::layer_name(program, origin.layer as usize).into(),
                ..Line::default()
            });
            let (busy, stalls) = match tally.busy.iter().sum() {
                0 => (tally.executed.saturating_mul(machine.core.issue), tally.core_stalls),
                busy => (busy, tally.stalls),
            };
            line.executed += tally.executed;
            add(&mut line.busy, busy);
            line.stalls += stalls;
            line.critical += path.by_pc.get(&pc).unwrap_or(&0);
        }
        Self {
            lines: lines.into_values().collect(),
            critical_path: Unit::ALL.into_iter().zip(path.by_unit).collect(),
            critical_core: path.core,
        }
    }

    /// A table for each file. `source` gives the text of a file's line, where it can be had.
    pub fn to_text(&self, source: &dyn Fn(&str, u32) -> Option<String>) -> String {
        let cycles =
            self.critical_path.values().fold(self.critical_core, |a, &b| a.saturating_add(b));
        let files = self.lines.chunk_by(|a, b| a.file == b.file);
        let causes = StallColumns::of(self.lines.iter().map(|line| line.stalls));
        let tables = files.map(|lines| {
            let head = ["critical", "", "executed", "busy"].into_iter().chain(causes.names());
            let head = head.chain(["line"]).map(String::from).chain([printable(&lines[0].file)]);
            let mut rows = vec![head.collect::<Vec<_>>()];
            rows.extend(lines.iter().map(|line| line.row(cycles, &causes, source)));
            table(&rows, rows[0].len() - 1)
        });
        tables.chain([self.path_line(cycles)]).collect::<Vec<_>>().join("\n")
    }

    fn path_line(&self, cycles: u64) -> String {
        let units = self.critical_path.iter().map(|(unit, &cycles)| (unit.name(), cycles));
        let mut parts: Vec<_> = units.chain([("core", self.critical_core)]).collect();
        parts.retain(|&(_, part)| part > 0);
        parts.sort_by_key(|&(_, part)| std::cmp::Reverse(part));
        let parts = parts.iter().map(|&(name, part)| {
            format!("{name} {} ({})", count(part), percent(share(part, cycles)))
        });
        format!("critical path: {}\n", parts.collect::<Vec<_>>().join(", "))
    }
}

impl Line {
    fn row(
        &self,
        cycles: u64,
        causes: &StallColumns,
        source: &dyn Fn(&str, u32) -> Option<String>,
    ) -> Vec<String> {
        let part =
            if self.critical > 0 { percent(share(self.critical, cycles)) } else { String::new() };
        let counts = [self.executed, self.busy].into_iter().chain(causes.cycles(self.stalls));
        let text = (self.line > 0).then(|| source(&self.file, self.line)).flatten();
        let text = match text {
            Some(text) => printable(text.trim()).chars().take(SOURCE_WIDTH).collect(),
            None => shortened(&printable(&self.layer), SOURCE_WIDTH),
        };
        let number = if self.line > 0 { self.line.to_string() } else { String::new() };
        let cells = [cell(self.critical), part].into_iter().chain(counts.map(cell));
        cells.chain([number, text]).collect()
    }
}
