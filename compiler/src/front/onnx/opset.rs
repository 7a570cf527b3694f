//! Which version of the standard operators a node has, and whether its meaning is known.

use tensim_diag::Diagnostic;

use super::proto::{self, Graph, Opset};

/// The newest opset whose definitions were compared with the operators here.
pub const LATEST: i64 = 29;

/// The operators that are read in later opsets too. Their meaning is that of mathematics or of
/// NumPy, and no opset since 13 has given one of their nodes another result. Opsets have only
/// added types, attributes and inputs, and a node is refused if it has one that is not read.
const SETTLED: &str = "\
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization \
    BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast CastLike Ceil Clip Concat Constant \
    ConstantOfShape Conv ConvTranspose Cos Cosh CumSum Div Einsum Elu Equal Erf Exp Expand Flatten \
    Floor Gather GatherElements Gelu Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual \
    HardSigmoid HardSwish Identity If IsInf IsNaN LayerNormalization LeakyRelu Less LessOrEqual \
    Log LogSoftmax MatMul Max MaxPool Mean Min Mul Neg Not Or PRelu Pad Pow Range Reciprocal \
    ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu Reshape Round Shape Sigmoid Sign Sin \
    Sinh Size Slice Softmax Softplus Split Sqrt Squeeze Sub Sum Tan Tanh Tile Transpose Trilu \
    Unsqueeze Where Xor";

/// The version of the standard operators. Of several imports, ONNX takes the highest.
pub fn imported(imports: &[Opset]) -> Option<i64> {
    let standard = imports.iter().filter(|opset| proto::is_standard(&opset.domain));
    standard.map(|opset| opset.version).max()
}

pub fn has_known_meaning(operator: &str, opset: i64) -> bool {
    opset <= LATEST || SETTLED.split(' ').any(|settled| settled == operator)
}

/// Says so if a graph has nodes of a later opset.
pub fn warning(graph: &Graph) -> Option<Diagnostic> {
    let opset = graph.node.iter().map(|node| node.opset).max().filter(|&opset| opset > LATEST)?;
    let message = format!("opset {opset} is newer than tensim, and is read as opset {LATEST}");
    Some(Diagnostic::warning(message))
}

#[cfg(test)]
mod tests {
    use super::super::operators;
    use super::SETTLED;

    #[test]
    fn every_settled_operator_is_supported() {
        for name in SETTLED.split(' ') {
            assert!(operators().any(|(_, family)| family.contains_key(name)), "{name}");
        }
    }
}
