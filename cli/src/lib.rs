//! Compiles a tensor program for an ML accelerator, runs it, and tells the exact bits that come out
//! and where the cycles and joules went.
//!
//! A [`Source`] is imported once, and compiled into a [`Program`] for each [`Machine`].
//!
//! ```
//! use tensim::{DType, Inputs, Machine, Source, Tensor};
//!
//! let text = "
//!     input  x: f16[2, 3]
//!     input  w: f16[3, 1]
//!     output y: f32[2, 1]
//!     y = matmul(x, w)
//! ";
//! let source = Source::from_text("dense.arr", text, &Default::default())?;
//! let machine = Machine::load("typical")?.with(&["nbin.size=64KiB"])?;
//! let program = source.compile(&machine, &Default::default())?;
//!
//! let inputs = Inputs::new()
//!     .tensor("x", Tensor::from_f64(DType::F16, &[2, 3], &[1., 2., 3., 4., 5., 6.])?)
//!     .tensor("w", Tensor::from_f64(DType::F16, &[3, 1], &[1., 10., 100.])?);
//! let run = program.run(&machine, &inputs, &Default::default())?;
//!
//! assert_eq!(run.outputs["y"].to_f64(), [321., 654.]);
//! assert_eq!(run.report.macs(), 6);
//! println!("{}", run.report);
//! # Ok::<(), tensim::Error>(())
//! ```
//!
//! A [`Session`] runs a program step by step, and keeps its states in between.
//!
//! ```
//! use tensim::{DType, Inputs, Machine, RunOptions, Session, Source, Tensor};
//!
//! let text = "
//!     arg   past in 0..4
//!     input row: i32[2]
//!     state cache: i32[4, 2]
//!     buffer b: i32[2] in nbin
//!     loadv  b, row
//!     storev cache[past, :], b
//! ";
//! let machine = Machine::default();
//! let source = Source::from_text("append.tir", text, &Default::default())?;
//! let mut session = Session::new(&source.compile(&machine, &Default::default())?, &machine);
//! for (past, row) in [(0, [1., 2.]), (1, [3., 4.])] {
//!     let inputs = Inputs::new().tensor("row", Tensor::from_f64(DType::I32, &[2], &row)?);
//!     session.run(&inputs, &RunOptions::default().argument("past", past))?;
//! }
//! assert_eq!(session.state("cache")?.to_f64(), [1., 2., 3., 4., 0., 0., 0., 0.]);
//! # Ok::<(), tensim::Error>(())
//! ```
//!
//! Work is spread over the current rayon thread pool. No result depends on it.

#[doc(inline)]
pub use tensim_command::command;
#[doc(inline)]
pub use tensim_library::generate::{GenerateOptions, Generation, Prompt, generate};
#[doc(inline)]
pub use tensim_library::{
    Argument, Check, CompileOptions, DType, Declaration, Diagnostic, Distribution, Error,
    ErrorKind, FailedTrial, ImportOptions, Inputs, Machine, Plan, Precision, Program, Report,
    Result, Run, RunOptions, Session, Source, Sparsity, Tensor, TensorCore, Trial, TuneOptions,
    Tuning,
};
// For the Python package and the project's own tests, and promised to nobody.
#[doc(hidden)]
pub use tensim_library::Formats;
#[doc(hidden)]
pub use {tensim_suite as suite, tensim_sweep as sweep};
