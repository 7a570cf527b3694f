//! The integration tests, in one binary: a module for each topic.

mod cases;
mod compiler;
mod exec;
mod hardware;
mod instructions;
mod numbers;
mod onnx;
mod precision;
mod report;
mod scalesim;
mod scatter;
mod schedule;
mod tensor_cores;
mod timing;
mod tir;
