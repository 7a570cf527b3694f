//! The `-D` names that say which step of a model is meant, checked before they become shapes.

use tensim_diag::Diagnostic;
use tensim_isa::DType;

use super::config::Result;

/// The longest context that the caches hold unasked.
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

/// How many positions the caches hold. `settings` are the configuration's.
pub fn capacity(defines: &[(String, String)], settings: &[(String, String)]) -> Result<u64> {
    for name in ["dtype", "cache_dtype"] {
        if let Some(text) = last(defines, name)
            && !DType::parse(text).is_some_and(DType::is_float)
        {
            let message = format!("-D {name}={text}: expected a float type, such as f32 or bf16");
            return Err(Diagnostic::error(message));
        }
    }
    count(defines, "batch", 1)?;
    let (tokens, past) = (count(defines, "tokens", 1)?.unwrap_or(1), count(defines, "past", 0)?);
    let needed = past.unwrap_or(0) + tokens;
    // Learned positions end with their table, and rotary ones go on.
    let table = count(defines, "n_positions", 1)?.or(count(settings, "n_positions", 1)?);
    let trained = table.or(count(settings, "max_position_embeddings", 1)?).unwrap_or(u64::MAX);
    let default = if past.is_some() { needed } else { needed.max(trained.min(DEFAULT_CAPACITY)) };
    let capacity = count(defines, "capacity", 1)?.unwrap_or(default);
    let message = match table {
        _ if capacity < needed => {
            format!("-D capacity={capacity}: `past` and `tokens` make {needed} positions")
        }
        Some(table) if capacity > table => {
            format!("{capacity} positions are more than the model's `n_positions` of {table}")
        }
        _ => return Ok(capacity),
    };
    Err(Diagnostic::error(message))
}
