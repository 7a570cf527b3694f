//! Presets, machine files and overrides.
//!
//! A machine is a stack of YAML layers, merged from the bottom up. At the bottom of every stack lie
//! the keys of `typical`, so a file keeps opening when a later release adds a key.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use tensim_diag::{Diagnostic, FileId, Severity, Sources, check_decoded, nearest};

use super::{Device, Machine};
use crate::yaml::{self, KeyError, Tree};

/// The version of machine files that this release writes, and the newest that it reads.
const FORMAT: u64 = 1;
const MAX_EXTENDS: usize = 64;
/// The keys under `dram` that describe one device, and so are not inherited by another.
const DEVICE_KEYS: [&str; 6] = ["bandwidth", "caches", "latency", "links", "outstanding", "params"];
/// The scratchpads that `null` takes away.
const OPTIONAL_SCRATCHPADS: [&str; 2] = ["sb", "nbout"];
/// The keys that every release writes. Only a file that tensim wrote is likely to list them all.
const ALWAYS_WRITTEN: [&str; 10] =
    ["clock", "nbin", "sb", "nbout", "core", "matrix", "vector", "convert", "dram", "energy"];

/// A machine, and the warnings about its file.
pub type Loaded = (Machine, Vec<Diagnostic>);

/// A machine that ships with tensim.
#[derive(Clone, Copy, Debug)]
pub struct Preset {
    pub name: &'static str,
    /// Its file, whose comments give its sources.
    pub text: &'static str,
}

macro_rules! presets {
    ($($name:literal),*) => {
        &[$(Preset { name: $name, text: include_str!(concat!("presets/", $name, ".yaml")) }),*]
    };
}

/// The first is the default.
pub const PRESETS: &[Preset] = presets!(
    "typical",
    "diannao",
    "gemmini",
    "tpu-v1",
    "tpu-v3",
    "tpu-v6e",
    "tensor-core",
    "nvdla",
    "mesh-64"
);

impl Preset {
    fn find(name: &str) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| preset.name == name)
    }

    /// What it models, in one line.
    pub fn summary(&self) -> &'static str {
        self.text.lines().next().unwrap_or_default().trim_start_matches("# ")
    }

    fn tree(&self) -> Tree {
        Tree::parse(self.text).expect("presets are tested")
    }
}

impl Default for Machine {
    fn default() -> Self {
        PRESETS[0].tree().decode().expect("presets are tested")
    }
}

impl Machine {
    pub fn preset(name: &str) -> Option<Self> {
        Some(
            Stack::preset(Preset::find(name)?)
                .resolve(&Sources::default())
                .expect("presets are tested"),
        )
    }

    /// Loads the preset called `name`, or else the file at that path.
    pub fn load(name: &str, sources: &mut Sources) -> Result<Loaded, Diagnostic> {
        Stack::named(name, Path::new(""), sources, &mut Vec::new())?.load(sources)
    }

    /// Loads a machine file whose text is at hand. `extends` is relative to the file's name.
    pub fn read(file: FileId, sources: &mut Sources) -> Result<Loaded, Diagnostic> {
        Stack::file(file, sources, &mut Vec::new())?.load(sources)
    }

    /// This machine with overrides such as `nbin.size=64KiB`. Of two for one key, the later wins.
    /// One that has no effect is an error.
    pub fn with(&self, overrides: &[impl AsRef<str>]) -> Result<Self, Diagnostic> {
        let (machine, idle) = self.assign(overrides)?;
        idle.into_iter().flatten().next().map_or(Ok(machine), Err)
    }

    /// As [`Self::with`], but beside the machine, each override's error if it has no effect.
    pub fn assign(
        &self,
        overrides: &[impl AsRef<str>],
    ) -> Result<(Self, Vec<Option<Diagnostic>>), Diagnostic> {
        let (stack, sources) = (Stack::over(self, overrides)?, Sources::default());
        let machine = stack.resolve(&sources)?;
        let idle = stack.layers.iter().map(|layer| layer.idle(&machine, &sources).next()).collect();
        Ok((machine, idle))
    }

    /// Refuses an override that no machine could take: an unknown key, or the wrong kind of value.
    /// One that is merely out of range passes, since other overrides may bring it in.
    pub fn check_spelling(&self, assignment: &str) -> Result<(), Diagnostic> {
        Stack::over(self, &[assignment])?.decode(&Sources::default(), |_| Ok(())).map(drop)
    }

    /// A machine file with every key, which loads as this machine.
    pub fn to_yaml(&self) -> String {
        format!("format: {FORMAT}\n{}", yaml::write(self))
    }
}

/// Where a layer was written.
enum Origin {
    Preset,
    File(FileId),
    Assignment(String),
}

struct Layer {
    tree: Tree,
    origin: Origin,
    /// The keys that it deletes, but that no lower layer had.
    absent: Vec<Vec<String>>,
}

impl Layer {
    fn new(tree: Tree, origin: Origin) -> Self {
        Self { tree, origin, absent: Vec::new() }
    }

    fn assignment(text: &str) -> Result<Self, Diagnostic> {
        let refuse = |cause: &str| Diagnostic::error(format!("cannot set `{text}`: {cause}"));
        let (key, value) = text.split_once('=').unwrap_or((text, ""));
        let key: Vec<&str> = key.split('.').map(str::trim).collect();
        if value.trim().is_empty() || key.contains(&"") || key.len() > yaml::MAX_NESTING {
            return Err(refuse("expected KEY=VALUE, as in `nbin.size=64KiB`"));
        }
        let value = Tree::parse(value).map_err(|(cause, _)| refuse(&cause))?;
        Ok(Self::new(value.under(&key), Origin::Assignment(text.into())))
    }

    /// An error for each key that it sets, but that has no effect on `machine`.
    fn idle(&self, machine: &Machine, sources: &Sources) -> impl Iterator<Item = Diagnostic> {
        let keys = machine.idle_keys().into_iter();
        let errors = keys.map(|(key, why)| KeyError::new(&key, format!("has no effect: {why}")));
        let mut errors: Vec<_> =
            errors.filter(|error| self.tree.get(&error.key).is_some()).collect();
        // A table of a device's timings may well hold more than the fast model reads.
        let is_param = |error: &KeyError| error.key[1] == "params";
        let params = self.tree.get(&["dram", "params"]).unwrap_or_default();
        if params.names().count() > errors.iter().filter(|error| is_param(error)).count() {
            errors.retain(|error| !is_param(error));
        }
        errors.into_iter().map(|error| self.blame(error, sources))
    }

    fn blame(&self, error: KeyError, sources: &Sources) -> Diagnostic {
        match &self.origin {
            Origin::Preset => error.diagnostic,
            Origin::File(file) => error.within(sources, *file),
            Origin::Assignment(text) => {
                let message = format!("cannot set `{text}`: {}", error.diagnostic.message);
                Diagnostic { message, ..error.diagnostic }
            }
        }
    }
}

type Check = fn(&Machine) -> Result<(), KeyError>;

struct Stack {
    merged: Tree,
    /// Kept so that an error can be traced to the layer that caused it.
    layers: Vec<Layer>,
}

impl Stack {
    /// Starts from a layer that extends nothing. If it lists the matrix unit's types, it lists all.
    fn root(layer: Layer) -> Self {
        let mut merged = PRESETS[0].tree();
        if layer.tree.depth_of(&["matrix", "rate"]) == 2 {
            merged.remove(&["matrix", "rate"]);
        }
        let mut stack = Self { merged, layers: Vec::new() };
        stack.push(vec![layer]);
        stack
    }

    fn over(machine: &Machine, overrides: &[impl AsRef<str>]) -> Result<Self, Diagnostic> {
        let layers = overrides.iter().map(|text| Layer::assignment(text.as_ref()));
        let mut stack = Self { merged: Tree::of(machine), layers: vec![] };
        stack.push(layers.collect::<Result<_, _>>()?);
        Ok(stack)
    }

    fn preset(preset: &Preset) -> Self {
        Self::root(Layer::new(preset.tree(), Origin::Preset))
    }

    /// `chain` holds the files that extend this one.
    fn named(
        name: &str,
        folder: &Path,
        sources: &mut Sources,
        chain: &mut Vec<PathBuf>,
    ) -> Result<Self, Diagnostic> {
        if let Some(preset) = Preset::find(name) {
            return Ok(Self::preset(preset));
        }
        let path = folder.join(name);
        if !path.exists() {
            let names: Vec<_> = PRESETS.iter().map(|preset| preset.name).collect();
            let message = format!("`{}` is neither a machine file nor a preset", path.display());
            let presets = format!("the presets are {}", names.join(", "));
            return Err(Diagnostic::error(message).suggest(name, names).help(presets));
        }
        let identity = path.canonicalize().unwrap_or_else(|_| path.clone());
        if chain.contains(&identity) {
            return Err(Diagnostic::error(format!("{} extends itself", path.display())));
        }
        if chain.len() == MAX_EXTENDS {
            return Err(Diagnostic::error(format!("`extends` nests more than {MAX_EXTENDS} deep")));
        }
        chain.push(identity);
        Self::file(sources.read(&path)?, sources, chain)
    }

    fn file(
        file: FileId,
        sources: &mut Sources,
        chain: &mut Vec<PathBuf>,
    ) -> Result<Self, Diagnostic> {
        let path = PathBuf::from(&sources.get(file).name);
        let mut tree = Tree::read(sources, file)?;
        tree.check_filled(sources, file)?;
        let base = take_header(&mut tree).map_err(|error| error.within(sources, file))?;
        if tree.depth_of(&["name"]) == 0 {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            tree.merge(&Tree::of(&stem).under(&["name"]));
        } else if let Some(Ok(name)) = tree.get(&["name"]).map(|it| it.decode::<String>()) {
            check_decoded(&name)
                .map_err(|error| error.at(yaml::locate(sources, file, &["name"])))?;
        }
        let layer = Layer::new(tree, Origin::File(file));
        let Some(base) = base else { return Ok(Self::root(layer)) };
        let folder = path.parent().unwrap_or(Path::new(""));
        let mut stack = Self::named(&base, folder, sources, chain).map_err(|error| {
            if error.labels.is_empty() {
                error.at(yaml::locate(sources, file, &["extends"]))
            } else {
                error
            }
        })?;
        stack.push(vec![layer]);
        Ok(stack)
    }

    /// Adds layers that were written together.
    fn push(&mut self, mut layers: Vec<Layer>) {
        let device = |tree: &Tree| tree.get(&["dram", "device"])?.decode::<Device>().ok();
        let chosen = layers.iter().rev().find_map(|layer| device(&layer.tree));
        if chosen.is_some() && chosen != device(&self.merged) {
            for key in DEVICE_KEYS {
                self.merged.remove(&["dram", key]);
            }
        }
        for layer in &mut layers {
            layer.absent = self.merged.merge(&layer.tree);
        }
        self.layers.append(&mut layers);
        self.inherit_widths();
    }

    /// A scratchpad that is put back needs only a size: its operands keep the width of NBin.
    fn inherit_widths(&mut self) {
        let Some(width) = self.merged.get(&["nbin", "width"]) else { return };
        for name in OPTIONAL_SCRATCHPADS {
            let has = |key| self.merged.get(&[name, key]).is_some();
            if has("size") && !has("width") {
                self.merged.merge(&width.clone().under(&[name, "width"]));
            }
        }
    }

    /// A stored file must keep opening, so there a key without effect is only a warning. A file
    /// that lists every key, as those that tensim writes do, has chosen none of them.
    fn load(&self, sources: &Sources) -> Result<Loaded, Diagnostic> {
        let machine = self.resolve(sources)?;
        let is_complete =
            |layer: &Layer| ALWAYS_WRITTEN.iter().all(|key| layer.tree.depth_of(&[key]) == 1);
        let last = self
            .layers
            .last()
            .filter(|it| matches!(it.origin, Origin::File(_)) && !is_complete(it));
        let idle = last.into_iter().flat_map(|layer| layer.idle(&machine, sources));
        let warnings =
            idle.map(|error| Diagnostic { severity: Severity::Warning, ..error }).collect();
        Ok((machine, warnings))
    }

    fn resolve(&self, sources: &Sources) -> Result<Machine, Diagnostic> {
        self.decode(sources, Machine::check_keys)
    }

    fn decode(&self, sources: &Sources, check: Check) -> Result<Machine, Diagnostic> {
        let checked = |machine| check(&machine).map(|()| machine);
        let machine = self.merged.decode().and_then(checked).map_err(|error| {
            let error = self.explain(error);
            match self.layers.iter().max_by_key(|layer| layer.tree.depth_of(&error.key)) {
                Some(layer) => layer.blame(error, sources),
                None => error.diagnostic,
            }
        })?;
        // Deleting what is not there is harmless, unless the key is misspelt.
        for layer in &self.layers {
            for key in &layer.absent {
                let mut probe = self.merged.clone();
                probe.merge(&Tree::of(&0).under(key));
                if let Err(error @ KeyError { unknown: true, .. }) = probe.decode::<Machine>() {
                    return Err(layer.blame(error, sources));
                }
            }
        }
        Ok(machine)
    }

    /// Adds help to an error that comes from taking a scratchpad away.
    fn explain(&self, mut error: KeyError) -> KeyError {
        let key = Vec::from_iter(error.key.iter().map(String::as_str));
        let is_missing = self.merged.get(&key).is_none();
        error.diagnostic.help.extend(match key[..] {
            ["nbin"] if is_missing => Some("only `sb` and `nbout` can be absent".into()),
            [name, "size"] if is_missing && OPTIONAL_SCRATCHPADS.contains(&name) => {
                Some(format!("without a size there is no {name}, and its operands lie in nbin"))
            }
            _ => None,
        });
        error
    }
}

/// Removes the keys that describe the file and not the machine, and returns what it extends.
fn take_header(tree: &mut Tree) -> Result<Option<String>, KeyError> {
    fn take<T: DeserializeOwned>(
        tree: &mut Tree,
        key: &str,
        what: &str,
    ) -> Result<Option<T>, KeyError> {
        let value = tree.remove(&[key]).map(|value| value.decode());
        value.transpose().map_err(|_| KeyError::new(key, format!("must be {what}")))
    }
    if tree.names().next().is_none() {
        let diagnostic = Diagnostic::error("expected keys, as in `extends: typical`");
        return Err(KeyError { key: [].into(), unknown: false, diagnostic });
    }
    match take(tree, "format", "a version number")? {
        None | Some(1..=FORMAT) => {}
        Some(format) => {
            let problem = format!("is {format}, but the newest that this tensim reads is {FORMAT}");
            return Err(KeyError::new("format", problem));
        }
    }
    let base = take(tree, "extends", "a preset's name or a file's path")?;
    let header = ["extends", "format"];
    match tree.names().find(|name| nearest(name, header).is_some()) {
        Some(slip) => {
            let diagnostic =
                Diagnostic::error(format!("unknown key `{slip}`")).suggest(slip, header);
            Err(KeyError { key: [slip.into()].into(), unknown: true, diagnostic })
        }
        None => Ok(base),
    }
}
