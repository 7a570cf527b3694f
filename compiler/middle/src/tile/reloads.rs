//! Says, for `--explain`, what each layer loads from DRAM more than once, and why.

use tensim_isa::Memory;
use tensim_isa::machine::Bytes;

use super::graph::Operator;
use super::plan::{Lens, LoopId, SizedPlan, SpanId, Step};
use super::{Kernel, Layer, Tiled};
use crate::array::{ArrayId, Program, Role};

/// A line for each cause.
pub fn explain_reloads(Tiled { fused, layers, .. }: &Tiled) -> String {
    let mut text = String::new();
    for layer in layers {
        let Kernel::Nest(tiling) = &layer.kernel else { continue };
        let sized = tiling.sized();
        for (id, node) in &sized.graph.nodes {
            let (Operator::Load(layout), Some(view)) = (&node.op, &layer.sites[node.site].view)
            else {
                continue;
            };
            let steps = sized
                .plan
                .steps
                .values()
                .filter(|it| it.node == id && layout.memory == Memory::Dram);
            let steps: Vec<_> = steps.collect();
            let mut causes: Vec<_> =
                steps.iter().flat_map(|step| within_layer(sized, step, layer)).collect();
            if steps.len() > 1 {
                causes.push(format!(
                    "in {} places, since its readers need different tiles of it",
                    steps.len()
                ));
            }
            if !steps.is_empty() && view.moves.is_empty() {
                causes.extend(on_every_trip(layer, view.array, &fused.program));
            }
            causes.dedup();
            let name = &fused.program.arrays[view.array].name;
            text.extend(
                causes
                    .iter()
                    .map(|cause| format!("layer `{}` loads `{name}` {cause}\n", layer.name)),
            );
        }
    }
    text
}

/// The loops around a load that come back to the same elements.
fn within_layer(sized: SizedPlan, step: &Step, layer: &Layer) -> Vec<String> {
    let (plan, tile) = (sized.plan, &step.operands[0]);
    let lens = |of_loop: &dyn Fn(LoopId) -> u64| {
        let mut lens = Lens::new();
        plan.spans.lens(of_loop, &mut lens);
        lens
    };
    let cause = |id: LoopId| {
        let (name, trips) = (&sized.axis(id).name, sized.trips(id));
        let moved: Vec<SpanId> =
            tile.start.iter().copied().filter(|&it| plan.spans.mentions(it, id)).collect();
        if !moved.is_empty() {
            let [one, two] =
                [1, 2].map(|tiles| lens(&|it| sized.cut(it).1 * if it == id { tiles } else { 1 }));
            let overlaps = moved.iter().any(|&span| two[span] < 2 * one[span]);
            return overlaps.then(|| {
                format!("in tiles that overlap along `{name}`, since each needs its halo")
            });
        }
        if sized.share(id) == 1 {
            return Some(format!("{trips} times, once on each core along `{name}`"));
        }
        // To outlive this loop, the buffer would have to hold every tile of the loops within.
        let kept = lens(&|it| if it > id { sized.cut(it).0 } else { sized.cut(it).1 });
        let bytes = Bytes(
            sized.dtype(tile.holder).bytes_for(tile.start.iter().map(|&it| kept[it]).product()),
        );
        let memory = sized.memory(tile.holder);
        let why = match Bytes(layer.room[memory as usize]) {
            room if room.0 < bytes.0 => format!("{memory} has {room} and it needs {bytes}"),
            _ => format!("it was not estimated to pay to keep {bytes} in {memory}"),
        };
        Some(format!("{trips} times, once for each tile of `{name}`, since {why}"))
    };
    plan.enclosing(step.scope).filter(|&id| sized.trips(id) > 1).filter_map(cause).collect()
}

fn on_every_trip(layer: &Layer, id: ArrayId, program: &Program) -> Option<String> {
    let (array, trips) = (&program.arrays[id], layer.cluster.trips());
    let size = Bytes(array.bytes());
    let why = match Memory::SCRATCHPADS.iter().all(|&it| layer.room[it as usize] < size.0) {
        true => "no scratchpad has room for",
        false if array.role != Role::Temporary && !program.arguments.is_empty() => {
            "a run may need only part of"
        }
        false => "it was not estimated to pay to keep",
    };
    (trips > 1.0).then(|| format!("on each trip of its loop, since {why} its {size}"))
}
