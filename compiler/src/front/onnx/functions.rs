//! Replaces each call of a model's own function by the function's nodes.
//!
//! Afterwards no attribute refers to another, and every node knows its opset, since a function
//! imports its own. The nodes and the tensors of a call are named after it, as in `block1/Conv_0`.

use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

use super::node::ensure;
use super::proto::{self, Attribute, Function, Graph, Node};
use super::{opset, order};

const MAX_DEPTH: usize = 64;
/// The most that calls may add to a model, of which each node takes at least `NODE_BYTES`.
/// A few functions that each call the next twice would otherwise fill the host's memory.
const MAX_BYTES: usize = 256 << 20;
const NODE_BYTES: usize = 1 << 10;

type Result<T> = std::result::Result<T, String>;

/// `opset` is the model's own.
pub fn inline(graph: &mut Graph, functions: &[Function], opset: Option<i64>) -> Result<()> {
    let mut by_key = FxHashMap::<_, Vec<_>>::default();
    for function in functions {
        let Function { domain, name, overload, .. } = function;
        by_key.entry(key(domain, name, overload)).or_default().push(function);
    }
    let mut taken = FxHashSet::default();
    if !functions.is_empty() {
        collect_names(graph, &mut taken);
    }
    let mut inliner = Inliner { functions: by_key, taken, callers: vec![], bytes: 0 };
    inliner.graph(graph, &mut Scope { opset, call: None })
}

/// A function's domain, name and overload.
type Key = [String; 3];

fn key(domain: &str, name: &str, overload: &str) -> Key {
    [if proto::is_standard(domain) { "" } else { domain }, name, overload].map(String::from)
}

fn collect_names(graph: &Graph, names: &mut FxHashSet<String>) {
    names.extend(graph.defined().map(String::from));
    for node in &graph.node {
        names.extend(node.input.iter().cloned());
        node.graphs().for_each(|graph| collect_names(graph, names));
    }
}

struct Inliner<'m> {
    functions: FxHashMap<Key, Vec<&'m Function>>,
    /// The names of tensors.
    taken: FxHashSet<String>,
    /// The functions whose calls are being replaced, outermost first.
    callers: Vec<&'m Function>,
    /// What the calls have added so far.
    bytes: usize,
}

/// Where nodes stand: in the model's graph, or in one call of a function.
struct Scope<'m> {
    opset: Option<i64>,
    call: Option<Call<'m>>,
}

struct Call<'m> {
    function: &'m Function,
    name: String,
    attributes: Vec<Attribute>,
    /// The graph's name for each of the function's tensors. An input that is left out has none.
    tensors: FxHashMap<String, String>,
}

impl<'m> Inliner<'m> {
    fn graph(&mut self, graph: &mut Graph, scope: &mut Scope<'m>) -> Result<()> {
        let ends = graph.input.iter_mut().chain(&mut graph.output).map(|info| &mut info.name);
        let weights = graph.initializer.iter_mut().map(|tensor| &mut tensor.name);
        ends.chain(weights).for_each(|name| self.rename(name, scope));
        graph.node = self.nodes(std::mem::take(&mut graph.node), scope)?;
        Ok(())
    }

    fn nodes(&mut self, mut nodes: Vec<Node>, scope: &mut Scope<'m>) -> Result<Vec<Node>> {
        order::name_nodes(&mut nodes);
        let mut inlined = vec![];
        for mut node in nodes {
            if let Some(call) = &scope.call {
                node.name = format!("{}/{}", call.name, node.name);
                self.spend(node.name.len())?;
            }
            for name in node.input.iter_mut().chain(&mut node.output) {
                self.rename(name, scope);
            }
            for attribute in std::mem::take(&mut node.attribute) {
                node.attribute.extend(self.attribute(attribute, &node.name, scope)?);
            }
            let called = self.functions.get(&key(&node.domain, &node.op_type, &node.overload));
            match called.map(Vec::as_slice) {
                Some(&[function]) => inlined.extend(self.call(function, node, scope.opset)?),
                Some(_) => return Err(format!("the function `{}` is defined twice", node.op_type)),
                None if scope.opset.is_none() && proto::is_standard(&node.domain) => {
                    return Err("the file names no opset".into());
                }
                None => inlined.push(Node { opset: scope.opset.unwrap_or(0), ..node }),
            }
        }
        Ok(inlined)
    }

    fn rename(&mut self, name: &mut String, scope: &mut Scope) {
        let Some(call) = scope.call.as_mut().filter(|_| !name.is_empty()) else { return };
        let fresh = |own: &String| {
            let mut fresh = format!("{}/{own}", call.name);
            while !self.taken.insert(fresh.clone()) {
                fresh += &format!(".{}", self.taken.len());
            }
            fresh
        };
        *name = call.tensors.entry(std::mem::take(name)).or_insert_with_key(fresh).clone();
        self.bytes += name.len();
    }

    /// `None` if it refers to an attribute that the call leaves out, and that has no default.
    fn attribute(
        &mut self,
        mut attribute: Attribute,
        node: &str,
        scope: &mut Scope<'m>,
    ) -> Result<Option<Attribute>> {
        if !attribute.ref_attr_name.is_empty() {
            let Attribute { name, ref_attr_name: wanted, .. } = attribute;
            let Some(call) = &scope.call else {
                return Err(format!("node `{node}` refers to `{wanted}` outside any function"));
            };
            let given = call.attributes.iter().find(|given| given.name == wanted);
            let default = || call.function.attribute_proto.iter().find(|it| it.name == wanted);
            let Some(found) = given.or_else(default) else { return Ok(None) };
            self.spend(attribute_bytes(found))?;
            attribute = Attribute { name, ..found.clone() };
            // A graph that the call gives already has the caller's names.
            if given.is_some() {
                return Ok(Some(attribute));
            }
            let is_graph = attribute.g.is_some();
            ensure!(!is_graph, "the default of `{wanted}` is a graph, which is not supported");
        }
        attribute.g.iter_mut().try_for_each(|graph| self.graph(graph, scope))?;
        Ok(Some(attribute))
    }

    /// `outer` is the caller's opset, which serves a function that imports none.
    fn call(
        &mut self,
        function: &'m Function,
        node: Node,
        outer: Option<i64>,
    ) -> Result<Vec<Node>> {
        let Node { name, input, output, attribute: attributes, .. } = node;
        let title = &function.name;
        let recurs = self.callers.iter().any(|caller| std::ptr::eq(*caller, function));
        ensure!(!recurs, "the function `{title}` calls itself, in node `{name}`");
        let depth = self.callers.len();
        ensure!(depth < MAX_DEPTH, "functions nest more than {MAX_DEPTH} deep, down to `{title}`");
        let fits = input.len() <= function.input.len() && output.len() <= function.output.len();
        ensure!(fits, "node `{name}` has more inputs or outputs than function `{title}`");
        self.callers.push(function);
        let ends = function.input.iter().chain(&function.output).map(|name| name.len() + 1);
        self.spend(ends.chain(function.node.iter().map(node_bytes)).sum())?;

        let given = input.into_iter().chain(std::iter::repeat(String::new()));
        let mut tensors: FxHashMap<_, _> = function.input.iter().cloned().zip(given).collect();
        let (opset, mut copies) = (opset::imported(&function.opset_import).or(outer), vec![]);
        for (own, result) in function.output.iter().zip(output).filter(|it| !it.1.is_empty()) {
            // An output that is an input or another output cannot take a second name.
            match tensors.get(own) {
                Some(first) => copies.push(identity(&name, first.clone(), result)),
                None => drop(tensors.insert(own.clone(), result)),
            }
        }
        let call = Some(Call { function, name, attributes, tensors });
        let mut nodes = self.nodes(function.node.clone(), &mut Scope { opset, call })?;
        nodes.extend(copies);
        self.callers.pop();
        Ok(nodes)
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        match self.callers.first().filter(|_| self.bytes > MAX_BYTES) {
            Some(Function { name, .. }) => Err(format!(
                "the calls of `{name}` and other functions expand past {} nodes or {} MiB",
                MAX_BYTES / NODE_BYTES,
                MAX_BYTES >> 20
            )),
            None => Ok(()),
        }
    }
}

fn identity(name: &str, from: String, to: String) -> Node {
    let (name, op_type, opset) = (name.into(), "Identity".into(), opset::LATEST);
    Node { name, op_type, opset, input: vec![from], output: vec![to], ..Node::default() }
}

/// About what a copy of the node takes.
fn node_bytes(node: &Node) -> usize {
    let texts = [&node.name, &node.op_type, &node.domain, &node.overload];
    let texts = node.input.iter().chain(&node.output).chain(texts);
    let texts = texts.map(|text| size_of::<String>() + text.len());
    NODE_BYTES + texts.chain(node.attribute.iter().map(attribute_bytes)).sum::<usize>()
}

fn attribute_bytes(attribute: &Attribute) -> usize {
    let shared = attribute.t.as_ref().map_or(0, |tensor| tensor.raw_data.len());
    let nodes: usize = attribute.g.iter().flat_map(|graph| &graph.node).map(node_bytes).sum();
    size_of::<Attribute>() + attribute.encoded_len() - shared + nodes
}
