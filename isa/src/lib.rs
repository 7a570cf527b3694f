//! What the assembler, the compiler and the simulator agree on: numbers, instructions, programs,
//! machines and the cost of an instruction on a machine.
//!
//! Internal to tensim: use the `tensim` crate.

#[macro_use]
mod keyword;

mod companions;
pub mod cost;
mod descriptor;
mod dtype;
mod formula;
pub mod instr;
pub mod machine;
pub mod num;
pub mod op;
mod place;
pub mod program;
mod tensor;
pub mod yaml;

pub use companions::{BadIndex, Companion, Companions, DEFAULT_BLOCK, Scales, Sparse, Sparsity};
pub use descriptor::{Descriptor, Dims, MAX_RANK, Window, row_major};
pub use dtype::{DType, Round};
pub use formula::Formula;
pub use instr::Instr;
pub use machine::Machine;
pub use num::{ArgOp, Arithmetic, BinaryOp, CompareOp, Number, ReduceOp, TensorCore, UnaryOp};
pub use op::Op;
pub use place::{Memory, MemorySet, Unit};
pub use program::Program;
pub use tensor::Tensor;
