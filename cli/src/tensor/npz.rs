//! NumPy's `.npz` files: a zip archive, compressed or not, with a `.npy` file for each tensor.

use std::io::{Cursor, Read};

use bytes::Bytes;
use tensim_isa::{DType, Tensor};
use zip::result::ZipResult;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::file::Reader;
use super::npy;

/// A tensor may inflate past this size only if its file is large too, as real weights are.
const MAX_INFLATED: u64 = 1 << 30;
const MAX_RATIO: u64 = 100;

/// With the file's length.
struct Npz(ZipArchive<Cursor<Bytes>>, u64);

pub(super) fn open(bytes: Bytes) -> Result<Box<dyn Reader>, String> {
    let len = bytes.len() as u64;
    let archive = ZipArchive::new(Cursor::new(bytes)).map_err(|error| error.to_string())?;
    Ok(Box::new(Npz(archive, len)))
}

impl Reader for Npz {
    fn keys(&self) -> Option<Vec<String>> {
        let names = self.0.file_names().flatten();
        Some(names.filter_map(|name| Some(name.strip_suffix(".npy")?.to_owned())).collect())
    }

    fn read(&mut self, key: &str, wanted: DType) -> Result<Tensor, String> {
        let packed = self.1;
        let mut entry = self.0.by_name(&format!("{key}.npy")).map_err(|error| error.to_string())?;
        let (size, mut bytes) = (entry.size(), Vec::new());
        if size > MAX_INFLATED.max(packed.saturating_mul(MAX_RATIO)) {
            let most = MAX_INFLATED >> 30;
            return Err(format!("it inflates to {size} bytes, past the limit of {most} GiB"));
        }
        // Reading on to the end checks the entry's CRC.
        let read = entry.by_ref().take(size + 1).read_to_end(&mut bytes);
        read.map_err(|error| error.to_string())?;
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
