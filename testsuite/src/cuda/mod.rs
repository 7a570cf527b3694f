//! Runs the CUDA that the compiler writes, and holds its outputs against the simulator's, bit for bit.

mod cases;
mod device;

pub use self::cases::{Outcome, check_layer, check_seed, small_layers};
pub use self::device::{Device, Subject, output_of};
