//! Array programs through the whole compiler and the simulator.

mod attention;
mod cores;
mod fusion;
mod indexing;
mod inplace;
mod loops;
mod overlap;
mod scaled_cache;
mod scratchpads;
mod sharing;
mod speed;
mod stages;
mod state;
mod tiling;
mod triangles;

use tensim_compiler::Pass;
use tensim_isa::Machine;
use tensim_sim::report::Report;
use tensim_testsuite::differential::{Subject, check_seed, preset};

fn typical() -> Machine {
    preset("typical").unwrap()
}

fn time(text: &str, machine: &Machine, disabled: &[Pass]) -> Report {
    Subject::parse(text, &[]).unwrap().time(machine, disabled).unwrap()
}

/// Runs with values, which must be the oracle's.
fn run(text: &str, machine: &Machine) -> Report {
    let subject = Subject::parse(text, &[]).unwrap();
    subject.check(&subject.inputs(1), &[(machine, &[])]).unwrap().remove(0)
}

#[test]
fn random_programs_give_the_oracles_bits_however_they_are_compiled() {
    use rayon::prelude::*;
    let failures: Vec<_> =
        (0..200).into_par_iter().filter_map(|seed| check_seed(seed).err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
