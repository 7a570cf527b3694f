//! Neither a shared search nor the number of threads may change a program.

use std::sync::Arc;

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;
use tensim_compiler::{Options, Pass, SearchCache, compile};
use tensim_isa::Machine;
use tensim_testsuite::differential::{Subject, preset};

use super::typical;

/// Products that may be chained, a scan, and arrays that stay on chip on some of the machines.
const NETWORK: &str = "
    input x: f16[200, 96]; input u: f16[96, 72]; input v: f16[72, 96]; input w: f16[96, 40]
    output y: f32[200, 40]
    let h = convert(max(matmul(x, u), 0), f16)
    let g = convert(matmul(h, v) + convert(x, f32), f16)
    y = cumsum(matmul(g, w), 0)";

const PROGRAMS: [&str; 3] = [
    NETWORK,
    include_str!("../../../../examples/separable_int8.arr"),
    include_str!("../../../../examples/jacobi.arr"),
];

/// Changes to `typical`, in keys that the search erases and in keys that it does not.
const CHANGES: [&[&str]; 16] = [
    &[],
    &["nbin.size=8KiB"],
    &["nbin.size=8KiB", "nbout.size=4KiB"],
    &["sb.size=2KiB"],
    &["dram.channels=8"],
    &["dram.channels=8", "nbin.size=8KiB"],
    &["dram.latency=400"],
    &["clock=200MHz"],
    &["nbin.width=8"],
    &["nbin.ports=1"],
    &["sb=null"],
    &["vector.lanes=4"],
    &["vector.queue=1"],
    &["matrix.rows=8"],
    &["cores=4"],
    &["cores=4", "noc={width: 4, hop: 20}"],
];

/// A machine, and the passes that are off.
type Build = (Machine, Vec<Pass>);

fn builds() -> Vec<Build> {
    let machines = CHANGES.map(|set| typical().with(set).unwrap()).into_iter();
    let machines = machines.chain(["tensor-core", "gemmini"].map(|name| preset(name).unwrap()));
    let without = |pass| (typical().with(CHANGES[1]).unwrap(), vec![pass]);
    machines.map(|machine| (machine, vec![])).chain(Pass::ALL.map(without)).collect()
}

/// The program and each layer's estimate, which shows a wrong price even where that changes no tile.
fn outcome(
    subject: &Subject,
    (machine, disabled): &Build,
    cache: Option<Arc<SearchCache>>,
) -> (Vec<u8>, Vec<f64>) {
    let options = Options { disabled: disabled.clone(), cache, ..Options::default() };
    let compiled = compile(&subject.program, &subject.sources, machine, &options).unwrap();
    (compiled.program.to_bytes(), compiled.estimates().collect())
}

/// Compiles every build with one cache on a pool of `threads`, and then each alone on one thread.
fn check(threads: usize, budget: usize) {
    let cache = Some(Arc::new(SearchCache::with_budget(budget)));
    let pool = |threads| ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    let (several, one, builds) = (pool(threads), pool(1), builds());
    for text in PROGRAMS {
        let subject = &Subject::parse(text, &[]).unwrap();
        let together = builds.par_iter().map(|build| outcome(subject, build, cache.clone()));
        let together: Vec<_> = several.install(|| together.collect());
        for (at, (build, found)) in builds.iter().zip(together).enumerate() {
            assert!(found == one.install(|| outcome(subject, build, None)), "build {at}: {text}");
        }
    }
}

#[test]
fn compilations_that_share_their_searches_give_what_each_would_alone() {
    check(1, 1 << 30);
}

#[test]
fn threads_may_share_a_cache_that_keeps_outgrowing_its_budget() {
    check(4, 1 << 20);
}

#[test]
fn layers_that_are_searched_side_by_side_give_what_one_thread_does() {
    let (subject, builds) = (Subject::parse(NETWORK, &[]).unwrap(), builds());
    let [one, several] = [1, 4].map(|threads| {
        let pool = ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| Vec::from_iter(builds.iter().map(|it| outcome(&subject, it, None))))
    });
    assert!(one == several);
}
