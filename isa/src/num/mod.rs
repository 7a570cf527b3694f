//! What each operation means on one element. The simulator's kernels and the compiler's oracle
//! both answer to these definitions, and their bits never change.
//!
//! An element is its bits, zero-extended in a `u64`. Every NaN that is computed here is the
//! positive quiet one.

mod apply;
mod convert;
mod dot;
mod element;
pub mod elementary;
mod float;
mod functions;
mod grid;
mod narrow;
mod number;
mod packed;
mod scaled;
mod tensor_core;

pub use apply::Real;
pub use convert::{can_quantize, convert, convert_affine, dequantize, quantize, widen};
pub use dot::{Arithmetic, Dot, fma_to_odd, to_odd};
pub use element::{
    all_finite, bits_of, canonical, canonicalize, is_finite, push, to_f64, to_i64, wrap,
};
pub use float::{Format, Specials};
pub use functions::{ArgOp, BinaryOp, CompareOp, ReduceOp, UnaryOp};
pub use grid::Grid;
pub use number::{Number, text};
pub use packed::{element_at, pack, packed, set_element, unpack};
pub use scaled::Scaled;
pub use tensor_core::{BlockSum, TensorCore};
