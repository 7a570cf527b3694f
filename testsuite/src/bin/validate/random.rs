//! Checks many random programs, and prints each that fails. Each seed gives a plain program, one
//! with states and arguments, and one in a Tensor Core's arithmetic.

use std::ops::Range;

use rayon::prelude::*;
use tensim_testsuite::{differential, stateful};

pub fn check(seeds: Range<u64>) -> Result<(), String> {
    let count = seeds.end - seeds.start;
    let failures = seeds.into_par_iter().filter_map(|seed| {
        let checks =
            [differential::check_seed, stateful::check_seed, differential::check_tensor_core_seed];
        checks.into_iter().find_map(|check| check(seed).err())
    });
    let failed = failures.inspect(|case| println!("{case}")).count() as u64;
    println!("{} passed, {failed} failed", count - failed);
    if failed == 0 { Ok(()) } else { Err("some programs disagree with the oracle".into()) }
}
