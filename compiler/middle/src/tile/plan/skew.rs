//! Finds the part of a nest's innermost body that should run one trip late.
//!
//! [Skewed stores](Graph::skews_stores) must. So should the second of two products with other work
//! between them, as in attention: queues are in order, so the matrix unit would wait for that work
//! with the next trip's first product ready behind it.

use tensim_isa::Unit;

use super::{Entry, Holder, KernelPlan, LoopId, Skew, SlotId, Step, body_index};
use crate::tile::graph::{Graph, Operator};

/// Moves skewed stores to the end of the body.
pub fn skew(plan: &mut KernelPlan, graph: &Graph, inner: LoopId) -> Option<Skew> {
    let mut body = plan.body(Some(inner)).to_vec();
    let has =
        |entry: &Entry, test: &dyn Fn(&Step) -> bool| steps(plan, *entry).into_iter().any(test);
    let from = if graph.skews_stores {
        let stores = |entry: &Entry| {
            has(entry, &|step| matches!(graph.nodes[step.node].op, Operator::Store { .. }))
        };
        body.sort_by_key(stores);
        body.partition_point(|entry| !stores(entry))
    } else {
        let multiplies = |entry: &Entry| has(entry, &|step| step.unit == Unit::Matrix);
        let computes =
            |entry: &Entry| has(entry, &|step| !matches!(step.unit, Unit::Load | Unit::Store));
        let last = body.iter().rposition(multiplies)?;
        let from = body[..last].iter().rposition(computes)? + 1;
        let in_step = graph.nodes.values().any(|node| node.in_step);
        (body[..from].iter().any(multiplies) && !in_step).then_some(from)?
    };
    let [early, late] = [&body[..from], &body[from..]].map(|part| slots(plan, part, inner));
    plan.bodies[body_index(Some(inner))] = body;
    Some(Skew {
        of: inner,
        from,
        crossing: late.into_iter().filter(|slot| early.contains(slot)).collect(),
    })
}

fn steps(plan: &KernelPlan, entry: Entry) -> Vec<&Step> {
    match entry {
        Entry::Step(index) => vec![&plan.steps[index]],
        Entry::Loop(id) => {
            plan.body(Some(id)).iter().flat_map(|&entry| steps(plan, entry)).collect()
        }
    }
}

/// The buffers of a loop that `entries` use.
fn slots(plan: &KernelPlan, entries: &[Entry], of: LoopId) -> Vec<SlotId> {
    let operands =
        entries.iter().flat_map(|&entry| steps(plan, entry)).flat_map(|step| &step.operands);
    let slots = operands.filter_map(|operand| match operand.holder {
        Holder::Slot(slot) => Some(slot),
        Holder::Array(_) => None,
    });
    slots.filter(|&slot| plan.slots[slot].scope == Some(of)).collect()
}
