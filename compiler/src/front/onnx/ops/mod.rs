//! The table of operators. Each family's file has its rows, and `operators.arr` the formulas.

mod arrange;
mod attention;
mod common;
mod einsum;
mod elementwise;
mod index;
mod linear_attention;
mod loss;
mod normalize;
mod product;
mod quantize;
mod recurrent;
mod reduce;
mod resize;
mod sample;
mod scatter;
mod source;
mod window;

use std::collections::BTreeMap;

use tensim_diag::{Diagnostic, list};

use super::node::{Node, Operand, Result, required};
use super::opset::{LATEST, has_known_meaning};
use super::proto::{self, AttributeKind, Graph};

/// An operator's name, the first opset whose meaning is implemented, and what builds its first
/// output.
type Row = (&'static str, i64, fn(&mut Node) -> Result);

const FAMILIES: [(&str, &[&[Row]]); 10] = [
    ("Element-wise", &[elementwise::ROWS]),
    ("Products", &[product::ROWS, einsum::ROWS]),
    ("Convolutions and pools", &[window::ROWS]),
    ("Resampling", &[resize::ROWS, sample::ROWS]),
    ("Reductions", &[reduce::ROWS, loss::ROWS]),
    ("Normalisations", &[normalize::ROWS]),
    ("Attention and recurrence", &[attention::ROWS, linear_attention::ROWS, recurrent::ROWS]),
    ("Quantisation", &[quantize::ROWS]),
    ("Shapes and indexing", &[arrange::ROWS, index::ROWS, scatter::ROWS]),
    ("Constants", &[source::ROWS]),
];

/// The one operator that is no row, since it stands for other nodes.
const IF: &str = "If";

/// Each family's title, and the names and first opsets of its operators.
pub fn operators() -> impl Iterator<Item = (&'static str, BTreeMap<&'static str, i64>)> {
    let family = |(title, rows): (_, &[&[Row]])| {
        (title, rows.concat().into_iter().map(|(name, since, _)| (name, since)).collect())
    };
    FAMILIES.into_iter().map(family).chain([("Control", [(IF, 1)].into())])
}

fn find(name: &str) -> Option<&'static Row> {
    FAMILIES.iter().flat_map(|(_, rows)| *rows).flat_map(|rows| *rows).find(|row| row.0 == name)
}

/// Reports every operator that is not supported, with its nodes. A branch is checked if it is taken.
pub fn check_support(graph: &Graph) -> std::result::Result<(), Vec<Diagnostic>> {
    let mut lacking = BTreeMap::<String, Vec<&str>>::new();
    for proto::Node { name, op_type, domain, opset, .. } in &graph.node {
        let what = match find(op_type) {
            _ if !proto::is_standard(domain) => format!("`{domain}.{op_type}` is not supported"),
            None if op_type != IF => format!("`{op_type}` is not supported"),
            Some((_, since, _)) if opset < since => {
                format!("`{op_type}` is not supported before opset {since}")
            }
            _ if !has_known_meaning(op_type, *opset) => {
                format!("`{op_type}` is known up to opset {LATEST}, may differ in opset {opset}")
            }
            _ => continue,
        };
        lacking.entry(what).or_default().push(name);
    }
    let report = |(what, nodes): (String, Vec<&str>)| {
        Diagnostic::error(format!("the operator {what}, and is used by {}", list(nodes)))
    };
    if lacking.is_empty() { Ok(()) } else { Err(lacking.into_iter().map(report).collect()) }
}

pub enum Built<'g> {
    Outputs(Vec<Operand>),
    /// The node's outputs are those of this graph.
    Graph(&'g Graph),
}

/// Builds a node whose operator is [supported](check_support).
pub fn build<'g>(mut n: Node<'_, 'g>) -> Result<Built<'g>> {
    let Some((.., build)) = find(&n.proto.op_type) else { return branch(&n).map(Built::Graph) };
    let value = build(&mut n)?;
    n.check_all_read()?;
    let first = Operand { value, quantized: n.quantized };
    Ok(Built::Outputs([first].into_iter().chain(n.others.into_iter().map(Into::into)).collect()))
}

/// The branch that an `If` takes, which must be known at import.
fn branch<'g>(n: &Node<'_, 'g>) -> Result<&'g Graph> {
    let names = ["else_branch", "then_branch"];
    let name = names[usize::from(n.known_int(0)? != 0)];
    n.ignore(&names);
    n.check_all_read()?;
    required(name, n.attribute(name, AttributeKind::Graph)?.and_then(|branch| branch.g.as_ref()))
}
