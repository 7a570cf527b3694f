//! The array IR, which says what to compute. Every front end ends here.

mod build;
mod interpret;
mod ir;
mod parse;
mod print;
mod verify;
mod view;

pub use build::{Accumulate, BuildError, Builder, Index, Value, common_shape};
pub use interpret::{InterpretError, interpret};
pub use ir::{Array, ArrayId, Expr, Func, Item, Op, Origin, Product, Program, Role, Statement};
pub use verify::{VerifyError, verify};
pub use view::View;
