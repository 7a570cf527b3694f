//! Tensors, which cross as a type's name, a shape, and little-endian bytes in row-major order.
//! Each element of a packed type has a byte.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use tensim::{DType, Inputs, Tensor};

use crate::error::exception;

pub type Raw<Bytes> = (String, Vec<u64>, Bytes);

/// The inputs that a caller gives: one file of them, or tensors by name.
#[derive(FromPyObject)]
pub enum Given {
    File(PathBuf),
    Tensors(BTreeMap<String, Raw<PyBuffer<u8>>>),
}

impl Given {
    /// Copies the tensors, since Python may change them while the work goes on.
    pub fn load(self, py: Python<'_>) -> PyResult<Inputs> {
        let add = |inputs: Inputs, (name, raw)| Ok(inputs.tensor(name, import(py, raw)?));
        match self {
            Self::File(path) => Ok(Inputs::new().file(path)),
            Self::Tensors(tensors) => tensors.into_iter().try_fold(Inputs::new(), add),
        }
    }
}

pub fn import(py: Python<'_>, (dtype, shape, bytes): Raw<PyBuffer<u8>>) -> PyResult<Tensor> {
    let unknown = || PyValueError::new_err(format!("there is no type `{dtype}`"));
    let dtype = DType::parse(&dtype).ok_or_else(unknown)?;
    Tensor::from_unpacked(dtype, &shape, bytes.to_vec(py)?).map_err(exception)
}

/// A copy that NumPy can own and write to.
pub fn export<'py>(py: Python<'py>, tensor: &Tensor) -> Raw<Bound<'py, PyByteArray>> {
    (
        tensor.dtype().to_string(),
        tensor.shape().into(),
        PyByteArray::new(py, tensor.unpacked().as_ref()),
    )
}
