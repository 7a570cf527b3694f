//! `.safetensors` files. A tensor that is read shares the file's mapping.
//!
//! The format has no packed integers, so those are written as bytes.

use bytes::Bytes;
use safetensors::tensor::{Metadata, TensorInfo, TensorView};
use safetensors::{Dtype, SafeTensors};
use tensim_isa::{DType, Tensor, num};

use super::file::Reader;

const TYPES: [(DType, Dtype); 19] = [
    (DType::F64, Dtype::F64),
    (DType::F32, Dtype::F32),
    (DType::TF32, Dtype::F32),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::E4M3, Dtype::F8_E4M3),
    (DType::E5M2, Dtype::F8_E5M2),
    (DType::E8M0, Dtype::F8_E8M0),
    (DType::E3M2, Dtype::F6_E3M2),
    (DType::E2M3, Dtype::F6_E2M3),
    (DType::E2M1, Dtype::F4),
    (DType::I64, Dtype::I64),
    (DType::I32, Dtype::I32),
    (DType::I16, Dtype::I16),
    (DType::I8, Dtype::I8),
    (DType::U32, Dtype::U32),
    (DType::U16, Dtype::U16),
    (DType::U8, Dtype::U8),
    (DType::Bool, Dtype::BOOL),
];

struct Safetensors {
    index: Metadata,
    data: Bytes,
}

pub(super) fn open(bytes: Bytes) -> Result<Box<dyn Reader>, String> {
    if bytes.starts_with(b"version https://git-lfs") {
        return Err("it is a Git LFS pointer, not the tensors; run `git lfs pull`".into());
    }
    let (header, index) = SafeTensors::read_metadata(&bytes).map_err(|error| error.to_string())?;
    Ok(Box::new(Safetensors { index, data: bytes.slice(size_of::<u64>() + header..) }))
}

impl Safetensors {
    fn info(&self, key: &str) -> Result<&TensorInfo, &str> {
        self.index.info(key).ok_or("its file lacks it")
    }
}

impl Reader for Safetensors {
    fn keys(&self) -> Option<Vec<String>> {
        Some(self.index.offset_keys())
    }

    fn shape(&self, key: &str) -> Result<Vec<u64>, String> {
        Ok(self.info(key)?.shape.iter().map(|&len| len as u64).collect())
    }

    fn read(&self, key: &str, _: DType) -> Result<Tensor, String> {
        let info = self.info(key)?;
        let known = TYPES.iter().find(|(_, stored)| *stored == info.dtype);
        let (dtype, _) = known.ok_or_else(|| format!("tensim has no type for {}", info.dtype))?;
        let (start, end) = info.data_offsets;
        Tensor::new(*dtype, self.shape(key)?, self.data.slice(start..end))
            .ok_or_else(|| "its shape is too large".into())
    }
}

pub(super) fn encode(tensors: &[(&str, &Tensor)]) -> Result<Vec<u8>, String> {
    let stored: Vec<_> = tensors.iter().map(|&(name, tensor)| (name, widened(tensor))).collect();
    let views = stored.iter().map(|(name, tensor)| Ok((*name, view(name, tensor)?)));
    let views = views.collect::<Result<Vec<_>, String>>()?;
    safetensors::serialize(views, None).map_err(|error| error.to_string())
}

fn widened(tensor: &Tensor) -> Tensor {
    let from = tensor.dtype();
    let byte = [DType::U8, DType::I8].into_iter().find(|it| from.is_packed() && it.holds(from));
    let widened = |to| {
        Tensor::from_bits(
            to,
            tensor.shape().into(),
            tensor.bits().map(|it| num::widen(it, from, to)),
        )
    };
    byte.and_then(widened).unwrap_or_else(|| tensor.clone())
}

fn view<'a>(name: &str, tensor: &'a Tensor) -> Result<TensorView<'a>, String> {
    if name == "__metadata__" {
        return Err(format!("the format reserves the name `{name}`"));
    }
    let known = TYPES.iter().find(|(dtype, _)| *dtype == tensor.dtype());
    let (_, stored) = known.ok_or_else(|| format!("the format has no {}", tensor.dtype()))?;
    if !(tensor.bits().len() * tensor.dtype().bits() as usize).is_multiple_of(8) {
        return Err(format!("`{name}` does not fill whole bytes, as the format needs; use .npz"));
    }
    let shape = tensor.shape().iter().map(|&len| len as usize).collect();
    TensorView::new(*stored, shape, tensor.data()).map_err(|error| error.to_string())
}
