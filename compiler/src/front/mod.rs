//! The front ends, each of which turns one kind of source into array IR, or for `.tir` tensor IR.

pub mod arr;
pub mod c;
mod failure;
pub mod onnx;
pub mod tir;
pub mod topology;

use tensim_diag::Diagnostic;

/// An error for each `-D` that names none of `params`.
fn unused_defines(params: &[&str], defines: &[(String, String)]) -> Vec<Diagnostic> {
    let unused = defines.iter().filter(|(name, _)| !params.contains(&name.as_str()));
    let report = |(name, value): &(String, String)| {
        Diagnostic::error(format!("-D {name}={value}: the program has no `param {name}`"))
            .unused_define(name, params.iter().copied())
    };
    unused.map(report).collect()
}
