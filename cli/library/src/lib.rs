//! The library: a [`Source`] is imported, compiled into a [`Program`] and run on a [`Machine`].
//!
//! The names at the root are the API that the package `tensim` documents. The public modules, and
//! the items marked `doc(hidden)`, are for the other crates under `cli/`.

pub mod cuda;
mod diagnostic;
mod error;
pub mod expect;
mod findings;
pub mod generate;
pub mod html;
pub mod inputs;
mod machine;
mod overflow;
mod precision;
pub mod program;
mod report;
pub mod run;
mod session;
pub mod source;
pub mod tensor;
pub mod text;
mod tune;
mod what_if;

pub use diagnostic::Diagnostic;
pub use error::{Error, ErrorKind, Result};
pub use generate::{GenerateOptions, Generation, Prompt, generate};
pub use inputs::Inputs;
pub use machine::Machine;
pub use precision::Plan;
pub use program::{Argument, CompileOptions, Declaration, Program};
pub use report::Report;
pub use run::{Run, RunOptions};
pub use session::Session;
pub use source::{ImportOptions, Source};
pub use tensim_compiler::precision::tune::Distribution;
pub use tensim_compiler::precision::{Formats, Precision};
pub use tensim_isa::DType;
pub use tensim_isa::{Sparsity, TensorCore};
pub use tensim_sim::exec::Check;
pub use tensim_sim::report::{FailedTrial, Trial};
pub use tensor::Tensor;
pub use tune::{TuneOptions, Tuning};
