//! Chooses a machine's constants from a grid, and tells how well the choice holds on unseen layers.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use tensim_isa::Machine;
use tensim_testsuite::gemmini::{Case, cycles};

use crate::table::Table;

#[derive(Deserialize)]
struct Measured {
    #[serde(alias = "cycles_median")]
    measured_cycles: f64,
}

/// For each layer, the sum of its rows' errors at each point of the grid.
type Errors = BTreeMap<[u64; 8], Vec<f64>>;

/// Each of `keys` is `KEY=V1,V2,...`.
pub fn gemmini(path: &Path, machine: &Machine, keys: &[String]) -> Result<(), String> {
    let grid = grid(keys)?;
    let machines = grid.iter().map(|point| machine.with(point).map_err(|error| error.message));
    let machines: Vec<_> = machines.collect::<Result<_, _>>()?;
    let table = Table::read(path, "op")?;
    let (errors, rows) = (measure(&table, machine, &machines)?, table.rows.len());
    if errors.len() < 2 {
        return Err(format!("{}: cross-validation needs two layers or more", path.display()));
    }
    let total = |point: usize| errors.values().map(|layer| layer[point]).sum::<f64>();
    let best = |error: &dyn Fn(usize) -> f64| {
        (0..grid.len()).min_by(|&a, &b| error(a).total_cmp(&error(b))).unwrap_or(0)
    };
    let fitted = best(&total);
    let held_out = errors.values().map(|layer| layer[best(&|point| total(point) - layer[point])]);
    let [error, held_out] = [total(fitted), held_out.sum()].map(|sum| 100.0 * sum / rows as f64);
    println!("{}: mean error {error:.2}%", grid[fitted].join(" "));
    println!("each of {} layers left out of its fit: mean error {held_out:.2}%", errors.len());
    Ok(())
}

/// The overrides of every combination.
fn grid(keys: &[String]) -> Result<Vec<Vec<String>>, String> {
    keys.iter().try_fold(vec![vec![]], |points, text| {
        let (key, values) = text.split_once('=').ok_or(format!("`{text}` is not KEY=V1,V2,..."))?;
        let with = |value| {
            points.iter().map(move |point| [&point[..], &[format!("{key}={value}")]].concat())
        };
        let separator = if values.contains(';') { ';' } else { ',' };
        Ok(values.split(separator).flat_map(with).collect())
    })
}

/// Each row is compiled once, since its tiling is pinned.
fn measure(table: &Table, base: &Machine, machines: &[Machine]) -> Result<Errors, String> {
    let mut errors = Errors::new();
    for row in &table.rows {
        let (case, Measured { measured_cycles }): (Case, _) = (table.case(row)?, table.case(row)?);
        let program = case.compile(base).map_err(|error| table.blame(row, error))?;
        let sums = errors.entry(case.layer()).or_insert_with(|| vec![0.0; machines.len()]);
        for (sum, machine) in sums.iter_mut().zip(machines) {
            let cycles = cycles(&program, machine).map_err(|error| table.blame(row, error))?;
            *sum += (cycles as f64 / measured_cycles - 1.0).abs();
        }
    }
    Ok(errors)
}
