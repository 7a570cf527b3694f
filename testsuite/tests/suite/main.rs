//! The integration tests, in one binary: a module for each topic.

mod cases;
mod exec;
mod numbers;
mod precision;
mod report;
mod scalesim;
mod timing;
mod tir;
