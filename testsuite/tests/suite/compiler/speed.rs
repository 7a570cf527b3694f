//! How near compiled code comes to the machine's limit, in simulated cycles.

use tensim_compiler::Pass;
use tensim_testsuite::differential::{preset, typical_with};
use tensim_testsuite::layers::{Layer, geometric_mean, ordinary, showcases, table_2};

use super::{time, typical};

fn over_the_bound((_, text): &Layer) -> f64 {
    let report = time(text, &typical(), &[]);
    report.cycles as f64 / report.lower_bound_cycles as f64
}

#[test]
fn layers_come_near_the_lower_bound() {
    let papers: Vec<_> =
        table_2().iter().filter(|layer| layer.0 != "Gemm1").map(over_the_bound).collect();
    assert!(
        geometric_mean(&papers) <= 1.15 && papers.iter().all(|&ratio| ratio <= 1.4),
        "{papers:?}"
    );
    let others: Vec<_> = ordinary().iter().map(over_the_bound).collect();
    assert!(geometric_mean(&others) <= 1.25, "{others:?}");
}

#[test]
fn padding_gains_where_a_tensor_core_cannot_take_the_shape() {
    let machine = preset("tensor-core").unwrap();
    for (name, text) in table_2() {
        let [off, on] = [&[Pass::Pad][..], &[]].map(|off| time(&text, &machine, off).cycles as f64);
        let expected = match &*name {
            "Conv1" | "Conv2" | "Conv3" => 1.62..=f64::MAX,
            "Gemm1" => 1.0..=f64::MAX,
            _ => 0.98..=1.05,
        };
        assert!(expected.contains(&(off / on)), "{name}: {}", off / on);
    }
}

#[test]
fn every_pass_pays_somewhere() {
    for (pass, machine, (name, text)) in showcases().unwrap() {
        let (off, on) = (time(&text, &machine, &[pass]).cycles, time(&text, &machine, &[]).cycles);
        assert!(off as f64 > 1.1 * on as f64, "{pass:?} on {name}: {off} against {on}");
    }
}

#[test]
fn a_larger_buffer_never_costs_two_percent_more() {
    let machines =
        [4, 8, 16, 32, 64, 128, 256, 512, 1024].map(|kib| (kib, typical_with(kib).unwrap()));
    for (name, text) in table_2().into_iter().chain(ordinary()) {
        // The two largest take too many instructions in the smallest buffers.
        let skip = if matches!(&*name, "Conv2" | "Conv3") { 3 } else { 0 };
        let mut best = f64::MAX;
        for (kib, machine) in &machines[skip..] {
            let cycles = time(&text, machine, &[]).cycles as f64;
            assert!(cycles <= 1.02 * best, "{name} with {kib} KiB: {cycles} after {best}");
            best = best.min(cycles);
        }
    }
}
