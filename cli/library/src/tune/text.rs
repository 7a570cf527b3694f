//! What the tuner found, for people.

use std::fmt::{Formatter, Result};

use tensim_compiler::precision::tune::{
    BudgetReport, Candidate, PointsReport, ProductPoints, ProductPrecision,
};
use tensim_sim::report::format::{count, percent, printable, share, shortened, table};

use crate::{Formats, Precision};

/// The most characters of a layer's name.
const NAME_WIDTH: usize = 56;
/// About how many record thresholds are listed.
const THRESHOLDS: u32 = 20;

fn error(error: f64) -> String {
    match error {
        0.0 => "0".into(),
        _ if error.is_finite() => format!("{error:.2e}"),
        _ => "overflow".into(),
    }
}

fn name(precision: Option<Precision>) -> &'static str {
    precision.map_or("source", Precision::name)
}

fn row<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(String::from).into()
}

pub fn budget(f: &mut Formatter, report: &BudgetReport, held_out: &str) -> Result {
    let BudgetReport { source_cycles, cycles, .. } = *report;
    let budget = error(report.max_error);
    if report.lowered {
        let saved = source_cycles - cycles;
        let (part, speed_up) = (percent(share(saved, source_cycles)), share(source_cycles, cycles));
        let [cycles, saved] = [cycles, saved].map(count);
        writeln!(f, "cycles   {cycles}: {saved} saved ({part}), {speed_up:.2}× as fast")?;
        let [checked, tuned] = [report.held_out_error, report.tuning_error].map(error);
        writeln!(f, "error    {checked} held out, {tuned} while tuning; the budget is {budget}")?;
        writeln!(f, "         checked on {held_out}")?;
        if let Some(Candidate { name, cycles, .. }) = &report.uniform {
            writeln!(f, "uniform  {} cycles at best within the budget, in {name}", count(*cycles))?;
        }
        match &report.random {
            Some(random) => {
                let (cycles, error) = (count(random.cycles), error(random.held_out_error));
                writeln!(
                    f,
                    "random   {error} held out, in {cycles} cycles, choosing as much at random"
                )?;
            }
            None => writeln!(f, "random   the same, since every product has one precision")?,
        }
        write!(f, "\n{}", products(&report.products))?;
    } else {
        writeln!(
            f,
            "Nothing faster meets {budget} with a margin, so the plan keeps full precision."
        )?;
    }
    let mut rows = vec![row(["trade-off", "cycles", "speed-up", "error", ""])];
    rows.extend(report.curve.iter().map(|it| {
        let speed_up = format!("{:.2}×", share(source_cycles, it.cycles));
        let mark = if it.chosen { "chosen" } else { "" };
        row([&it.name, &count(it.cycles), &speed_up, &error(it.error), mark])
    }));
    write!(f, "\n{}", table(&rows, 0))
}

fn products(products: &[ProductPrecision]) -> String {
    let mut rows = vec![row(["product", "precision", "promoted"])];
    rows.extend(products.iter().map(|product| {
        let promoted = match product.promoted_columns {
            0 => "-".into(),
            columns => format!("{} columns to {}", count(columns), name(product.promote_to)),
        };
        let ProductPrecision { precision, weights, sparsity, .. } = *product;
        row([
            &shortened(&printable(&product.layer), NAME_WIDTH),
            &Formats { precision, weights, sparsity, arithmetic: None }.to_string(),
            &promoted,
        ])
    }));
    table(&rows, 0)
}

pub fn points(f: &mut Formatter, report: &PointsReport, held_out: &str) -> Result {
    let PointsReport { trials, error_threshold, record_threshold, held_out_trials, .. } = report;
    let threshold = error(*error_threshold);
    writeln!(
        f,
        "A point errs by over {threshold} in more than {record_threshold} of {trials} trials."
    )?;
    writeln!(f, "Checked in {held_out_trials} trials on {held_out}.")?;
    for product in &report.products {
        let ProductPoints { precision, points, elements, .. } = *product;
        let [points, elements] = [points, elements].map(count);
        let array = printable(&product.array);
        writeln!(f, "\n`{array}` in {precision}: {points} points of {elements}\n")?;
        let rows = [
            row(["promoted", "pass the threshold", "error per MAC"]),
            row(["nothing", "-", &error(product.basic_error)]),
            row(["the points", &percent(product.hit_rate), &error(product.error)]),
            row([
                "as many at random",
                &percent(product.random_hit_rate),
                &error(product.random_error),
            ]),
        ];
        writeln!(f, "{}", table(&rows, 0))?;
        let counts = product.points_by_threshold.iter().enumerate();
        let counts = counts.step_by(trials.div_ceil(THRESHOLDS) as usize);
        let mut rows = vec![row(["record threshold", "points"])];
        rows.extend(counts.map(|(threshold, &points)| vec![threshold.to_string(), count(points)]));
        f.write_str(&table(&rows, 0))?;
    }
    Ok(())
}
