//! Builds a graph's nodes one after another, and keeps its tensors by name.
//!
//! Every tensor here is kept, so it is a view or a literal and any number of nodes may read it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tensim_diag::Diagnostic;
use tensim_isa::Tensor;

use super::inputs::Input;
use super::node::{Failure, Node, Operand};
use super::raise::{Links, Trace};
use super::{Host, ops, order, proto};
use crate::array::{Builder, Origin, Program, Role, Value};

/// Why an import ended early.
pub enum Stop {
    /// The model cannot be imported.
    Refused(Vec<Diagnostic>),
    /// The node that is described needs the values of these inputs.
    Needs { names: Vec<String>, node: String },
}

impl From<Diagnostic> for Stop {
    fn from(error: Diagnostic) -> Self {
        Self::Refused(vec![error])
    }
}

type Result<T> = std::result::Result<T, Stop>;

fn refusal(subject: &str, name: &str, cause: impl Display) -> Stop {
    Diagnostic::error(format!("{subject} `{name}`: {cause}")).into()
}

pub struct Importer<'a> {
    host: &'a dyn Host,
    builder: Builder,
    /// Each tensor in scope, and the name of the node that made it.
    tensors: FxHashMap<&'a str, (Operand, Arc<str>)>,
    bands: ops::Bands,
    warnings: Vec<Diagnostic>,
}

impl<'a> Importer<'a> {
    pub fn new(host: &'a dyn Host) -> Self {
        let (builder, tensors) = (Builder::folding(), FxHashMap::default());
        Self { host, builder, tensors, bands: ops::Bands::default(), warnings: vec![] }
    }

    pub fn import(
        mut self,
        graph: &'a proto::Graph,
        inputs: &'a [Input],
        bound: &BTreeMap<String, Tensor>,
    ) -> Result<(Program, Vec<Diagnostic>)> {
        for Input { name, dtype, shape, .. } in inputs {
            let role = match bound.get(name) {
                Some(tensor) => Role::Constant(Some(tensor.data().clone())),
                None => Role::Input { below: None },
            };
            let value = self.builder.declare(name, *dtype, shape, role);
            let value = value.map_err(|cause| refusal("input", name, cause))?;
            self.define(name, value.into(), name.as_str().into())?;
        }
        self.graph(graph)?;
        let mut seen = FxHashSet::default();
        for output in graph.output.iter().filter(|output| seen.insert(&output.name)) {
            self.output(output).map_err(|cause| refusal("output", &output.name, cause))?;
        }
        if graph.output.is_empty() {
            return Err(Diagnostic::error("the graph has no output").into());
        }
        self.warnings.extend(self.builder.overflow().map(|(Origin { name, .. }, dtype)| {
            Diagnostic::warning(format!(
                "in node `{name}`, finite constants give an infinity or NaN in {dtype}"
            ))
        }));
        self.builder.prune();
        Ok((self.builder.finish(), self.warnings))
    }

    fn graph(&mut self, graph: &'a proto::Graph) -> Result<()> {
        if let Some(sparse) = graph.sparse_initializer.first() {
            return Err(refusal("initialiser", sparse.name(), "sparse tensors are not supported"));
        }
        for tensor in &graph.initializer {
            let name = &*tensor.name;
            let value = constant(&mut self.builder, name, tensor, self.host);
            let value = value.map_err(|cause| refusal("initialiser", name, cause))?;
            self.define(name, value.into(), name.into())?;
        }
        let nodes = order::sorted(&graph.node).map_err(Diagnostic::error)?;
        let links = Links::new(graph);
        nodes.into_iter().try_for_each(|node| self.node(node, &links))
    }

    fn define(&mut self, name: &'a str, mut tensor: Operand, maker: Arc<str>) -> Result<()> {
        let value = self.builder.keep(tensor.value, name);
        tensor.value = as_literal(&mut self.builder, value);
        match self.tensors.insert(name, (tensor, maker)) {
            Some(_) => Err(refusal("tensor", name, "it is defined twice")),
            None => Ok(()),
        }
    }

    fn find(&self, name: &str, reader: &str) -> Result<Operand> {
        let missing = || format!("{reader} reads `{name}`, which nothing defines");
        Ok(self.tensors.get(name).ok_or_else(|| Diagnostic::error(missing()))?.0.clone())
    }

    fn node(&mut self, proto: &'a proto::Node, links: &Links) -> Result<()> {
        let described = format!("node `{}` ({})", proto.name, proto.op_type);
        let find = |name: &String| (!name.is_empty()).then(|| self.find(name, &described));
        let inputs = proto.input.iter().map(|name| find(name).transpose());
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let origin = Origin { name: proto.name.as_str().into(), span: None };
        self.builder.set_origin(origin.clone());

        let tensor = |name: &str| self.tensors.get(name).map(|found| found.0.clone());
        let raised = Trace { links, tensor: &tensor, builder: &self.builder }.attention(proto);
        let mut node = Node::new(proto, &inputs, &mut self.builder, self.host, &mut self.bands);
        let built = match raised {
            Some(attention) => {
                attention.build(&mut node).map(|y| ops::Built::Outputs(vec![y.into()]))
            }
            None => ops::build(node),
        };
        let outputs = match built {
            Ok(ops::Built::Outputs(outputs)) => outputs,
            Ok(ops::Built::Graph(graph)) => self.inline(graph, &described)?,
            Err(failure) => return Err(self.explain(failure, described, &inputs)),
        };
        if let Some(extra) = proto.output.iter().skip(outputs.len()).find(|name| !name.is_empty()) {
            let failure = Failure::Refused(format!("its output `{extra}` is not supported"));
            return Err(self.explain(failure, described, &inputs));
        }
        let mut named = proto.output.iter().zip(outputs).filter(|(name, _)| !name.is_empty());
        named.try_for_each(|(name, tensor)| self.define(name, tensor, origin.name.clone()))
    }

    /// Builds a graph that a node holds, whose names end with it.
    fn inline(&mut self, graph: &'a proto::Graph, holder: &str) -> Result<Vec<Operand>> {
        ops::check_support(graph).map_err(Stop::Refused)?;
        self.graph(graph)?;
        let outputs = graph.output.iter().map(|output| self.find(&output.name, holder)).collect();
        let made = graph.node.iter().flat_map(|node| &node.output);
        for name in made.chain(graph.initializer.iter().map(|tensor| &tensor.name)) {
            self.tensors.remove(name.as_str());
        }
        outputs
    }

    fn explain(&self, failure: Failure, node: String, inputs: &[Option<Operand>]) -> Stop {
        let cause = match failure {
            Failure::Refused(cause) => cause,
            Failure::Unknown(name, value) => match self.builder.inputs_of(&value) {
                names if !names.is_empty() => return Stop::Needs { names, node },
                _ => {
                    format!("`{name}` must be known at import, but is absent or too large to fold")
                }
            },
        };
        let show = |input: &Option<Operand>| match input {
            Some(input) => input.value.to_string(),
            None => "none".into(),
        };
        let inputs: Vec<String> = inputs.iter().take(8).map(show).collect();
        let mut error = Diagnostic::error(format!("{node}: {cause}"));
        error.help.extend((!inputs.is_empty()).then(|| format!("it reads {}", inputs.join(", "))));
        error.into()
    }

    fn output(&mut self, info: &proto::ValueInfo) -> std::result::Result<(), String> {
        let (Operand { value, .. }, maker) =
            self.tensors.get(&*info.name).ok_or("nothing defines it")?.clone();
        if let Some((dtype, declared)) = info.declared()? {
            if value.dtype() != Some(dtype) {
                return Err(format!("it is declared {dtype}, but computed as {value}"));
            }
            // Exporters often leave stale shapes here, and other runtimes let them pass.
            let agrees = |dims: &[proto::Dimension]| {
                let mut pairs = dims.iter().map(proto::Dimension::fixed).zip(value.shape());
                dims.len() == value.rank() && pairs.all(|(dim, len)| dim.is_none_or(|d| d == *len))
            };
            if declared.shape.as_ref().is_some_and(|shape| !agrees(&shape.dim)) {
                let message = format!("output `{}` is {value}, not as declared", info.name);
                self.warnings.push(Diagnostic::warning(message));
            }
        }
        self.builder.set_origin(Origin { name: maker, span: None });
        self.builder.output(&info.name, value).map_err(|cause| cause.to_string())
    }
}

pub fn constant(
    builder: &mut Builder,
    name: &str,
    tensor: &proto::Tensor,
    host: &dyn Host,
) -> std::result::Result<Value, String> {
    let (dtype, shape) = tensor.layout()?;
    let data = tensor.load(host)?.map(|tensor| tensor.data().clone());
    builder.declare(name, dtype, &shape, Role::Constant(data)).map_err(|cause| cause.to_string())
}

/// A constant of one element is an instruction's immediate, and is not loaded.
pub fn as_literal(builder: &mut Builder, value: Value) -> Value {
    let literal = || {
        let known = (value.elements() == 1).then(|| builder.known(&value))??;
        Some(Value::literal(known.dtype(), known.bits().next()?))
    };
    let reshaped = literal().map(|literal| builder.reshape(literal, value.shape()));
    reshaped.and_then(|result| result.ok()).unwrap_or(value)
}
