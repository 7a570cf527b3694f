//! Assembly text to [`Program`](tensim_isa::Program) and back.
//!
//! Internal to tensim: use the `tensim` crate. `syntax` parses lines without knowing any
//! instruction, `expand` flattens includes, macros and blocks, `eval` gives names and
//! expressions their values, and `assemble` matches what results to the instruction table and the directives.

mod assemble;
mod disassemble;
mod errors;
mod eval;
mod expand;
mod listing;
mod syntax;
mod value;

pub use assemble::{Assembly, assemble};
pub use disassemble::disassemble;
pub use listing::listing;
