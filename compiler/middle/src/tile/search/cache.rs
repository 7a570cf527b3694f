//! Keeps each graph's [`Findings`] from one search to the next, and from one compilation to another.
//!
//! A plan does not depend on DRAM, and an estimate does not depend on the scratchpads' sizes. So each
//! is kept for a machine with such keys erased. It is also *made* for that machine, whether or not
//! anything is shared. A hit therefore gives just what a miss would, and a new key of the machine
//! tells machines apart until somebody erases it here.

use std::collections::VecDeque;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, RwLock};

use rustc_hash::FxHashMap;
use tensim_isa::Machine;
use tensim_isa::machine::{Bytes, Device, Dram, Hertz, Process, Scratchpad};

use super::findings::{Findings, Spaces};
use crate::tile::Setting;
use crate::tile::graph::Graph;

/// In bytes. A shared cache has room for all that a sweep of a large network finds.
const SHARED_BUDGET: usize = 256 << 20;
/// A lone compilation seldom comes back to a graph, and fresh memory costs it more than that saves.
const PRIVATE_BUDGET: usize = 1 << 20;
/// How many erased machines keep their numbers.
const MOST_MACHINES: usize = 256;

const UNPOISONED: &str = "no holder panics";

/// What the tile searches of several compilations share. It forgets all once it outgrows its budget.
pub struct SearchCache {
    graphs: RwLock<FxHashMap<Graph, Arc<Shelf>>>,
    machines: Mutex<VecDeque<(Machine, MachineId)>>,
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

/// Stands for an erased machine. No number is used twice.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct MachineId(u64);

impl Default for SearchCache {
    fn default() -> Self {
        Self::with_budget(SHARED_BUDGET)
    }
}

impl fmt::Debug for SearchCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SearchCache({:?} of {} bytes)", self.bytes, self.budget)
    }
}

impl SearchCache {
    /// One that holds about so many bytes at most.
    pub fn with_budget(budget: usize) -> Self {
        let (graphs, machines, bytes) = Default::default();
        Self { graphs, machines, bytes, budget }
    }

    fn number(&self, machine: Machine) -> (Machine, MachineId) {
        let mut machines = self.machines.lock().expect(UNPOISONED);
        if let Some(&(_, id)) = machines.iter().find(|it| it.0 == machine) {
            return (machine, id);
        }
        let id = MachineId(machines.front().map_or(0, |(_, newest)| newest.0 + 1));
        machines.truncate(MOST_MACHINES - 1);
        machines.push_front((machine.clone(), id));
        (machine, id)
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
    planned: (Machine, MachineId),
    timed: (Machine, MachineId),
}

impl Searcher {
    pub fn new(machine: &Machine, shared: Option<Arc<SearchCache>>) -> Self {
        let cache = shared.unwrap_or_else(|| Arc::new(SearchCache::with_budget(PRIVATE_BUDGET)));
        let [planned, timed] = [for_plans, for_estimates].map(|erase| cache.number(erase(machine)));
        Self { cache, planned, timed }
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
        let scope =
            Scope { planned: self.planned.1, freedoms: [pipeline, hoist, pad, halos, stages] };
        let shelf = self.cache.shelf(graph);
        let mut findings = take(&shelf, scope);
        let before = findings.bytes();
        let found = search(&mut Spaces {
            graph,
            findings: &mut findings,
            planned: &self.planned.0,
            setting: Setting { machine: &self.timed.0, ..setting },
            timed: self.timed.1,
        });
        self.cache.bytes.fetch_add(findings.bytes() - before, Relaxed);
        shelf.lock().expect(UNPOISONED).push((scope, findings));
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

/// Without the keys that no estimate depends on. A search knows the sizes as its room.
fn for_estimates(machine: &Machine) -> Machine {
    let mut machine = machine.clone();
    machine.process = Process::default();
    scratchpads(&mut machine).for_each(|it| it.size = Bytes(0));
    machine
}

/// Without the keys that only say how long a step takes.
fn for_plans(machine: &Machine) -> Machine {
    let mut machine = for_estimates(machine);
    scratchpads(&mut machine).for_each(|it| (it.width, it.ports) = (Bytes(0), None));
    (machine.vector.lanes, machine.convert.lanes) = (0, 0);
    (machine.clock, machine.cores, machine.noc, machine.l2) = (Hertz(0), 0, None, None);
    machine.dram = Dram::new(Device::Ideal, Bytes(0));
    machine
}

fn scratchpads(machine: &mut Machine) -> impl Iterator<Item = &mut Scratchpad> {
    [&mut machine.nbin].into_iter().chain(&mut machine.sb).chain(&mut machine.nbout)
}
