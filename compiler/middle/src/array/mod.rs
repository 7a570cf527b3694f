//! The array IR, which says what to compute. Every front end ends here.

pub(crate) mod block;
mod build;
mod coverage;
mod footprint;
mod interpret;
mod ir;
pub mod normalise;
mod print;
pub mod prune;
mod verify;
mod view;
pub(crate) mod workload;
pub mod zeros;

pub use build::{
    Accumulate, Attend, BuildError, Builder, Index, Picks, Recipe, Value, common_shape,
};
pub(crate) use footprint::Projection;
pub(crate) use interpret::evaluate;
pub use interpret::{InterpretError, interpret, interpret_observed};
pub use ir::{Array, ArrayId, Expr, Func, Item, Op, Origin, Product, Program, Role, Statement};
pub(crate) use print::list;
pub use verify::{VerifyError, verify};
pub use view::View;
