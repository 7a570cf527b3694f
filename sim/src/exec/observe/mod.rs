//! What a user can learn of a run on the way. None of it changes the run.

mod log;
mod probe;
mod watch;

use std::collections::BTreeSet;

use tensim_isa::program::Named;
use tensim_isa::{Descriptor, Dims, Machine, Program, num};

pub use self::log::{Executed, Log};
pub(super) use self::probe::Prober;
pub use self::probe::{Probe, Probes, Snapshot, Trip};
pub(super) use self::watch::Watcher;
pub use self::watch::{Element, Watch, Write};
use super::memory::Memories;
use super::view::indices;

/// How many elements stand for a tensor on a line of text.
const GLIMPSE: usize = 6;

/// The first elements of a tensor, as in `[1.0, 2.0, ...]`; or the only one of a scalar.
pub(super) fn glimpse(memories: &mut Memories, machine: &Machine, tensor: &Descriptor) -> String {
    let shape: Dims<_> = tensor.shape.iter().map(|&len| len as usize).collect();
    let element = |index: Dims<usize>| {
        let place = tensor.element(index.iter().map(|&at| at as u64));
        let bits = place.check_bounds("", machine).ok().and_then(|()| memories.get(&place).ok());
        bits.map_or("?".into(), |bits| num::text(bits, tensor.dtype))
    };
    let elements = Vec::from_iter(indices(&shape).take(GLIMPSE).map(element)).join(", ");
    match tensor.elements() {
        _ if tensor.shape.is_empty() => elements,
        count if count > GLIMPSE as u64 => format!("[{elements}, ...]"),
        _ => format!("[{elements}]"),
    }
}

/// The symbols and buffers of that name, at least one. An output hides an input that shares it.
fn called(program: &Program, name: &str) -> Result<Vec<(Named, Descriptor)>, String> {
    let all = || program.named().filter_map(|named| Some((named, program.find(named)?)));
    let has_output = program.symbols.iter().any(|it| it.name == name && it.role.is_output());
    let is_hidden = |named| match named {
        Named::Symbol(at) => has_output && !program.symbols[at as usize].role.is_output(),
        Named::Buffer(_) => false,
    };
    let found = all().filter(|&(named, (known, _))| known == name && !is_hidden(named));
    let found: Vec<_> = found.map(|(named, (_, place))| (named, place)).collect();
    if !found.is_empty() {
        return Ok(found);
    }
    let names: BTreeSet<_> = all().map(|(_, (name, _))| name).collect();
    Err(match tensim_diag::nearest(name, names.iter().copied()) {
        Some(near) => format!("the program has no such tensor or buffer; did you mean `{near}`?"),
        None => {
            format!("the program has no such tensor or buffer, only {}", tensim_diag::list(names))
        }
    })
}
