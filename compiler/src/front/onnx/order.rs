//! Names for a graph's nodes, and an order in which to build them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::proto::Node;

/// Calls a node that has no name after its operator and its place, as in `Conv_3`.
pub fn name_nodes(nodes: &mut [Node]) {
    for (index, node) in nodes.iter_mut().enumerate() {
        if node.name.is_empty() {
            node.name = format!("{}_{index}", node.op_type);
        }
    }
}

/// The file's own order, except that a node waits for those that it reads.
pub fn sorted(nodes: &[Node]) -> Result<Vec<&Node>, String> {
    let mut writers = FxHashMap::default();
    for (index, node) in nodes.iter().enumerate() {
        let outputs = node.output.iter().filter(|name| !name.is_empty());
        writers.extend(outputs.map(|name| (name.as_str(), index)));
    }
    let sources =
        |index: usize| nodes[index].reads().into_iter().filter_map(|name| writers.get(name));
    let mut waits: Vec<usize> = (0..nodes.len()).map(|index| sources(index).count()).collect();
    let mut readers = vec![vec![]; nodes.len()];
    for index in 0..nodes.len() {
        sources(index).for_each(|&source| readers[source].push(index));
    }
    let mut ready: BinaryHeap<_> =
        (0..nodes.len()).filter(|&index| waits[index] == 0).map(Reverse).collect();
    let mut order = vec![];
    while let Some(Reverse(index)) = ready.pop() {
        order.push(&nodes[index]);
        for &reader in &readers[index] {
            waits[reader] -= 1;
            ready.extend((waits[reader] == 0).then_some(Reverse(reader)));
        }
    }
    let Some(mut stuck) = waits.iter().position(|&count| count > 0) else { return Ok(order) };
    // It may only lie downstream of a cycle: walk back until a node comes round again.
    let mut seen = vec![false; nodes.len()];
    while !std::mem::replace(&mut seen[stuck], true) {
        stuck = *sources(stuck).find(|&&source| waits[source] > 0).expect("it waits for one");
    }
    Err(format!("the graph has a cycle through node `{}`", nodes[stuck].name))
}
