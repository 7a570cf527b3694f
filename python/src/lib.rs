//! `tensim._native`: the `tensim` crate, for the Python package in `../tensim` to wrap.
//!
//! This side converts values and waits for work. Names, defaults and NumPy belong to the other.

#![cfg(feature = "extension")]

mod error;
mod generate;
mod machine;
mod program;
mod session;
mod source;
mod sweep;
mod tensor;
mod work;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::generate::generate;
    #[pymodule_export]
    use crate::machine::Machine;
    #[pymodule_export]
    use crate::program::{Program, Report};
    #[pymodule_export]
    use crate::session::Session;
    #[pymodule_export]
    use crate::sweep::{Sweep, Table};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| tensim::command(arguments))
    }
}
