//! The back ends: each writes a program for one kind of target.

pub mod isa;
