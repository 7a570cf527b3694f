//! Instructions.
//!
//! [`table`] declares each instruction once, as a typed [`Instr`] and as a [`Row`] of data. An
//! instruction converts to and from a list of [`Field`]s, so the encoder, the decoder, the printer,
//! the assembler and the reference page are plain loops that know no instruction by name.

mod codec;
mod field;
#[macro_use]
mod row;
mod print;
mod registers;
mod signature;
mod syntax;
mod table;
#[cfg(test)]
mod tests;
mod validate;

pub use field::{
    Address, DESCRIPTORS, Field, FieldKind, Int, REGISTERS, Reg, Source, TReg, Target, Value,
};
pub use print::{Plain, Spelling};
pub use row::{Param, Row};
pub use signature::{Access, MAX_OPERANDS, MAX_SOURCES, OperandRole, Pattern, Signature, Typing};
pub use syntax::{Argument, Formals};
pub use table::{Instr, TABLE};
pub use validate::immediate_bits;
pub(crate) use validate::validate_rank;
