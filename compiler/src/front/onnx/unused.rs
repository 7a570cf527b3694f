//! Drops what no output of a graph depends on, so that it is no reason to refuse the model.

use rustc_hash::{FxHashMap, FxHashSet};

use super::proto::{Graph, Node};

/// Drops nodes and initialisers, and leaves out the outputs of nodes that nothing reads.
/// Returns the names of the tensors that are needed.
pub fn drop_unused(graph: &mut Graph) -> FxHashSet<String> {
    for attribute in graph.node.iter_mut().flat_map(|node| &mut node.attribute) {
        attribute.g.iter_mut().for_each(|inner| drop(drop_unused(inner)));
    }
    let needed = needed(graph);
    graph.node.retain(|node| node.output.iter().any(|name| needed.contains(name)));
    let nodes = graph.node.iter_mut().filter(|node| !trains_by_outputs(node));
    let outputs = nodes.flat_map(|node| &mut node.output);
    outputs.filter(|name| !needed.contains(*name)).for_each(String::clear);
    graph.initializer.retain(|tensor| needed.contains(&tensor.name));
    graph.sparse_initializer.retain(|sparse| needed.contains(sparse.name()));
    needed
}

/// Such a node trains if it has several outputs, so even an unused one changes the first.
fn trains_by_outputs(node: &Node) -> bool {
    node.op_type == "BatchNormalization" && node.opset < 14
}

fn needed(graph: &Graph) -> FxHashSet<String> {
    let mut writers = FxHashMap::<&str, Vec<usize>>::default();
    for (index, node) in graph.node.iter().enumerate() {
        node.output.iter().for_each(|name| writers.entry(name).or_default().push(index));
    }
    let (mut needed, mut is_visited) = (FxHashSet::default(), vec![false; graph.node.len()]);
    let mut pending: Vec<&str> = graph.output.iter().map(|output| &*output.name).collect();
    while let Some(name) = pending.pop() {
        if name.is_empty() || !needed.insert(name.to_owned()) {
            continue;
        }
        for &index in writers.get(name).into_iter().flatten() {
            if !std::mem::replace(&mut is_visited[index], true) {
                pending.extend(graph.node[index].reads());
            }
        }
    }
    needed
}
