//! ONNX models, as docs/onnx.md describes them.
//!
//! Every shape is fixed at import. Nodes are built in order by a builder that folds constants, so
//! shape arithmetic is known by the time that an operator asks for it. If what it asks for comes
//! from an input, that input is bound to the user's tensor and the import starts again.

mod graph;
mod inputs;
mod node;
mod ops;
mod order;
mod proto;
mod tensor;

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use tensim_diag::Diagnostic;
use tensim_isa::{DType, Tensor};

use self::graph::{Importer, Stop};
pub use self::ops::operators;
pub use self::tensor::{read_tensor, write_tensor};
use crate::array::Program;

/// The newest opset. A later one may change what an operator means.
const LATEST_OPSET: i64 = 29;

/// What an import may ask of its surroundings. Errors are causes.
pub trait Host {
    /// The tensor that the user gives for an input, if any.
    fn input(&self, name: &str, dtype: DType) -> Result<Option<Tensor>, String>;

    /// A file of external data, by its path from the model's folder. `None` if it does not exist.
    fn file(&self, location: &str) -> Result<Option<Bytes>, String>;
}

/// An imported model.
#[derive(Debug)]
pub struct Model {
    pub program: Program,
    /// The model's inputs that decide shapes. They are not inputs of the program, which is right
    /// only for these values.
    pub bound: BTreeMap<String, Tensor>,
    pub warnings: Vec<Diagnostic>,
}

/// Imports a model, whose weights stay slices of `file`. `defines` fix symbolic dimensions.
pub fn import(
    file: Bytes,
    defines: &[(String, String)],
    host: &dyn Host,
) -> Result<Model, Vec<Diagnostic>> {
    let model = proto::Model::decode(file).map_err(|cause| {
        Diagnostic::error(format!("the file is cut short or is no ONNX model: {cause}"))
    })?;
    let mut graph = model.graph.ok_or_else(|| Diagnostic::error("the file has no graph"))?;
    let opsets = model.opset_import.iter().filter(|opset| proto::is_standard(&opset.domain));
    let opset = opsets.map(|opset| opset.version).max();
    order::name_nodes(&mut graph);
    ops::check_support(&graph, opset)?;
    let opset = opset.ok_or_else(|| Diagnostic::error("the file names no opset"))?;
    if opset > LATEST_OPSET {
        let message = format!("opset {opset} is newer than the latest supported, {LATEST_OPSET}");
        return Err(Diagnostic::error(message).into());
    }
    let inputs = inputs::resolve(&graph, defines, host)?;
    let mut bound = BTreeMap::new();
    loop {
        match Importer::new(opset, host).import(&graph, &inputs, &bound) {
            Ok((program, warnings)) => return Ok(Model { program, bound, warnings }),
            Err(Stop::Refused(error)) => return Err((*error).into()),
            Err(Stop::Needs { names, node }) => {
                for input in inputs.iter().filter(|input| names.contains(&input.name)) {
                    bound.insert(input.name.clone(), input.bind(&node, host)?);
                }
            }
        }
    }
}
