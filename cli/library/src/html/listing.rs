//! The annotated source: a file's lines, each with its part of the profile.

use std::cmp::Reverse;

use serde::Serialize;
use tensim_sim::report::{Line, Profile, Stalls};

use crate::Program;

/// Of a longer file, only so many of the costliest lines are shown.
const MAX_LINES: usize = 1000;
/// The most characters of a line.
const WIDTH: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(super) struct Listing {
    file: String,
    rows: Vec<Row>,
    /// Whether lines were left out.
    abridged: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Row {
    /// 0 where the source has no lines.
    line: u32,
    /// The line, or else the name of its layer.
    text: String,
    /// Only if the line executed.
    cost: Option<Cost>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Cost {
    critical: u64,
    executed: u64,
    busy: u64,
    stalls: Stalls,
}

pub(super) fn listings(program: &Program, profile: &Profile) -> Vec<Listing> {
    let files = profile.lines.chunk_by(|a, b| a.file == b.file);
    files.map(|lines| Listing::new(program, lines)).collect()
}

impl Listing {
    /// `executed` are the lines of one file, in order.
    fn new(program: &Program, executed: &[Line]) -> Self {
        let (file, sources) = (&executed[0].file, &program.source.0.sources);
        let has_lines = executed.iter().any(|line| line.line > 0);
        let text = sources.find(file).filter(|_| has_lines).map(|file| &sources.get(file).text);
        let text: Vec<_> = text.into_iter().flat_map(|text| text.lines()).collect();

        let mut shown: Vec<_> = executed.iter().collect();
        if shown.len() > MAX_LINES {
            shown.sort_by_key(|line| Reverse((line.critical, line.busy)));
            shown.truncate(MAX_LINES);
        }
        let row = |&&Line { line, ref layer, critical, executed, busy, stalls, .. }| {
            let text = text.get((line as usize).wrapping_sub(1)).copied().unwrap_or(layer.as_str());
            Row::new(line, text, Some(Cost { critical, executed, busy, stalls }))
        };
        let mut rows: Vec<_> = shown.iter().map(row).collect();
        if text.len() <= MAX_LINES {
            let ran = |line| executed.binary_search_by_key(&line, |it| it.line).is_ok();
            let others = (1..).zip(&text).filter(|&(line, _)| !ran(line));
            rows.extend(others.map(|(line, text)| Row::new(line, text, None)));
        }
        rows.sort_by_key(|row| row.line);
        Self { file: file.clone(), rows, abridged: text.len().max(executed.len()) > MAX_LINES }
    }
}

impl Row {
    fn new(line: u32, text: &str, cost: Option<Cost>) -> Self {
        let text = text.trim_end().replace('\t', "    ");
        let cut = text.char_indices().nth(WIDTH).map(|(end, _)| format!("{}…", &text[..end]));
        Self { line, text: cut.unwrap_or(text), cost }
    }
}
