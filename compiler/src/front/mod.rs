//! The front ends, each of which turns one kind of source into array IR.

pub mod arr;
pub mod topology;
