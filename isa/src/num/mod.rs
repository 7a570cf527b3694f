//! What each operation means on one element. The simulator's kernels and the compiler's oracle
//! both answer to these definitions.

mod functions;
mod number;

pub use functions::{BinaryOp, CompareOp, ReduceOp, UnaryOp};
pub use number::Number;
