//! Software pipelining: cuts a loop's body into stages, each of which runs one trip behind the last.
//!
//! Queues are in order. In `convert, gemm, exp, convert`, the convert unit would wait for `exp` with
//! the next trip's first conversion ready behind it, so the units would take turns. A new stage
//! therefore starts wherever work comes back to a unit. [Skewed stores](Graph::skews_stores) are a
//! stage for another reason: the next tile must be loaded first. And loads are one if the body
//! overflows a queue, since the core could then not run far enough ahead to issue them in time.

use cranelift_entity::SecondaryMap;
use tensim_isa::{Machine, Unit};

use super::{Entry, Holder, KernelPlan, LoopId, SlotId, Step, body_index};
use crate::tile::Setting;
use crate::tile::graph::{Graph, Operator};

/// Each further stage needs more copies of the buffers that outlive it.
pub const MOST_STAGES: usize = 6;

/// A place in a loop's body at which a later stage may start.
#[derive(Debug)]
pub struct Skew {
    pub of: LoopId,
    /// The first entry that runs late.
    pub from: usize,
    /// The buffers that both sides use. Each needs one more copy for it.
    pub crossing: Vec<SlotId>,
}

/// Those of each loop in order. `innermost` is the nest's, whose skewed stores move to its end.
pub fn skews(
    plan: &mut KernelPlan,
    graph: &Graph,
    innermost: Option<LoopId>,
    setting: &Setting,
) -> Vec<Skew> {
    if graph.skews_stores {
        return Vec::from_iter(innermost.map(|id| late_stores(plan, graph, id)));
    }
    if graph.nodes.values().any(|node| node.in_step) {
        return vec![];
    }
    let of_loop = |id| {
        let later = setting.stages.then(|| returns_to_units(plan, id)).into_iter().flatten();
        early_loads(plan, id, setting.machine).into_iter().chain(later).take(MOST_STAGES - 1)
    };
    plan.loops.keys().flat_map(of_loop).collect()
}

/// Ends a stage after the first loads, if a trip gives some unit more than its queue holds.
fn early_loads(plan: &KernelPlan, of: LoopId, machine: &Machine) -> Option<Skew> {
    let unit_of = |entry: &Entry| match *entry {
        Entry::Step(id) => Some(plan.steps[id].unit),
        Entry::Loop(_) => None,
    };
    let units = || plan.body(Some(of)).iter().map(unit_of);
    let loads = units().take_while(|&it| it == Some(Unit::Load)).count();
    let overflows = |&unit: &Unit| {
        units().filter(|&it| it == Some(unit)).count() as u64 > machine.pipeline(unit).queue
    };
    (loads > 0 && Unit::ALL.iter().any(|it| it.computes() && overflows(it))).then_some(())?;
    skew_at(plan, of, loads)
}

fn late_stores(plan: &mut KernelPlan, graph: &Graph, of: LoopId) -> Skew {
    let mut body = plan.body(Some(of)).to_vec();
    let is_store = |step: &Step| matches!(graph.nodes[step.node].op, Operator::Store { .. });
    let stores = |entry: &Entry| steps(plan, &[*entry]).into_iter().any(is_store);
    body.sort_by_key(stores);
    let from = body.partition_point(|entry| !stores(entry));
    plan.bodies[body_index(Some(of))] = body;
    skew_at(plan, of, from).expect("a store reads nothing that one trip leaves to the next")
}

/// Starts a stage at each entry that waits for another unit, on a unit that the stage has used.
fn returns_to_units(plan: &KernelPlan, of: LoopId) -> Vec<Skew> {
    let mut skews = vec![];
    // What the current stage has used, which unit last used each buffer in it, and where its
    // last computation ends. The loads after that are the next stage's.
    let (mut used, mut users, mut end) = (0u8, SecondaryMap::<SlotId, Option<Unit>>::new(), 0);
    for (at, &entry) in plan.body(Some(of)).iter().enumerate() {
        let mut steps = steps(plan, &[entry]);
        steps.retain(|step| step.unit.computes());
        let waits = |step: &Step| slots(step).any(|it| users[it].is_some_and(|by| by != step.unit));
        let returns = steps.iter().any(|step| used >> step.unit as u8 & 1 == 1);
        if returns
            && steps.iter().any(|step| waits(step))
            && let Some(skew) = skew_at(plan, of, end)
        {
            skews.push(skew);
            (used, users) = Default::default();
        }
        for step in steps {
            (used, end) = (used | 1 << step.unit as u8, at + 1);
            slots(step).for_each(|slot| users[slot] = Some(step.unit));
        }
    }
    skews
}

/// `None` if the two sides share a buffer that one trip leaves to the next, as a scan's carry.
fn skew_at(plan: &KernelPlan, of: LoopId, from: usize) -> Option<Skew> {
    let (early, late) = plan.body(Some(of)).split_at(from);
    let [early, late] = [early, late].map(|part| steps(plan, part));
    let mut crossing: Vec<_> = late.iter().flat_map(|step| slots(step)).collect();
    crossing.sort_unstable();
    crossing.dedup();
    crossing.retain(|&slot| early.iter().any(|step| slots(step).any(|it| it == slot)));
    let is_written =
        |slot| early.iter().chain(&late).any(|it| it.operands[0].holder == Holder::Slot(slot));
    crossing.retain(|&slot| is_written(slot));
    let are_own = crossing.iter().all(|&slot| plan.slots[slot].scope == Some(of));
    are_own.then_some(Skew { of, from, crossing })
}

fn steps<'a>(plan: &'a KernelPlan, entries: &[Entry]) -> Vec<&'a Step> {
    let mut found = vec![];
    for &entry in entries {
        match entry {
            Entry::Step(id) => found.push(&plan.steps[id]),
            Entry::Loop(id) => found.extend(steps(plan, plan.body(Some(id)))),
        }
    }
    found
}

fn slots(step: &Step) -> impl Iterator<Item = SlotId> + '_ {
    step.operands.iter().filter_map(|operand| operand.holder.slot())
}
