//! The array IR, which says what to compute. Every front end ends here.

mod attention;
pub(crate) mod block;
mod build;
pub(crate) mod conversion;
mod count;
mod counters;
mod coverage;
mod footprint;
pub mod forward;
mod index;
pub mod inplace;
mod instance;
mod interpret;
mod ir;
pub mod normalise;
mod polynomial;
mod polytope;
mod print;
pub mod prune;
pub mod shuffle;
mod specialise;
pub mod strip;
mod tasks;
mod touch;
mod verify;
mod view;
pub mod workload;
pub mod zeros;

pub use attention::{Attention, Band, KEY_BLOCK};
pub use build::{
    Accumulate, Attend, BuildError, Builder, Picks, Recipe, Value, common_shape, expand_attention,
    group_by_expert,
};
pub(crate) use counters::Counters;
pub(crate) use footprint::Projection;
pub use index::{Index, Lengths};
pub(crate) use interpret::evaluate;
pub use interpret::{InterpretError, interpret, interpret_observed, interpret_with};
pub(crate) use ir::visit_mut;
pub use ir::{
    Argument, Array, ArrayId, Expr, Func, Item, Op, Origin, Overlay, Product, Program, Role,
    Statement,
};
pub use polytope::{Polytope, is_greatest};
pub(crate) use print::list;
pub use verify::{VerifyError, verify};
pub use view::View;
