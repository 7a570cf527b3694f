//! The integration tests, in one binary: a module for each topic.

mod exec;
mod numbers;
mod report;
mod timing;
