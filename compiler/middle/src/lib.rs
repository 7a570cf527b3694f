//! The compiler's middle: its IRs, and the passes between the front ends and the back ends.
//!
//! Internal to tensim: use the `tensim` crate.
//!
//! [`fusion`] gathers the statements of the [`array`] IR into clusters, and [`tile`] turns each into
//! [`tensor`] IR. Nearly all of a compilation's time is spent here, so a release build optimises
//! this crate for speed and the rest of the compiler for size.

pub mod array;
pub mod fusion;
mod options;
pub mod precision;
pub mod tensor;
pub mod tile;

pub use self::options::{Observer, Options, Pass};

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn lcm(a: u64, b: u64) -> u64 {
    a / gcd(a, b) * b
}
