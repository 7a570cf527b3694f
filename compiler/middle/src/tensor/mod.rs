//! The tensor IR, which says how to compute: scalar loops around operations on whole tiles.

mod cores;
mod expr;
mod ir;
mod life;
mod names;
mod print;
mod query;
mod range;
mod rle;
mod search;
mod spell;
mod transient;
mod verify;

pub use cores::Cores;
pub use expr::{Atom, Expr, Var};
pub use ir::{
    Argument, Barrier, Bind, Dim, Loop, Operation, Program, Stmt, Storage, Tensor, TensorId, Tile,
};
pub use life::{Life, lives};
pub use query::{error_at, walk};
pub use range::{Range, Ranges};
pub use rle::{Alias, Aliases, remove_redundant_loads};
pub use transient::without_symbols;
pub use verify::{verify, verify_declarations};
