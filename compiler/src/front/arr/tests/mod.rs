//! The language's tests: the IR that it makes, the values that the oracle gives it, and its errors.

mod control;
mod errors;
mod indexing;
mod modules;
mod state;
mod statements;
mod triangles;
mod values;

use tensim_diag::{Diagnostic, Sources};

use crate::array::{Program, verify};

fn try_lower(text: &str, defines: &[(&str, &str)]) -> Result<Program, Vec<Diagnostic>> {
    let defines: Vec<_> =
        defines.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let mut sources = Sources::default();
    let file = sources.add("test.arr", text);
    super::parse(&mut sources, file, &defines).inspect(|program| verify(program).unwrap())
}

fn lower(text: &str) -> Program {
    try_lower(text, &[]).unwrap_or_else(|errors| panic!("{text}\n{errors:?}"))
}
