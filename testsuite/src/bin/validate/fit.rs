//! Chooses a machine's constants from a grid, and tells how well the choice holds on unseen rows.

use std::collections::BTreeMap;
use std::path::Path;

use tensim_isa::Machine;

use crate::hardware::Measurement;
use crate::table::{Table, percent_off};

/// For each family of rows, the sum of their errors at each point of the grid.
type Errors<Family> = BTreeMap<Family, Vec<f64>>;

/// Each of `keys` is `KEY=V1,V2,...`.
pub fn print<M: Measurement>(
    path: &Path,
    machine: &Machine,
    keys: &[String],
) -> Result<(), String> {
    let grid = grid(keys)?;
    let machines = grid.iter().map(|point| machine.with(point).map_err(|error| error.message));
    let machines: Vec<_> = machines.collect::<Result<_, _>>()?;
    let (errors, rows) = measure::<M>(&Table::read(path, M::COLUMNS.input)?, machine, &machines)?;
    let (count, families) = (errors.len(), M::FAMILIES);
    if count < 2 {
        return Err(format!("{}: cross-validation needs two {families} or more", path.display()));
    }
    let total = |point: usize| errors.values().map(|family| family[point]).sum::<f64>();
    let best = |error: &dyn Fn(usize) -> f64| {
        (0..grid.len()).min_by(|&a, &b| error(a).total_cmp(&error(b))).unwrap_or(0)
    };
    let fitted = best(&total);
    let held_out =
        errors.values().map(|family| family[best(&|point| total(point) - family[point])]);
    let [error, held_out] = [total(fitted), held_out.sum()].map(|sum| sum / rows as f64);
    println!("{}: mean error {error:.2}%", grid[fitted].join(" "));
    println!("each of {count} {families} left out of its fit: mean error {held_out:.2}%");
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

/// The errors, and how many rows have a prediction.
fn measure<M: Measurement>(
    table: &Table,
    base: &Machine,
    machines: &[Machine],
) -> Result<(Errors<M::Family>, usize), String> {
    let (mut errors, mut rows) = (Errors::new(), 0);
    for row in &table.rows {
        let case: M = table.case(row)?;
        let times = case.times(base, machines).map_err(|error| table.blame(row, error))?;
        let Some(times) = times else { continue };
        let measured =
            table.measured(row).ok_or_else(|| table.blame(row, "it has no measured time"))?;
        let sums = errors.entry(case.family()).or_insert_with(|| vec![0.0; machines.len()]);
        sums.iter_mut().zip(times).for_each(|(sum, time)| *sum += percent_off(time, measured));
        rows += 1;
    }
    Ok((errors, rows))
}
