//! Gives a program's `learned` arrays the values in a model's safetensors.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tensim_compiler::array::{Array, Role};
use tensim_diag::Diagnostic;
use tensim_isa::{DType, Round, Tensor, num};

use crate::tensor::TensorFile;
use crate::text::{has_extension, list};
use crate::{Error, Result};

/// A checkpoint of a whole language model has one of these before all but `lm_head`.
const PREFIXES: [&str; 2] = ["model.", "transformer."];

/// Tensors that checkpoints hold beside the weights: masks, frequencies, and a tied head's copy.
const SPARE: [&str; 4] =
    [".attn.bias", ".attn.masked_bias", "rotary_emb.inv_freq", "lm_head.weight"];

/// The weights beside a configuration: one file, an index, or the first of some shards.
pub fn find(config: &Path) -> Option<PathBuf> {
    let named = ["model.safetensors", "model.safetensors.index.json"];
    // A link to nothing is found too, and fails when it is opened.
    let mut named = named.into_iter().map(|name| config.with_file_name(name));
    named.find(|path| path.symlink_metadata().is_ok()).or_else(|| {
        let files = config.with_file_name(".").read_dir().ok()?.flatten();
        let shards = files.filter(|it| it.file_name().to_string_lossy().starts_with("model-"));
        let shards = shards.map(|it| config.with_file_name(it.file_name()));
        shards.filter(|path| has_extension(path, "safetensors")).min()
    })
}

pub struct Checkpoint {
    file: TensorFile,
    /// Each tensor's key, by its name without a prefix.
    keys: BTreeMap<String, String>,
    used: BTreeSet<String>,
}

impl Checkpoint {
    pub fn open(path: &Path) -> Result<Self> {
        let file = TensorFile::open_with_other_shards(path)?;
        let keys = file.keys().into_iter().flatten().map(|key| (bare(key).into(), key.clone()));
        Ok(Self { keys: keys.collect(), file, used: BTreeSet::new() })
    }

    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.file.shards().chain([self.file.path()]).map(Path::to_owned)
    }

    /// Makes `array` a constant. It shares the file's mapping if the types agree.
    pub fn fill(&mut self, array: &mut Array) -> Result<()> {
        let (name, path) = (bare(&array.name), self.file.path().display());
        let Some(key) = self.keys.get(name) else {
            let error = Diagnostic::error(format!("{path} has no tensor `{name}`"));
            let help = "config.json and the `-D` flags must describe the model that it holds";
            return Err(Error::unlocated(error.help(help)));
        };
        let stored = self.file.read(key, Some(key), array.dtype)?;
        let (found, wanted) = (crate::Tensor(stored.clone()), &array.shape[..]);
        if stored.shape() != wanted {
            let message = format!(
                "`{key}` in {path} is {found:?}, but the configuration makes it {wanted:?}"
            );
            return Err(Error::input(message));
        }
        let data = cast(&stored, array.dtype).map_err(|problem| {
            Error::input(format!("`{key}` in {path} is {found:?}, and {problem} {}", array.dtype))
        })?;
        array.role = Role::Constant(Some(data));
        self.used.insert(name.into());
        Ok(())
    }

    /// A warning, if some weights have had no use.
    pub fn unused(&self) -> Option<Diagnostic> {
        let is_spare = |name: &str| SPARE.iter().any(|it| name.ends_with(it));
        let unused = self.keys.iter().filter(|it| !self.used.contains(it.0) && !is_spare(it.0));
        let unused: Vec<_> = unused.map(|(_, key)| key).collect();
        let message =
            format!("the model does not use {} in {}", list(&unused), self.file.path().display());
        (!unused.is_empty()).then(|| Diagnostic::warning(message))
    }
}

fn bare(name: &str) -> &str {
    PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
}

/// Rounds floats to the nearest, as PyTorch does. A problem is completed by the type's name.
fn cast(stored: &Tensor, to: DType) -> Result<Bytes, &'static str> {
    let from = stored.dtype();
    if from == to {
        return Ok(stored.data().clone());
    } else if !from.is_float() || from.bits() < 16 || !to.is_float() {
        return Err("without its scales cannot be read as");
    }
    let convert = |bits| num::convert(bits, from, to, Round::Even, false);
    let mut data = Vec::with_capacity(to.bytes_of(stored.shape()) as usize);
    if (from, to) == (DType::BF16, DType::F32) {
        data.extend(stored.data().as_chunks().0.iter().flat_map(|&[low, high]| [0, 0, low, high]));
    } else if from.bits() == 16 && stored.bits().len() > 1 << 16 {
        let table: Vec<u64> = (0..1 << 16).map(convert).collect();
        stored.bits().for_each(|bits| num::push(&mut data, table[bits as usize], to));
    } else {
        stored.bits().for_each(|bits| num::push(&mut data, convert(bits), to));
    }
    if !to.holds(from) && !num::all_finite(&data, to) && num::all_finite(stored.data(), from) {
        return Err("has values that are too large for");
    }
    Ok(data.into())
}
