//! Mixed precision: products whose factors are rounded, scaled or pruned, or which add as
//! Tensor Cores do.
//!
//! Unlike a pass, this changes a program's bits. So it is a rewrite of the array IR that comes
//! before compiling, and the oracle runs what it made.

mod arithmetic;
mod attention;
mod constant;
mod editor;
mod filters;
mod form;
mod formats;
mod operand;
mod overflow;
mod plan;
mod probe;
mod promote;
mod quantise;
mod rewrite;
mod scaled;
mod scheme;
mod site;
pub mod tune;
mod weights;

use std::collections::BTreeMap;

use tensim_isa::Tensor;

pub use self::arithmetic::{assign_in_tensor_ir, left_out};
pub use self::form::Precision;
pub use self::formats::Formats;
pub use self::overflow::overflowing_constants;
pub use self::plan::{Choice, Plan};
pub use self::probe::Peaks;
pub use self::rewrite::{apply, with_plain_products, without_effect};

/// Inputs or outputs, by name.
pub type Tensors = BTreeMap<String, Tensor>;
