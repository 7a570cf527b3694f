//! The array IR, which says what to compute. Every front end ends here.

mod ir;
mod view;

pub use ir::{Array, ArrayId, Expr, Func, Item, Op, Origin, Product, Program, Role, Statement};
pub use view::View;
