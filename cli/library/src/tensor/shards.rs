//! Tensors that are spread over several `.safetensors` files, as a large model's are.
//!
//! The set is named by its index, `model.safetensors.index.json`, or by any of its shards, such as
//! `model-00001-of-00003.safetensors`.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use tensim_isa::{DType, Tensor};

use super::file::{Reader, map};
use super::safetensors;

const EXTENSION: &str = ".safetensors";
/// Shards are numbered with five digits.
const MAX_SHARDS: u32 = 99_999;

#[derive(Default)]
pub(super) struct Shards {
    /// A shard that cannot be opened matters only if one of its tensors is read.
    files: BTreeMap<PathBuf, Result<Box<dyn Reader>, String>>,
    /// The shard of each tensor.
    homes: BTreeMap<String, PathBuf>,
}

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, PathBuf>,
}

pub(super) fn is_index(path: &Path) -> bool {
    path.to_string_lossy().to_lowercase().ends_with(".index.json")
}

fn open(path: &Path) -> Result<Box<dyn Reader>, String> {
    let opened = map(path).map_err(|cause| cause.to_string()).and_then(safetensors::open);
    opened.map_err(|cause| format!("its shard {}: {cause}", path.display()))
}

/// The files of the set that `shard` is named as a part of, present or not.
fn set_of(shard: &Path) -> Option<impl Iterator<Item = PathBuf>> {
    let (head, count) =
        shard.file_name()?.to_str()?.strip_suffix(EXTENSION)?.rsplit_once("-of-")?;
    let (stem, number) = head.rsplit_once('-')?;
    let (width, last) = (number.len(), count.parse::<u32>().ok()?);
    let name = move |number| format!("{stem}-{number:0width$}-of-{count}{EXTENSION}");
    let is_numbered = number.parse::<u32>().is_ok() && last <= MAX_SHARDS;
    // Some tools count from 0.
    is_numbered.then(|| (0..=last).map(move |number| shard.with_file_name(name(number))))
}

impl Shards {
    pub fn of_index(path: &Path) -> Result<Self, String> {
        let bytes = tensim_diag::read_file(path).map_err(|cause| cause.to_string())?;
        let text = tensim_diag::decode_text(&bytes).map_err(|cause| cause.to_string())?;
        let index: Index = serde_json::from_str(&text).map_err(|cause| cause.to_string())?;
        let mut shards = Self::default();
        for (key, name) in index.weight_map {
            if !name.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir)) {
                return Err(format!("its shard {} is not inside its folder", name.display()));
            }
            let home = path.with_file_name(name);
            shards.files.entry(home.clone()).or_insert_with_key(|home| open(home));
            shards.homes.insert(key, home);
        }
        Ok(shards)
    }

    /// `None` unless `shard` is one of a set. Files that repeat a tensor's name are none: they are
    /// samples of the same inputs.
    pub fn around(shard: &Path) -> Result<Option<Self>, String> {
        let Some(set) = set_of(shard).filter(|_| shard.is_file()) else { return Ok(None) };
        let mut shards = Self::default();
        for home in set.filter(|home| home.is_file()) {
            let reader = open(&home)?;
            for key in reader.keys().into_iter().flatten() {
                if shards.homes.insert(key, home.clone()).is_some() {
                    return Ok(None);
                }
            }
            shards.files.insert(home, Ok(reader));
        }
        Ok(shards.files.contains_key(shard).then_some(shards))
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.files.keys().cloned().collect()
    }

    /// The tensors that lie in `shard` itself.
    pub fn keys_in(&self, shard: &Path) -> Vec<String> {
        self.homes.iter().filter(|(_, home)| *home == shard).map(|(key, _)| key.clone()).collect()
    }

    fn home(&self, key: &str) -> Result<&dyn Reader, String> {
        let home = self.homes.get(key).ok_or("it is not in the index")?;
        self.files[home].as_deref().map_err(String::clone)
    }
}

impl Reader for Shards {
    fn keys(&self) -> Option<Vec<String>> {
        Some(self.homes.keys().cloned().collect())
    }

    fn shape(&self, key: &str) -> Result<Vec<u64>, String> {
        self.home(key)?.shape(key)
    }

    fn read(&self, key: &str, wanted: DType) -> Result<Tensor, String> {
        self.home(key)?.read(key, wanted)
    }
}
