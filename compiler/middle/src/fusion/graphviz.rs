//! Draws the dependence graph and its clusters in Graphviz's language.

use std::fmt::Write;

use tensim_diag::Sources;

use super::asdg::Tuple;
use super::{Fusion, LoopStructure};
use crate::array::Program;

/// Statements are numbered from 1. Where two could share loops, their edge ends with the loop
/// structure that they would take.
pub fn graphviz(blocks: &[Fusion], program: &Program, sources: &Sources) -> String {
    let mut text = String::from("digraph asdg {\n  node [shape=box];\n");
    let mut first = 1;
    for fusion in blocks {
        let statements = &fusion.block.statements;
        for members in &fusion.members {
            let fused = members.len() > 1;
            if fused {
                let _ = writeln!(text, "  subgraph cluster_{} {{", first + members[0]);
            }
            for &index in members {
                let (statement, number) = (&statements[index], first + index);
                let mut label = format!("{number}: {}", program.arrays[statement.dst.array].name);
                if let Some(span) = statement.origin.span {
                    let _ = write!(label, "\nline {}", sources.get(span.file).line_at(span.start));
                }
                let indent = if fused { "    " } else { "  " };
                let _ = writeln!(text, "{indent}s{number} [label={}];", quote(&label));
            }
            text += if fused { "  }\n" } else { "" };
        }
        let mut pairs: Vec<_> = fusion.asdg.edges.iter().map(|edge| (edge.from, edge.to)).collect();
        pairs.sort_unstable();
        pairs.dedup();
        for (from, to) in pairs {
            let edges = || fusion.asdg.between(from, to);
            let mut lines: Vec<_> = edges().map(|edge| edge.label(&program.arrays)).collect();
            let vectors: Option<Vec<_>> = edges().map(|edge| edge.vector.clone()).collect();
            let rank = statements[to].dst.shape.len();
            let structure = vectors.and_then(|vectors| LoopStructure::find(rank, &vectors));
            lines.extend(structure.map(|structure| format!("loops {}", Tuple(&structure.0))));
            let (from, to, label) = (first + from, first + to, quote(&lines.join("\n")));
            let _ = writeln!(text, "  s{from} -> s{to} [label={label}];");
        }
        first += statements.len();
    }
    text + "}\n"
}

fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
