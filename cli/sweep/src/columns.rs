//! The table's columns, and its rows as CSV.

use serde_json::{Value, json};

use super::{Axis, Row};

const WORKLOAD: &str = "workload";

type Cell = fn(&Row, Option<bool>) -> Option<Value>;

/// What follows the varied keys. New columns go last, since scripts may count them.
const RESULTS: [(&str, Cell); 10] = [
    ("cycles", |row, _| Some(json!(row.figures()?.cycles))),
    ("seconds", |row, _| Some(json!(row.figures()?.seconds))),
    ("energy_pj", |row, _| Some(json!(row.figures()?.energy_pj))),
    ("on_chip_bytes", |row, _| Some(json!(row.figures()?.on_chip_bytes))),
    ("matrix_utilization", |row, _| Some(json!(row.figures()?.matrix_utilization))),
    ("bottleneck", |row, _| Some(json!(row.figures()?.bottleneck))),
    ("pareto", |_, pareto| Some(json!(pareto?))),
    ("reason", |row, _| Some(json!(row.reason()?))),
    ("area_mm2", |row, _| Some(json!(row.figures()?.area_mm2))),
    ("power_w", |row, _| Some(json!(row.figures()?.power_w))),
];

/// Whether every table has a column of this name.
pub fn is_fixed(name: &str) -> bool {
    name == WORKLOAD || RESULTS.iter().any(|&(column, _)| column == name)
}

pub fn names(axes: &[Axis]) -> impl Iterator<Item = &str> {
    let results = RESULTS.map(|(name, _)| name);
    [WORKLOAD].into_iter().chain(axes.iter().map(Axis::key)).chain(results)
}

/// `pareto` is unknown while rows are missing. An empty cell is null.
pub fn cells(row: &Row, pareto: Option<bool>) -> impl Iterator<Item = Value> {
    let typed = [&row.workload].into_iter().chain(&row.values).map(|text| json!(text));
    typed.chain(RESULTS.map(|(_, cell)| cell(row, pareto).unwrap_or_default()))
}

pub fn header(axes: &[Axis]) -> String {
    line(names(axes).map(Value::from))
}

pub fn line(cells: impl Iterator<Item = Value>) -> String {
    let spell = |cell| match cell {
        Value::Null => String::new(),
        Value::String(text) => inert(text),
        other => other.to_string(),
    };
    let mut writer = csv::Writer::from_writer(vec![]);
    writer.write_record(cells.map(spell)).expect("memory takes any record");
    let bytes = writer.into_inner().expect("memory takes any record");
    String::from_utf8(bytes).expect("the cells were text")
}

/// Spreadsheets evaluate a cell that starts like a formula, unless an apostrophe comes first.
fn inert(text: String) -> String {
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    let is_formula =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !is_number { format!("'{text}") } else { text }
}
