//! The tensor IR, which says how to compute: scalar loops around operations on whole tiles.

mod expr;
mod ir;

pub use expr::{Atom, Expr, Var};
pub use ir::{Dim, Loop, Operation, Program, Stmt, Storage, Tensor, TensorId, Tile};
