//! Software pipelining: cuts a loop's body into stages, each of which runs one trip behind the last.
//!
//! Queues are in order. In `convert, gemm, exp, convert`, the convert unit would wait for `exp` with
//! the next trip's first conversion ready behind it, so the units would take turns. A new stage
//! therefore starts wherever work comes back to a unit. [Skewed stores](Graph::skews_stores) are a
//! stage for another reason: the next tile must be loaded first. And loads are one if the body
//! overflows a queue, since the core could then not run far enough ahead to issue them in time.

use cranelift_entity::{EntityRef, SecondaryMap};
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
    let mut skews = vec![];
    for id in plan.loops.keys() {
        let most = skews.len() + MOST_STAGES - 1;
        skews.extend(early_loads(plan, id, setting.machine));
        if setting.stages && plan.body(Some(id)).len() > 1 {
            returns_to_units(plan, id, &mut skews);
        }
        skews.truncate(most);
    }
    skews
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
    let stores = |entry: &Entry| any_step(plan, &[*entry], &mut |it| is_store(it));
    body.sort_by_key(stores);
    let from = body.partition_point(|entry| !stores(entry));
    plan.bodies[body_index(Some(of))] = body;
    skew_at(plan, of, from).expect("a store reads nothing that one trip leaves to the next")
}

/// Starts a stage at each entry that waits for another unit, on a unit that the stage has used.
fn returns_to_units(plan: &KernelPlan, of: LoopId, skews: &mut Vec<Skew>) {
    // What the current stage has used, which unit last used each buffer in it, and where its
    // last computation ends. The loads after that are the next stage's.
    let mut users = SecondaryMap::<SlotId, Option<Unit>>::with_capacity(plan.slots.len());
    let (mut used, mut end) = (0u8, 0);
    for (at, entry) in plan.body(Some(of)).chunks(1).enumerate() {
        let mut returns = |step: &Step| used >> step.unit as u8 & 1 == 1;
        let mut waits = |step: &Step| {
            let is_other = |by| by != step.unit;
            step.unit.computes() && slots(step).any(|it| users[it].is_some_and(is_other))
        };
        if used != 0
            && any_step(plan, entry, &mut returns)
            && any_step(plan, entry, &mut waits)
            && let Some(skew) = skew_at(plan, of, end)
        {
            skews.push(skew);
            used = 0;
            users.clear();
        }
        each_step(plan, entry, |step| {
            if step.unit.computes() {
                (used, end) = (used | 1 << step.unit as u8, at + 1);
                slots(step).for_each(|slot| users[slot] = Some(step.unit));
            }
        });
    }
}

/// `None` if the two sides share a buffer that one trip leaves to the next, as a scan's carry.
fn skew_at(plan: &KernelPlan, of: LoopId, from: usize) -> Option<Skew> {
    #[derive(Clone, Default)]
    struct Usage {
        sides: [bool; 2],
        is_written: bool,
    }
    let (early, late) = plan.body(Some(of)).split_at(from);
    let mut usage = vec![Usage::default(); plan.slots.len()];
    for (side, entries) in [early, late].into_iter().enumerate() {
        each_step(plan, entries, |step| {
            slots(step).for_each(|slot| usage[slot.index()].sides[side] = true);
            if let Holder::Slot(slot) = step.operands[0].holder {
                usage[slot.index()].is_written = true;
            }
        });
    }
    let crosses = |slot: &SlotId| {
        matches!(usage[slot.index()], Usage { sides: [true, true], is_written: true })
    };
    let crossing: Vec<_> = plan.slots.keys().filter(crosses).collect();
    let are_own = crossing.iter().all(|&slot| plan.slots[slot].scope == Some(of));
    are_own.then_some(Skew { of, from, crossing })
}

/// Tests the steps of `entries` and of their loops in order, until one passes.
fn any_step(plan: &KernelPlan, entries: &[Entry], test: &mut dyn FnMut(&Step) -> bool) -> bool {
    entries.iter().any(|&entry| match entry {
        Entry::Step(id) => test(&plan.steps[id]),
        Entry::Loop(id) => any_step(plan, plan.body(Some(id)), test),
    })
}

fn each_step(plan: &KernelPlan, entries: &[Entry], mut visit: impl FnMut(&Step)) {
    any_step(plan, entries, &mut |step| {
        visit(step);
        false
    });
}

fn slots(step: &Step) -> impl Iterator<Item = SlotId> + '_ {
    step.operands.iter().filter_map(|operand| operand.holder.slot())
}
