//! The table of operators. Each family's file has its rows, and `operators.arr` the formulas.

mod arrange;
mod attention;
mod blocks;
mod cache;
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

pub use self::attention::{Bands, HIDDEN, NEGLIGIBLE, Sight};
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
    ("Shapes and indexing", &[arrange::ROWS, index::ROWS, scatter::ROWS, cache::ROWS]),
    ("Constants", &[source::ROWS]),
];

/// The domain of onnxruntime's own operators, which has only one version.
const MICROSOFT: &str = "com.microsoft";
const MICROSOFT_ROWS: &[&[Row]] = &[
    elementwise::MICROSOFT_ROWS,
    normalize::MICROSOFT_ROWS,
    attention::MICROSOFT_ROWS,
    blocks::MICROSOFT_ROWS,
];

/// The one operator that is no row, since it stands for other nodes.
const IF: &str = "If";

/// Each family's title, and the names and first opsets of its operators.
pub fn operators() -> impl Iterator<Item = (&'static str, BTreeMap<&'static str, i64>)> {
    let family = |(title, rows): (_, &[&[Row]])| {
        (title, rows.concat().into_iter().map(|(name, since, _)| (name, since)).collect())
    };
    let others = [("Control", [(IF, 1)].into()), family((MICROSOFT, MICROSOFT_ROWS))];
    FAMILIES.into_iter().map(family).chain(others)
}

fn find(node: &proto::Node) -> Option<&'static Row> {
    let among = |rows: &[&'static [Row]]| {
        rows.iter().flat_map(|rows| *rows).find(|row| row.0 == node.op_type)
    };
    match &*node.domain {
        MICROSOFT => among(MICROSOFT_ROWS),
        domain if proto::is_standard(domain) => FAMILIES.iter().find_map(|(_, rows)| among(rows)),
        _ => None,
    }
}

/// Reports every operator that is not supported, with its nodes. A branch is checked if it is taken.
pub fn check_support(graph: &Graph) -> std::result::Result<(), Vec<Diagnostic>> {
    let mut lacking = BTreeMap::<String, Vec<&str>>::new();
    for node @ proto::Node { name, op_type, domain, opset, .. } in &graph.node {
        let what = match find(node) {
            Some(_) if domain == MICROSOFT => continue,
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
    let Some((.., build)) = find(n.proto) else { return branch(&n).map(Built::Graph) };
    let value = build(&mut n)?;
    n.check_all_read()?;
    let first = Operand { value, quantized: n.quantized, blocks: n.blocks };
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
