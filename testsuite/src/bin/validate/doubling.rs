//! Doubles each resource of random machines, and prints each time that a layer gets slower.

use std::ops::Range;

use rayon::prelude::*;
use tensim_testsuite::doubling::{TOLERANCE, doublings};

pub fn check(seeds: Range<u64>) -> Result<(), String> {
    let all: Vec<_> = seeds.into_par_iter().map(doublings).collect::<Result<_, _>>()?;
    let all: Vec<_> = all.into_iter().flatten().collect();
    let slower: Vec<_> = all.iter().filter(|it| it.ratio > TOLERANCE).collect();
    slower.iter().for_each(|it| println!("{:.3}×: {}", it.ratio, it.case));
    let worst = all.iter().map(|it| it.ratio).fold(0.0, f64::max);
    println!(
        "{} of {} doublings cost over 2%; the worst took {worst:.3}×",
        slower.len(),
        all.len()
    );
    Ok(())
}
