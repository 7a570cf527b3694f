//! The back ends. Each writes a program for one kind of target, and knows nothing of the others.

pub mod c;
pub mod cuda;
pub mod isa;
