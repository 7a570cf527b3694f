//! The activations that a recurrent layer names, with their parameters.

use crate::array::Value;
use crate::front::onnx::node::{LIBRARY, Node, Result, ensure};
use crate::front::onnx::proto::AttributeKind;

/// Functions of `operators.arr`, with onnxruntime's defaults for any `alpha` and `beta`.
const FUNCTIONS: [(&str, &[f64]); 11] = [
    ("Relu", &[]),
    ("Tanh", &[]),
    ("Sigmoid", &[]),
    ("Affine", &[0.0, 0.0]),
    ("LeakyRelu", &[0.01]),
    ("ThresholdedRelu", &[0.0]),
    ("ScaledTanh", &[0.0, 0.0]),
    ("HardSigmoid", &[0.2, 0.5]),
    ("Elu", &[1.0]),
    ("Softsign", &[]),
    ("Softplus", &[]),
];

#[derive(Clone)]
pub struct Activation {
    function: &'static str,
    parameters: Vec<f64>,
}

impl Activation {
    /// As many as `defaults` for each direction. A list for one direction serves both.
    pub fn read(n: &Node, defaults: &[&str], directions: usize) -> Result<Vec<Self>> {
        let named =
            n.attribute("activations", AttributeKind::Strings)?.map_or(&[][..], |a| &a.strings);
        let names: Vec<&[u8]> = match named {
            [] => defaults.iter().map(|name| name.as_bytes()).collect(),
            _ => named.iter().map(Vec::as_slice).collect(),
        };
        let each = defaults.len();
        ensure!(names.len().is_multiple_of(each), "a direction needs {each} activations");
        // Each activation that takes an `alpha` takes the next one, and likewise a `beta`.
        let lists = [n.floats("activation_alpha")?, n.floats("activation_beta")?];
        let mut lists = lists.map(|list| list.into_iter().flatten());
        let mut activations = vec![];
        for name in names {
            let found = FUNCTIONS.iter().find(|row| row.0.as_bytes().eq_ignore_ascii_case(name));
            let unknown = || format!("there is no activation `{}`", String::from_utf8_lossy(name));
            let &(function, defaults) = found.ok_or_else(unknown)?;
            let parameters = defaults.iter().zip(&mut lists);
            let parameters = parameters.map(|(&default, list)| list.next().unwrap_or(default));
            activations.push(Self { function, parameters: parameters.collect() });
        }
        Ok(activations.into_iter().cycle().take(directions * each).collect())
    }

    pub fn apply(&self, n: &mut Node, x: Value) -> Result {
        let arguments = [x].into_iter().chain(self.parameters.iter().map(|&x| x.into()));
        Ok(LIBRARY.call(n.b, self.function, arguments.map(|x| Some(x.into())).collect())?)
    }
}
