//! Times long random programs with and without the model's shortcuts, and prints how they differ.

use std::ops::Range;

use rayon::prelude::*;
use tensim_testsuite::shortcuts::{TOLERANCE, Trial};

pub fn check(seeds: Range<u64>) -> Result<(), String> {
    let compare = |seed| {
        let trial = Trial::new(seed)?;
        let (report, error) = trial.compare().map_err(|it| format!("seed {seed}: {it}"))?;
        if error.abs() > TOLERANCE {
            println!("seed {seed} is off by {:.2}%: {}", 100.0 * error, trial.case);
        }
        Ok((error.abs(), report.extrapolated_share))
    };
    let all: Vec<_> = seeds.into_par_iter().map(compare).collect::<Result<_, String>>()?;
    let mean =
        |of: fn(&(f64, f64)) -> f64| 100.0 * all.iter().map(of).sum::<f64>() / all.len() as f64;
    println!(
        "{} of {} differ by over 1%: {:.3}% in the mean and {:.2}% at worst, with {:.0}% extrapolated",
        all.iter().filter(|it| it.0 > TOLERANCE).count(),
        all.len(),
        mean(|it| it.0),
        100.0 * all.iter().map(|it| it.0).fold(0.0, f64::max),
        mean(|it| it.1),
    );
    Ok(())
}
