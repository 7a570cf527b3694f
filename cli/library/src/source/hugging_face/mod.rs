//! Hugging Face language models: a `config.json` sets the params of an architecture in the array
//! language, and the safetensors beside it fill that program's `learned` arrays.

mod config;
mod families;
mod other_keys;
mod step;
mod weights;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tensim_compiler::array::{Program, Role};
use tensim_compiler::front::arr::{Architecture, parse_architecture};
use tensim_diag::{Diagnostic, FileId, Sources};

use self::config::Config;
use self::families::{FAMILIES, Family, Settings};
pub(crate) use self::step::check_capacity;
use self::weights::Checkpoint;
use super::{Content, Importer};
use crate::text::list;
use crate::{Error, Result};

const CONFIG: &str = "config.json";

/// The `-D` that names a program to use in place of the model's own architecture.
const ARCHITECTURE: &str = "architecture";
/// The `-D` that leaves the weights unread. An architecture may have a `param` of this name.
const TIMING_ONLY: &str = "timing_only";

/// What a source keeps of the model that it is a step of.
pub(crate) struct Model {
    pub architecture: FileId,
    pub has_weights: bool,
    /// Its weights were not asked for.
    pub is_for_timing: bool,
    /// That, or it is a configuration alone, with no weights to miss.
    pub is_bare: bool,
}

/// The file that a model's path stands for.
pub fn config_of(path: &Path) -> PathBuf {
    if path.is_dir() { path.join(CONFIG) } else { path.to_owned() }
}

/// Whether a file that nobody has named is a model's configuration, and not some other tool's.
pub fn is_config(path: &Path) -> bool {
    let text = || tensim_diag::decode_text(&tensim_diag::read_file(path).ok()?).ok();
    path.ends_with(CONFIG) && text().is_some_and(|text| text.contains("\"model_type\""))
}

pub(super) fn import(importer: &mut Importer, bytes: Bytes) -> Result<Content> {
    let Importer { path, options, sources, warnings, .. } = importer;
    let config = config_of(path);
    let text = tensim_diag::decode_text(&bytes).map_err(|cause| Error::reading(&config, cause))?;
    let file = sources.add(config.display().to_string(), &text);
    sources.paths.extend(path.is_dir().then(|| config.clone()));

    let own = step::last(&options.defines, ARCHITECTURE);
    let (family, mut settings) = read(sources, file, own.is_some(), warnings)
        .map_err(|error| Error::located(error, sources))?;
    let architecture = match (own, family) {
        (Some(path), _) => sources.read(Path::new(path)).map_err(Error::unlocated)?,
        (None, family) => {
            let (name, text) = family.expect("only a known model has no other").architecture;
            sources.add(format!("<{name}>"), text)
        }
    };
    let timing_only = match step::last(&options.defines, TIMING_ONLY) {
        None | Some("false") => options.timing_only,
        Some("true") => true,
        Some(other) => {
            return Err(Error::input(format!("-D {TIMING_ONLY}={other}: expected true or false")));
        }
    };
    let weights = weights::find(&config).filter(|_| !timing_only);
    settings.set(TIMING_ONLY, weights.is_none());
    step::complete(&mut settings, options).map_err(Error::unlocated)?;

    let mut defines = options.defines.clone();
    defines.retain(|(name, _)| ![ARCHITECTURE, TIMING_ONLY].contains(&name.as_str()));
    let Architecture { mut program, learned } =
        parse_architecture(sources, architecture, &defines, &settings.0)
            .map_err(|errors| Error::located(errors, sources))?;
    let mut checkpoint = weights.as_deref().map(Checkpoint::open).transpose()?;
    fill(&mut program, &learned, checkpoint.as_mut())?;

    let is_folder = path.is_dir();
    if let Some(checkpoint) = &checkpoint {
        sources.paths.extend(checkpoint.files());
        warnings.extend(checkpoint.unused());
        if family.is_some_and(|family| family.model_type == "mixtral") {
            let message = "with values, each expert has room for every token, and costs as if it got them all";
            let help = "`--timing-only` counts only the tokens that each expert gets";
            warnings.push(Diagnostic::warning(message).help(help));
        }
    } else if is_folder && !timing_only {
        let message =
            format!("{} has no model.safetensors, so it can only be timed", path.display());
        warnings.push(Diagnostic::warning(message).help("weights in other formats are not read"));
    }
    let has_weights = checkpoint.is_some();
    let is_bare = !has_weights && (timing_only || !is_folder);
    importer.model = Some(Model { architecture, has_weights, is_for_timing: timing_only, is_bare });
    Ok(Content::Array(program))
}

/// The model's family, and the params that its keys set. An architecture of the user's `own` may be
/// of no family, and then each key that holds a number or a flag sets the param of its name.
fn read(
    sources: &Sources,
    file: FileId,
    own: bool,
    warnings: &mut Vec<Diagnostic>,
) -> config::Result<(Option<&'static Family>, Settings)> {
    let (mut config, mut settings) = (Config::read(sources, file)?, Settings::default());
    let Some(model_type) = config.text("model_type")? else {
        let help = "a .json source is the config.json of a Hugging Face model";
        return Err(config.missing("model_type").help(help));
    };
    settings.0.push(("dtype".into(), families::dtype(&mut config)?.to_string()));
    if own {
        let plain = config.remaining().filter(|(_, it)| it.is_number() || it.is_boolean());
        settings.0.extend(plain.map(|(key, value)| (key.into(), value.to_string())));
    }
    let Some(family) = FAMILIES.iter().find(|family| family.model_type == model_type) else {
        let known = list(FAMILIES.iter().map(|family| family.model_type));
        let lacking = config.error("model_type", format!("is `{model_type}`, which tensim lacks"));
        let lacking = lacking.help(format!("it has {known}"));
        let help = format!("`-D {ARCHITECTURE}=FILE.arr` runs a model with a program of your own");
        return if own { Ok((None, settings)) } else { Err(lacking.help(help)) };
    };
    let classes = config.take("architectures", "a list of names", |it| it.as_array().cloned())?;
    // The first Llama checkpoints have `LLaMAForCausalLM`.
    let is_own = |it: &serde_json::Value| {
        it.as_str().is_some_and(|it| it.eq_ignore_ascii_case(family.class))
    };
    if let Some(classes @ [first, ..]) = classes.as_deref()
        && !own
        && !classes.iter().any(is_own)
    {
        let problem = format!("has {first}, but tensim's `{model_type}` is `{}`", family.class);
        return Err(config.error("architectures", problem));
    }
    (family.read)(&mut config, &mut settings)?;
    if !own {
        warnings.extend(other_keys::judge(&config, &model_type)?);
    }
    Ok((Some(family), settings))
}

/// Turns the inputs that are `learned` into constants, whose values are absent without a checkpoint.
fn fill(
    program: &mut Program,
    learned: &[String],
    mut checkpoint: Option<&mut Checkpoint>,
) -> Result<()> {
    let learned = BTreeSet::from_iter(learned);
    let reads = program.statements().flat_map(|statement| statement.op.reads());
    let read: BTreeSet<_> = reads.map(|view| view.array).collect();
    for (id, array) in program.arrays.iter_mut() {
        if matches!(array.role, Role::Input { .. }) && learned.contains(&array.name) {
            match &mut checkpoint {
                Some(checkpoint) => checkpoint.fill(array)?,
                None if read.contains(&id) => array.role = Role::Constant(None),
                // An expert that no token chose still takes its DRAM, which an idle constant would not.
                None => {}
            }
        }
    }
    Ok(())
}
