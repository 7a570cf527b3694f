//! ONNX's element types, and its tensors wherever their data lies.

use std::path::{Component, Path};

use bytes::Bytes;
use prost::Message;
use tensim_isa::{DType, Tensor, num};

use super::{Host, proto};

/// Each type's name and ours for it, by its number from 1.
const TYPES: [(&str, Option<DType>); 28] = [
    ("float", Some(DType::F32)),
    ("uint8", Some(DType::U8)),
    ("int8", Some(DType::I8)),
    ("uint16", Some(DType::U16)),
    ("int16", Some(DType::I16)),
    ("int32", Some(DType::I32)),
    ("int64", Some(DType::I64)),
    ("string", None),
    ("bool", Some(DType::Bool)),
    ("float16", Some(DType::F16)),
    ("double", Some(DType::F64)),
    ("uint32", Some(DType::U32)),
    ("uint64", None),
    ("complex64", None),
    ("complex128", None),
    ("bfloat16", Some(DType::BF16)),
    ("float8e4m3fn", Some(DType::E4M3)),
    ("float8e4m3fnuz", None),
    ("float8e5m2", Some(DType::E5M2)),
    ("float8e5m2fnuz", None),
    ("uint4", Some(DType::U4)),
    ("int4", Some(DType::I4)),
    ("float4e2m1", Some(DType::E2M1)),
    ("float8e8m0", Some(DType::E8M0)),
    ("uint2", Some(DType::U2)),
    ("int2", None),
    ("float6e2m3", Some(DType::E2M3)),
    ("float6e3m2", Some(DType::E3M2)),
];

pub(super) fn dtype(code: i64) -> Result<DType, String> {
    match usize::try_from(code).ok().and_then(|code| TYPES.get(code.checked_sub(1)?)) {
        Some((name, dtype)) => dtype.ok_or_else(|| format!("the type {name} is not supported")),
        None => Err(format!("there is no element type {code}")),
    }
}

fn code(dtype: DType) -> i32 {
    let stored = if dtype == DType::TF32 { DType::F32 } else { dtype };
    1 + TYPES.iter().position(|row| row.1 == Some(stored)).expect("ONNX has every other type")
        as i32
}

/// Reads a `.pb` file: one tensor, and its name if it has one.
pub fn read_tensor(file: Bytes) -> Result<(String, Tensor), String> {
    let tensor =
        proto::Tensor::decode(file).map_err(|cause| format!("it is no ONNX tensor: {cause}"))?;
    Ok((tensor.name.clone(), tensor.inline()?))
}

/// The contents of a `.pb` file.
pub fn write_tensor(name: &str, tensor: &Tensor) -> Vec<u8> {
    proto::Tensor::new(name, tensor).encode_to_vec()
}

impl proto::Tensor {
    pub(super) fn new(name: &str, tensor: &Tensor) -> Self {
        Self {
            dims: tensor.shape().iter().map(|&len| len as i64).collect(),
            data_type: code(tensor.dtype()),
            name: name.into(),
            raw_data: tensor.data().clone(),
            ..Self::default()
        }
    }

    pub(super) fn layout(&self) -> Result<(DType, Vec<u64>), String> {
        let shape = self.dims.iter().map(|&len| u64::try_from(len)).collect::<Result<_, _>>();
        let shape = shape.map_err(|_| format!("the shape {:?} is negative", self.dims))?;
        Ok((dtype(self.data_type.into())?, shape))
    }

    /// `None` if its data is in a file that is absent.
    pub(super) fn load(&self, host: &dyn Host) -> Result<Option<Tensor>, String> {
        if !self.is_external {
            return self.inline().map(Some);
        }
        let entry = |key| self.external_data.iter().find(|entry| entry.key == key);
        let number = |key| {
            let text = entry(key).map(|entry| &entry.value);
            text.map(|text| text.parse::<usize>().map_err(|_| format!("its {key} is `{text}`")))
        };
        let location = &entry("location").ok_or("its external data has no location")?.value;
        let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if location.is_empty() || !Path::new(location).components().all(is_inside) {
            return Err(format!("`{location}` is not inside the model's folder"));
        }
        let Some(file) = host.file(location)? else { return Ok(None) };
        let start = number("offset").transpose()?.unwrap_or(0);
        // Without a length, or with one of 0, the type and the shape give it.
        let (dtype, shape) = self.layout()?;
        let bytes = dtype.bytes_of(&shape);
        let length = number("length").transpose()?.filter(|&length| length > 0);
        let end = start.saturating_add(length.unwrap_or(bytes.try_into().unwrap_or(usize::MAX)));
        if end > file.len() {
            let size = file.len();
            return Err(format!("`{location}` has {size} bytes, but the data reaches byte {end}"));
        }
        self.with_data(file.slice(start..end)).map(Some)
    }

    fn inline(&self) -> Result<Tensor, String> {
        let (dtype, _) = self.layout()?;
        if self.is_external {
            return Err("its data is in another file".into());
        } else if !self.raw_data.is_empty() {
            return self.with_data(self.raw_data.clone());
        }
        let data: Vec<u8> = match dtype {
            DType::F32 => self.float_data.iter().flat_map(|x| x.to_le_bytes()).collect(),
            DType::F64 => self.double_data.iter().flat_map(|x| x.to_le_bytes()).collect(),
            DType::I64 => self.int64_data.iter().flat_map(|x| x.to_le_bytes()).collect(),
            DType::U32 => self.uint64_data.iter().flat_map(|&x| (x as u32).to_le_bytes()).collect(),
            // An entry holds one float of six bits, or else a whole byte of packed elements.
            DType::E2M3 | DType::E3M2 => {
                num::packed(dtype, self.int32_data.iter().map(|&x| x as u8).collect())
            }
            _ if dtype.is_packed() => self.int32_data.iter().map(|&x| x as u8).collect(),
            _ => {
                let size = dtype.bytes_for(1) as usize;
                let bytes = |&x: &i32| num::wrap(x.into(), dtype).to_le_bytes().into_iter();
                self.int32_data.iter().flat_map(|x| bytes(x).take(size)).collect()
            }
        };
        self.with_data(data.into())
    }

    fn with_data(&self, data: Bytes) -> Result<Tensor, String> {
        let ((dtype, shape), size) = (self.layout()?, data.len());
        if dtype == DType::Bool && data.iter().any(|&byte| byte > 1) {
            return Err("a bool is neither 0 nor 1".into());
        }
        Tensor::new(dtype, shape, data)
            .ok_or_else(|| format!("{size} bytes are not the size of {dtype}{:?}", self.dims))
    }
}
