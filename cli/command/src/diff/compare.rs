//! Two JSON reports side by side: their machines, their totals, and where the cycles moved.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use tensim_diag::{Diagnostic, Sources, Span};
use tensim_isa::Unit;
use tensim_library::{Error, Result};
use tensim_sim::report::format::{area, count, percent, power, printable, shortened, table};
use tensim_sim::report::{
    Activity, DramTraffic, Energy, Instructions, Layer, StallColumns, Stalls,
};

/// The newest format of report that can be read.
const FORMAT: u64 = 1;
const NAME_WIDTH: usize = 36;
const COEFFICIENTS: [&str; 3] = ["energy.", "area.", "leakage."];

/// What is compared of a report. The machine stays untyped, since releases differ in its keys.
#[derive(Deserialize)]
pub struct Saved {
    timing_model: u32,
    machine: Value,
    #[serde(default)]
    arguments: BTreeMap<String, i64>,
    cycles: u64,
    bottleneck: String,
    macs: u64,
    matrix_utilization: f64,
    instructions: Instructions,
    dram: DramTraffic,
    energy_pj: Energy,
    /// Early reports lack this and `power_w`.
    area_mm2: Option<f64>,
    power_w: Option<f64>,
    core: Activity,
    units: BTreeMap<Unit, Activity>,
    layers: Vec<Layer>,
}

/// Read before the rest, whose keys a later format may change.
#[derive(Deserialize)]
struct Version {
    format: u64,
}

/// Some cycles, and the stalls that go with them.
type Counts = (u64, Stalls);

impl Saved {
    pub fn open(path: &Path) -> Result<Self> {
        let mut sources = Sources::default();
        let file = sources.read(path).map_err(Error::unlocated)?;
        let source = sources.get(file);
        let refuse = |cause: serde_json::Error| {
            let line = source.line_range(cause.line() as u32).unwrap_or(0..0);
            let error = Diagnostic::error(format!("this is not the report of a run: {cause}"));
            let help = "`tensim run FILE --json REPORT.json` writes one";
            Error::located(error.at(Span::new(file, line)).help(help), &sources)
        };
        match serde_json::from_str(&source.text).map_err(refuse)? {
            Version { format: 1..=FORMAT } => serde_json::from_str(&source.text).map_err(refuse),
            Version { format } => {
                let cause = format!("its format is {format}, but this tensim reads {FORMAT}");
                Err(Error::reading(path, cause))
            }
        }
    }

    /// Every key of the machine, dotted.
    fn keys(&self) -> Vec<(String, String)> {
        fn flatten(key: &str, value: &Value) -> Vec<(String, String)> {
            let below = |(name, value)| flatten(&format!("{key}.{name}"), value);
            let key = key.trim_start_matches('.').to_owned();
            match value {
                Value::Object(map) => map.iter().flat_map(below).collect(),
                Value::String(text) => vec![(key, text.clone())],
                other => vec![(key, other.to_string())],
            }
        }
        let model = ("(timing model)".into(), self.timing_model.to_string());
        flatten("", &self.machine).into_iter().chain([model]).collect()
    }

    fn activity(&self) -> Vec<(String, Counts)> {
        let units = self.units.iter().map(|(unit, activity)| (unit.name(), activity));
        let all = units.chain([("core", &self.core)]);
        all.map(|(name, activity)| (name.into(), (activity.busy, activity.stalls))).collect()
    }

    /// Layers that share a name count as one, in the place of the first.
    fn layers(&self) -> Vec<(String, Counts)> {
        let (mut layers, mut places) = (Vec::<(String, Counts)>::new(), BTreeMap::new());
        for layer in &self.layers {
            let place = *places.entry(&layer.name).or_insert_with(|| {
                layers.push((layer.name.clone(), Counts::default()));
                layers.len() - 1
            });
            let (cycles, stalls) = &mut layers[place].1;
            *cycles = cycles.saturating_add(layer.cycles);
            *stalls += layer.stalls;
        }
        layers
    }
}

/// A name, with what A and B have under it.
type Pair<T> = (String, Option<T>, Option<T>);

/// In A's order, followed by what only B has.
fn pair<T: Clone>(a: Vec<(String, T)>, b: Vec<(String, T)>) -> Vec<Pair<T>> {
    let mut rest: BTreeMap<_, _> = b.iter().cloned().collect();
    let match_up = |(name, a)| {
        let b = rest.remove(&name);
        (name, Some(a), b)
    };
    let mut pairs: Vec<_> = a.into_iter().map(match_up).collect();
    let only_b = b.into_iter().filter(|(name, _)| rest.contains_key(name));
    pairs.extend(only_b.map(|(name, b)| (name, None, Some(b))));
    pairs
}

/// What changed from `a` to `b`, with at most `layers` of the layers.
pub fn diff(a: &Saved, b: &Saved, layers: usize) -> String {
    let units = breakdown("unit (busy)", &pair(a.activity(), b.activity()));
    let rest = [totals(a, b), table(&units, 0), by_layer(a, b, layers)];
    Vec::from_iter([machines(a, b)].into_iter().chain(arguments(a, b)).chain(rest)).join("\n")
}

/// Those that differ, if any do.
fn arguments(a: &Saved, b: &Saved) -> Option<String> {
    let [a, b] = [a, b].map(|run| Vec::from_iter(run.arguments.clone()));
    let mut rows = vec![["argument", "A", "B"].map(String::from).to_vec()];
    for (name, a, b) in pair(a, b).into_iter().filter(|(_, a, b)| a != b) {
        let [a, b] = [a, b].map(|value| value.map_or("absent".into(), |it| it.to_string()));
        rows.push(vec![printable(&name), a, b]);
    }
    (rows.len() > 1).then(|| table(&rows, 0))
}

fn machines(a: &Saved, b: &Saved) -> String {
    let mut rows = vec![["machine", "A", "B"].map(String::from).to_vec()];
    // A coefficient that one report lacks tells only that another release wrote it.
    let is_coefficient = |key: &str| COEFFICIENTS.iter().any(|table| key.starts_with(table));
    let differs =
        |(key, a, b): &Pair<String>| a != b && (a.is_some() == b.is_some() || !is_coefficient(key));
    for (key, a, b) in pair(a.keys(), b.keys()).into_iter().filter(differs) {
        let cells = [Some(key), a, b].map(|text| printable(text.as_deref().unwrap_or("absent")));
        rows.push(cells.to_vec());
    }
    if rows.len() == 1 { "The machines are the same.\n".into() } else { table(&rows, 0) }
}

fn totals(a: &Saved, b: &Saved) -> String {
    let counted = |name: &str, of: fn(&Saved) -> u64| {
        let (a, b) = (of(a), of(b));
        vec![name.into(), count(a), count(b), change(a, b), ratio(a, b)]
    };
    let named = |name: &str, of: fn(&Saved) -> String| vec![name.into(), of(a), of(b)];
    let measured = |name: &str, of: fn(&Saved) -> Option<f64>, show: fn(f64) -> String| {
        let [shown_a, shown_b] = [a, b].map(|run| of(run).map_or("absent".into(), show));
        let grown = of(a).zip(of(b)).filter(|(a, b)| a != b && *a > 0.0).map(|(a, b)| b / a - 1.0);
        let grown = grown.map_or(String::new(), |grown| format!("{:+.1}%", 100.0 * grown));
        vec![name.into(), shown_a, shown_b, String::new(), grown]
    };
    let rows = [
        ["total", "A", "B", "change", ""].map(String::from).to_vec(),
        counted("cycles", |run| run.cycles),
        counted("energy (pJ)", |run| run.energy_pj.total.round() as u64),
        measured("power", |run| run.power_w, power),
        measured("area", |run| run.area_mm2, area),
        counted("DRAM read (B)", |run| run.dram.read_bytes),
        counted("DRAM written (B)", |run| run.dram.write_bytes),
        counted("MACs", |run| run.macs),
        counted("instructions", |run| run.instructions.executed),
        named("utilisation", |run| percent(run.matrix_utilization)),
        named("bottleneck", |run| printable(&run.bottleneck)),
    ];
    table(&rows, 0)
}

/// The layers that changed most come first.
fn by_layer(a: &Saved, b: &Saved, limit: usize) -> String {
    let mut layers = pair(a.layers(), b.layers());
    let cycles = |counts: &Option<Counts>| counts.map_or(0, |counts| counts.0);
    layers.sort_by_key(|(_, a, b)| (Reverse(cycles(a).abs_diff(cycles(b))), a == b));
    let others = layers.split_off(limit.min(layers.len()));
    let mut rows = breakdown("layer (cycles)", &layers);
    if !others.is_empty() {
        let add = |sums: (u64, u64), (_, a, b): &Pair<Counts>| {
            (sums.0.saturating_add(cycles(a)), sums.1.saturating_add(cycles(b)))
        };
        let (a, b) = others.iter().fold((0, 0), add);
        let name = format!("{} more (--all-layers)", others.len());
        rows.push(vec![name, count(a), count(b), change(a, b)]);
    }
    table(&rows, 0)
}

/// A head, then each pair's cycles and the change in each of its stalls.
fn breakdown(title: &str, pairs: &[Pair<Counts>]) -> Vec<Vec<String>> {
    let causes =
        StallColumns::of(pairs.iter().flat_map(|(_, a, b)| [a, b]).flatten().map(|it| it.1));
    let names = causes.names();
    let head = [title, "A", "B", "change", "stalls:"].into_iter().chain(names).map(String::from);
    let row = |(name, a, b): &Pair<Counts>| {
        let cycles = [a, b].map(|counts| counts.map_or("absent".into(), |it| count(it.0)));
        let [a, b] = [a, b].map(|counts| {
            let (cycles, stalls) = counts.unwrap_or_default();
            [cycles, stalls.total()].into_iter().chain(causes.cycles(stalls))
        });
        let changes = a.zip(b).map(|(a, b)| change(a, b));
        [shortened(&printable(name), NAME_WIDTH)].into_iter().chain(cycles).chain(changes).collect()
    };
    [head.collect()].into_iter().chain(pairs.iter().map(row)).collect()
}

fn change(a: u64, b: u64) -> String {
    match b.cmp(&a) {
        std::cmp::Ordering::Less => format!("-{}", count(a - b)),
        std::cmp::Ordering::Equal => "-".into(),
        std::cmp::Ordering::Greater => format!("+{}", count(b - a)),
    }
}

fn ratio(a: u64, b: u64) -> String {
    match a == b || a == 0 {
        true => String::new(),
        false => format!("{:+.1}%", 100.0 * (b as f64 / a as f64 - 1.0)),
    }
}
