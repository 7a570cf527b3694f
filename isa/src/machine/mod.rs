//! The machine description.

mod device;
mod dram;
mod mapping;
mod quantity;

pub use device::{Device, Overrides, Part};
pub use dram::{Dram, DramError, DramModel};
pub use mapping::{AddressField, Mapping};
pub use quantity::{Bandwidth, Bytes, Hertz};
