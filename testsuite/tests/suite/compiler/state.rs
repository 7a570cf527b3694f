//! States, and lengths that a run's arguments set.

use tensim_sim::{Options, simulate};
use tensim_testsuite::differential::Subject;
use tensim_testsuite::stateful::check_seed;

use super::typical;

#[test]
fn random_programs_give_the_bits_of_a_static_compilation_at_each_length() {
    use rayon::prelude::*;
    let failures: Vec<_> =
        (0..100).into_par_iter().filter_map(|seed| check_seed(seed).err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn time_traffic_and_bounds_follow_the_length_and_not_the_capacity() {
    let text = "arg past in 0..16384
        input q: f16[8, 1, 64]; input row: f16[2, 64]; state keys, values: f16[2, 16384, 64]
        keys[.., past] = row; values[.., past] = row
        output o: f16[8, 1, 64] = attention(q, keys[.., ..past + 1], values[.., ..past + 1])
        output y: f32[2, 64] = sum(values[.., ..past + 1], axis = 1)";
    let (subject, machine) = (Subject::parse(text, &[]).unwrap(), typical());
    let program = subject.compile(&machine, &[]).unwrap().program;
    for past in [1000, 5000, 16383] {
        let arguments = &[("past".into(), past as i64)];
        let options = Options { arguments, ..Options::default() };
        let report = simulate(&program, &machine, None, options).unwrap().report;
        let fixed = Subject::parse(text, &[("past", past)]).unwrap().time(&machine, &[]).unwrap();
        assert_eq!(
            (report.macs, report.dram.minimum_bytes),
            (fixed.macs, fixed.dram.minimum_bytes)
        );
        assert!(report.cycles * 10 < fixed.cycles * 12, "{} and {}", report.cycles, fixed.cycles);
    }
}
