//! Keeps each graph's [`Findings`] from one search to the next, and from one compilation to another.
//!
//! Findings and prices are kept under [erased machines](super::machines). No lock is held during a
//! search, and nothing here can change what one finds.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, RwLock};

use rustc_hash::FxHashMap;
use tensim_isa::Machine;

use super::estimate::Estimator;
use super::findings::{Findings, Spaces};
use super::machines::{MachineId, Machines, Numbering};
use super::template::Registry;
use crate::tile::Setting;
use crate::tile::graph::Graph;

/// In bytes. A lone compilation seldom comes back to a graph, and would lose more by page faults.
const PRIVATE_BUDGET: usize = 2 << 20;
/// Beyond the budget, each thread may keep this part of it in prices.
const PRICES_SHARE: usize = 8;

const UNPOISONED: &str = "no holder panics";

/// What the tile searches of several compilations share. It forgets all once it outgrows its budget.
pub struct SearchCache {
    graphs: RwLock<FxHashMap<Graph, Arc<Shelf>>>,
    /// One for each search that has run at the same time, with the prices that it remembers.
    estimators: Mutex<Vec<Estimator>>,
    machines: Mutex<Numbering>,
    templates: Mutex<Registry>,
    /// About how many `graphs` take.
    bytes: AtomicUsize,
    budget: usize,
}

/// A graph's findings. A search takes its own off the shelf, so none ever waits for another: one
/// that finds nothing there starts afresh.
type Shelf = Mutex<Vec<(Scope, Findings)>>;

/// All that findings depend on, apart from the graph and the machine that estimates are made for.
#[derive(Clone, Copy, PartialEq)]
struct Scope {
    planned: MachineId,
    freedoms: [bool; 5],
}

impl fmt::Debug for SearchCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SearchCache({:?} of {} bytes)", self.bytes, self.budget)
    }
}

impl SearchCache {
    /// One that holds about so many bytes at most.
    pub fn with_budget(budget: usize) -> Self {
        let (graphs, estimators, machines, templates, bytes) = Default::default();
        Self { graphs, estimators, machines, templates, bytes, budget }
    }

    fn shelf(&self, graph: &Graph) -> Arc<Shelf> {
        if self.bytes.load(Relaxed) > self.budget {
            self.bytes.store(0, Relaxed);
            // It is dropped only after the lock has been let go.
            let _forgotten = std::mem::take(&mut *self.graphs.write().expect(UNPOISONED));
        }
        let known = self.graphs.read().expect(UNPOISONED).get(graph).cloned();
        known.unwrap_or_else(|| {
            self.bytes.fetch_add(graph.bytes(), Relaxed);
            self.graphs.write().expect(UNPOISONED).entry(graph.clone()).or_default().clone()
        })
    }
}

/// Searches for one machine.
pub struct Searcher {
    cache: Arc<SearchCache>,
    pub(super) machines: Machines,
}

impl Searcher {
    pub fn new(machine: &Machine, shared: Option<Arc<SearchCache>>) -> Self {
        let cache = shared.unwrap_or_else(|| Arc::new(SearchCache::with_budget(PRIVATE_BUDGET)));
        let machines = cache.machines.lock().expect(UNPOISONED).erase(machine);
        Self { cache, machines }
    }

    pub(super) fn registry(&self) -> &Mutex<Registry> {
        &self.cache.templates
    }

    /// Lends the graph's findings to `search`.
    pub(super) fn explore<T>(
        &self,
        graph: &Graph,
        setting: Setting,
        search: impl FnOnce(&mut Spaces) -> T,
    ) -> T {
        let Setting { pipeline, hoist, pad, halos, stages, machine: _, room: _, effort: _ } =
            setting;
        let scope = Scope {
            planned: self.machines.planned.id,
            freedoms: [pipeline, hoist, pad, halos, stages],
        };
        let shelf = self.cache.shelf(graph);
        let mut findings = take(&shelf, scope);
        let spare = self.cache.estimators.lock().expect(UNPOISONED).pop();
        let mut estimator =
            spare.unwrap_or_else(|| Estimator::new(self.cache.budget / PRICES_SHARE));
        let before = findings.bytes();
        let found = search(&mut Spaces {
            graph,
            findings: &mut findings,
            searcher: self,
            setting: Setting { machine: &self.machines.timed.machine, ..setting },
            estimator: &mut estimator,
        });
        self.cache.bytes.fetch_add(findings.bytes() - before, Relaxed);
        shelf.lock().expect(UNPOISONED).push((scope, findings));
        self.cache.estimators.lock().expect(UNPOISONED).push(estimator);
        found
    }
}

/// The richest findings for a scope. There are several once searches have run at the same time.
fn take(shelf: &Shelf, scope: Scope) -> Findings {
    let mut shelf = shelf.lock().expect(UNPOISONED);
    let suitable = (0..shelf.len()).filter(|&at| shelf[at].0 == scope);
    let richest = suitable.max_by_key(|&at| shelf[at].1.bytes());
    richest.map(|at| shelf.swap_remove(at).1).unwrap_or_default()
}
