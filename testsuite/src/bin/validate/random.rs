//! Checks many random programs, and prints each that fails. Each seed gives a plain program, and
//! one with states and arguments.

use std::ops::Range;

use rayon::prelude::*;
use tensim_testsuite::{differential, stateful};

pub fn check(seeds: Range<u64>) -> Result<(), String> {
    let count = seeds.end - seeds.start;
    let failures = seeds.into_par_iter().filter_map(|seed| {
        differential::check_seed(seed).and_then(|()| stateful::check_seed(seed)).err()
    });
    let failed = failures.inspect(|case| println!("{case}")).count() as u64;
    println!("{} passed, {failed} failed", count - failed);
    if failed == 0 { Ok(()) } else { Err("some programs disagree with the oracle".into()) }
}
