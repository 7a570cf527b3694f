//! Compiles array programs to the tensor instruction set.
//!
//! Internal to tensim: use the `tensim` crate.

pub mod array;
pub mod emit;
pub mod front;
pub mod tensor;
