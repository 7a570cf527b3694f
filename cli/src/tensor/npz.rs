//! NumPy's `.npz` files: a zip archive, compressed or not, with a `.npy` file for each tensor.

use std::io::{Cursor, Read};

use bytes::Bytes;
use tensim_isa::{DType, Tensor};
use zip::result::ZipResult;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::file::Reader;
use super::npy;

struct Npz(ZipArchive<Cursor<Bytes>>);

pub(super) fn open(bytes: Bytes) -> Result<Box<dyn Reader>, String> {
    let archive = ZipArchive::new(Cursor::new(bytes)).map_err(|error| error.to_string())?;
    Ok(Box::new(Npz(archive)))
}

impl Reader for Npz {
    fn keys(&self) -> Option<Vec<String>> {
        let names = self.0.file_names().flatten();
        Some(names.filter_map(|name| Some(name.strip_suffix(".npy")?.to_owned())).collect())
    }

    fn read(&mut self, key: &str, wanted: DType) -> Result<Tensor, String> {
        let mut entry = self.0.by_name(&format!("{key}.npy")).map_err(|error| error.to_string())?;
        let mut bytes = Vec::new();
        entry.read_to_end(&mut bytes).map_err(|error| error.to_string())?;
        npy::decode(&bytes.into(), wanted)
    }
}

pub(super) fn encode(tensors: &[(&str, &Tensor)]) -> Result<Vec<u8>, String> {
    archive(tensors).map_err(|error| error.to_string())
}

/// Uncompressed and undated, so that the same tensors always give the same bytes.
fn archive(tensors: &[(&str, &Tensor)]) -> ZipResult<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, tensor) in tensors {
        let options = SimpleFileOptions::DEFAULT
            .compression_method(CompressionMethod::Stored)
            .large_file(tensor.data().len() > i32::MAX as usize);
        zip.start_file(format!("{name}.npy"), options)?;
        npy::write(tensor, &mut zip)?;
    }
    Ok(zip.finish()?.into_inner())
}
