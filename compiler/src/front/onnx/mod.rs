//! ONNX models, as docs/onnx.md describes them.
//!
//! Every shape is fixed at import. Nodes are built in order by a builder that folds constants, so
//! shape arithmetic is known by the time that an operator asks for it. If what it asks for comes
//! from an input, that input is bound to the user's tensor and the import starts again.

mod dimension;
mod functions;
mod graph;
mod inputs;
mod node;
mod ops;
mod opset;
mod order;
mod proto;
mod raise;
mod sizes;
mod tensor;
mod unused;

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use rustc_hash::FxHashSet;
use tensim_diag::Diagnostic;
use tensim_isa::{DType, Tensor};

use self::graph::{Importer, Stop};
pub use self::ops::operators;
pub use self::tensor::{read_tensor, write_tensor};
use crate::array::Program;

/// What an import may ask of its surroundings. Errors are causes.
pub trait Host {
    /// The shape of the tensor that the user gives under this name, if any.
    fn shape(&self, name: &str) -> Result<Option<Vec<u64>>, String>;

    /// That tensor, for an input of this type.
    fn input(&self, name: &str, dtype: DType) -> Result<Option<Tensor>, String>;

    /// A file of external data, by its path from the model's folder. `None` if it does not exist.
    fn file(&self, location: &str) -> Result<Option<Bytes>, String>;
}

/// An imported model.
#[derive(Debug)]
pub struct Model {
    pub program: Program,
    /// The model's inputs that `-D` sets or that decide shapes. They are not inputs of the program,
    /// which is right only for these values.
    pub bound: BTreeMap<String, Tensor>,
    /// The inputs that have initialisers, with the values that the program has as constants.
    pub defaults: BTreeMap<String, Tensor>,
    /// The inputs that no output depends on, and that the program lacks.
    pub unread: Vec<String>,
    pub warnings: Vec<Diagnostic>,
}

/// Imports a model, whose weights stay slices of `file`. `defines` fix symbolic dimensions, and
/// set inputs.
pub fn import(
    file: Bytes,
    defines: &[(String, String)],
    host: &dyn Host,
) -> Result<Model, Vec<Diagnostic>> {
    let model = proto::Model::decode(file).map_err(|cause| {
        Diagnostic::error(format!("the file is cut short or is no ONNX model: {cause}"))
    })?;
    let mut graph = model.graph.ok_or_else(|| Diagnostic::error("the file has no graph"))?;
    functions::inline(&mut graph, &model.functions, opset::imported(&model.opset_import))
        .map_err(Diagnostic::error)?;
    let initialized: FxHashSet<String> = graph.initialized().map(String::from).collect();
    let needed = unused::drop_unused(&mut graph);
    ops::check_support(&graph)?;

    // An input with an initialiser has only that, unless the user gives it.
    let mut open = vec![];
    for input in &graph.input {
        let is_given = || host.shape(&input.name).map(|it| it.is_some()).map_err(Diagnostic::error);
        let is_set = defines.iter().any(|define| define.0 == input.name);
        if !initialized.contains(&input.name)
            || (needed.contains(&input.name) && (is_set || is_given()?))
        {
            open.push(input);
        }
    }
    let mut inputs = inputs::resolve(&open, &needed, defines, host)?;
    let defaults =
        inputs::replace_defaults(&mut graph, &mut inputs, host).map_err(Diagnostic::error)?;
    let is_read = |name: &String| needed.contains(name) || inputs.iter().any(|it| it.name == *name);
    let unread = graph.input.iter().map(|it| it.name.clone()).filter(|it| !is_read(it)).collect();

    let mut bound = BTreeMap::new();
    for input in inputs.iter().filter(|input| input.set.is_some()) {
        let value = input.given(host).map_err(Diagnostic::error)?;
        bound.extend(value.map(|value| (input.name.clone(), value)));
    }
    loop {
        match Importer::new(host).import(&graph, &inputs, &bound) {
            Ok((program, mut warnings)) => {
                warnings.extend(opset::warning(&graph));
                return Ok(Model { program, bound, defaults, unread, warnings });
            }
            Err(Stop::Refused(errors)) => return Err(errors),
            Err(Stop::Needs { names, node }) => {
                for input in inputs.iter().filter(|input| names.contains(&input.name)) {
                    bound.insert(input.name.clone(), input.bind(&node, host)?);
                }
            }
        }
    }
}
