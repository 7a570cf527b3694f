//! Mixed precision: products that multiply in a lower type and add as before.
//!
//! Unlike a pass, this changes a program's bits. So it is a rewrite of the array IR that comes
//! before compiling, and the oracle runs what it made.

mod attention;
mod constant;
mod editor;
mod form;
mod operand;
mod overflow;
mod plan;
mod probe;
mod promote;
mod rewrite;
mod site;
pub mod tune;

use std::collections::BTreeMap;

use tensim_isa::Tensor;

pub use self::form::Precision;
pub use self::overflow::overflowing_constants;
pub use self::plan::{Choice, Plan};
pub use self::probe::Peaks;
pub use self::rewrite::{apply, with_plain_products};

/// Inputs or outputs, by name.
pub type Tensors = BTreeMap<String, Tensor>;
