//! The `-D` names that say which step of a model is meant, checked before they become shapes.

use tensim_diag::Diagnostic;
use tensim_isa::DType;

use super::config::Result;
use super::families::Settings;
use crate::ImportOptions;

/// The longest context that the caches hold unasked, if each run chooses `past`.
const DEFAULT_CAPACITY: u64 = 4096;

/// The value that counts among several for one name.
pub fn last<'a>(defines: &'a [(String, String)], name: &str) -> Option<&'a str> {
    defines.iter().rfind(|(defined, _)| defined == name).map(|(_, value)| value.trim())
}

fn count(defines: &[(String, String)], name: &str, least: u64) -> Result<Option<u64>> {
    let read = |text: &str| {
        let count = text.replace('_', "").parse().ok().filter(|it| (least..1 << 48).contains(it));
        let message = format!("-D {name}={text}: expected a whole number from {least} up");
        count.ok_or_else(|| Diagnostic::error(message))
    };
    last(defines, name).map(read).transpose()
}

/// Adds `capacity` to the configuration's `settings`, and `past` unless each run is to choose it.
pub fn complete(settings: &mut Settings, options: &ImportOptions) -> Result<()> {
    let defines = &options.defines;
    for name in ["dtype", "cache_dtype", "sum_dtype"] {
        let Some(text) = last(defines, name) else { continue };
        let (dtype, may_be_scaled) = (DType::parse(text), name == "cache_dtype");
        let is_scaled = text == "fp8" || dtype == Some(DType::I8);
        if !(dtype.is_some_and(DType::is_float) || (may_be_scaled && is_scaled)) {
            let others = if may_be_scaled { ", or i8 or fp8 for a cache with scales" } else { "" };
            let message =
                format!("-D {name}={text}: expected a float type, such as f32 or bf16{others}");
            return Err(Diagnostic::error(message));
        }
    }
    count(defines, "batch", 1)?;
    let (tokens, past) = (count(defines, "tokens", 1)?.unwrap_or(1), count(defines, "past", 0)?);
    let chosen = options.arguments.iter().rfind(|(name, _)| name == "past");
    let chosen = chosen.map(|&(_, past)| past.clamp(0, 1 << 48) as u64);
    let needed = past.unwrap_or(0) + tokens;
    // Learned positions end with their table, and rotary ones go on.
    let table = count(defines, "n_positions", 1)?.or(count(&settings.0, "n_positions", 1)?);
    let trained = table.or(count(&settings.0, "max_position_embeddings", 1)?).unwrap_or(u64::MAX);
    let capacity = match (count(defines, "capacity", 1)?, chosen) {
        (Some(capacity), _) => capacity,
        (None, Some(past)) => (past + tokens).max(trained.min(DEFAULT_CAPACITY)),
        (None, None) => {
            settings.set("past", 0);
            needed
        }
    };
    settings.set("capacity", capacity);
    holds(capacity, needed)?;
    match table {
        Some(table) if capacity > table => Err(Diagnostic::error(format!(
            "{capacity} positions are more than the model's `n_positions` of {table}"
        ))),
        _ => Ok(()),
    }
}

/// Refuses a `-D capacity` of fewer positions than are `needed`.
pub fn check_capacity(defines: &[(String, String)], needed: u64) -> Result<()> {
    count(defines, "capacity", 1)?.map_or(Ok(()), |capacity| holds(capacity, needed))
}

fn holds(capacity: u64, needed: u64) -> Result<()> {
    let message = || format!("-D capacity={capacity}: the caches must hold {needed} positions");
    if capacity < needed { Err(Diagnostic::error(message())) } else { Ok(()) }
}
