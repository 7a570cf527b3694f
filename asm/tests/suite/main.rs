//! The assembler and the disassembler, through their public functions.

mod arguments;
mod blocks;
mod errors;
mod language;
mod random;
mod round_trip;

use tensim_asm::assemble;
use tensim_diag::{Diagnostic, Sources};
use tensim_isa::Program;

fn attempt(text: &str, defines: &[(&str, &str)]) -> (Sources, Result<Program, Vec<Diagnostic>>) {
    let mut sources = Sources::default();
    let file = sources.add("test.tasm", text);
    let defines: Vec<_> =
        defines.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let result = assemble(&mut sources, file, &defines).map(|assembly| assembly.program);
    (sources, result)
}

fn program(text: &str) -> Program {
    attempt(text, &[]).1.unwrap_or_else(|errors| panic!("{errors:#?}\nin\n{text}"))
}

/// Each error as its lines, its message and its help.
fn errors(text: &str) -> Vec<String> {
    let (sources, result) = attempt(text, &[]);
    let summary = |error: Diagnostic| {
        let lines = error.labels.iter().map(|(span, _)| sources.get(span.file).line_at(span.start));
        let help: String = error.help.iter().map(|help| format!("; {help}")).collect();
        format!("{:?} {}{help}", lines.collect::<Vec<_>>(), error.message)
    };
    result.expect_err(text).into_iter().map(summary).collect()
}
