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

impl Npz {
    /// At most `limit` bytes of a tensor's file.
    fn inflate(&self, key: &str, limit: u64) -> Result<Vec<u8>, String> {
        // A clone shares the archive's bytes and its index.
        let (mut archive, packed) = (self.0.clone(), self.1);
        let entry = archive.by_name(&format!("{key}.npy")).map_err(|error| error.to_string())?;
        let (size, mut bytes) = (entry.size(), Vec::new());
        if size > MAX_INFLATED.max(packed.saturating_mul(MAX_RATIO)) {
            let most = MAX_INFLATED >> 30;
            return Err(format!("it inflates to {size} bytes, past the limit of {most} GiB"));
        }
        // Reading on to the end checks the entry's CRC.
        let read = entry.take(limit.min(size + 1)).read_to_end(&mut bytes);
        read.map(|_| bytes).map_err(|error| error.to_string())
    }
}

impl Reader for Npz {
    fn keys(&self) -> Option<Vec<String>> {
        let names = self.0.file_names().flatten();
        Some(names.filter_map(|name| Some(name.strip_suffix(".npy")?.to_owned())).collect())
    }

    fn shape(&self, key: &str) -> Result<Vec<u64>, String> {
        npy::shape(&self.inflate(key, npy::HEAD_BYTES)?)
    }

    fn read(&self, key: &str, wanted: DType) -> Result<Tensor, String> {
        npy::decode(&self.inflate(key, u64::MAX)?.into(), wanted)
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
