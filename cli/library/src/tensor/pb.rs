//! ONNX's `.pb` files, each of which holds one tensor that may have a name.

use bytes::Bytes;
use tensim_compiler::front::onnx::{read_tensor, write_tensor};
use tensim_isa::{DType, Tensor};

use super::file::Reader;

struct Pb(String, Tensor);

pub(super) fn open(bytes: Bytes) -> Result<Box<dyn Reader>, String> {
    let (name, tensor) = read_tensor(bytes)?;
    Ok(Box::new(Pb(name, tensor)))
}

impl Reader for Pb {
    fn keys(&self) -> Option<Vec<String>> {
        (!self.0.is_empty()).then(|| vec![self.0.clone()])
    }

    fn shape(&self, _: &str) -> Result<Vec<u64>, String> {
        Ok(self.1.shape().into())
    }

    fn read(&self, _: &str, _: DType) -> Result<Tensor, String> {
        Ok(self.1.clone())
    }
}

pub(super) fn encode(tensors: &[(&str, &Tensor)]) -> Result<Vec<u8>, String> {
    match tensors {
        [(name, tensor)] => Ok(write_tensor(name, tensor)),
        _ => Err(format!("a .pb file holds one tensor, not {}", tensors.len())),
    }
}
