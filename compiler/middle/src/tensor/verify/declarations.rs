//! What each tensor must be, whatever uses it.

use tensim_diag::Diagnostic;
use tensim_isa::{Descriptor, row_major};

use super::Checked;
use crate::tensor::query::error_at;
use crate::tensor::{Program, Storage, Tensor, TensorId, Tile};

pub(super) fn check(program: &Program) -> Vec<Diagnostic> {
    let error = |(id, tensor): (TensorId, &Tensor)| {
        let problem = problem(program, id)?;
        Some(error_at(format!("`{}` {problem}", tensor.name), program.spans[id]))
    };
    program.tensors.iter().filter_map(error).collect()
}

fn problem(program: &Program, id: TensorId) -> Option<String> {
    let tensor = &program.tensors[id];
    let layout = tensor.layout();
    let varying = || tensor.shape.iter().zip(&tensor.strides).filter(|dim| *dim.0 > 1);
    if let Some(within) = tensor.within() {
        let Some(host) = program.host_of(id).map(|host| &program.tensors[host]) else {
            return Some(format!("lies within `{within}`, which is not an output"));
        };
        let mut earlier = program.tensors.iter().take_while(|(other, _)| *other != id);
        if (tensor.dtype, tensor.shape.len()) != (host.dtype, host.shape.len())
            || tensor.shape.iter().zip(&host.shape).any(|(own, outer)| own > outer)
        {
            return Some(format!(
                "does not fit within `{within}` ({}{:?})",
                host.dtype, host.shape
            ));
        } else if let Some((_, other)) = earlier.find(|(_, other)| other.within() == Some(within)) {
            return Some(format!("cannot lie within `{within}`, where `{}` does", other.name));
        }
    }
    let problem = match tensor.storage {
        _ if tensor.shape.len() != tensor.strides.len() => "needs a stride for each dimension",
        _ if !layout.is_addressable() => "reaches too far",
        _ if layout.is_empty() => return None,
        Storage::Symbol(_) if !same_strides(tensor, &row_major(&tensor.shape)) => {
            "is not row-major"
        }
        Storage::Buffer { .. } if varying().any(|dim| *dim.1 < 0) => "has a negative stride",
        Storage::Buffer { .. } if layout.overlaps_itself() => {
            "overlaps itself: each stride must clear all the smaller ones"
        }
        Storage::View { offset, .. } => {
            let (root, start) = program.root(id);
            if start % i64::from(tensor.dtype.bits().min(8)) != 0 {
                return Some(format!("starts at bit {start}, where no {} does", tensor.dtype));
            }
            let span = Descriptor { bit: (start & 7) as u8, ..layout.clone() }.span();
            let root = &program.tensors[root];
            let reach =
                |end: u64| i128::from(end) - i128::from(layout.address) + i128::from(start >> 3);
            let (from, to, size) = (reach(span.start), reach(span.end), root.bytes());
            return (from < 0 || to > size.into() || offset.unsigned_abs() >= 1 << 59)
                .then(|| format!("spans bytes {from}..{to} of `{}`, which has {size}", root.name));
        }
        _ => return None,
    };
    Some(problem.into())
}

fn same_strides(tensor: &Tensor, strides: &[i64]) -> bool {
    let mut dims = tensor.shape.iter().zip(&tensor.strides).zip(strides);
    dims.all(|((&len, own), other)| len <= 1 || own == other)
}

pub(super) fn can_bind(program: &Program, reference: TensorId, tile: &Tile) -> Checked {
    let [own, target] = [reference, tile.tensor].map(|id| &program.tensors[id]);
    let [memory, other] = [reference, tile.tensor].map(|id| program.memory(id));
    let lens = tile.dims.iter().map(|dim| dim.len.constant());
    let (name, strides) = (&own.name, program.strides(tile));
    Err(if !program.is_reference(reference) {
        format!("`{name}` is not a reference: only those that `ref` declares can be bound")
    } else if own.dtype.is_packed() {
        format!("`{name}` cannot stand for {}: a reference holds the address of a byte", own.dtype)
    } else if target.dtype != program.tensors[program.root(tile.tensor).0].dtype {
        // Alias analysis trusts a reference's type.
        format!("`{name}` cannot stand for `{}`, which views another type", target.name)
    } else if (own.dtype, memory) != (target.dtype, other) {
        format!("`{name}` stands for {} in {memory}, not {} in {other}", own.dtype, target.dtype)
    } else if !lens.eq(own.shape.iter().map(|&len| Some(len as i64))) {
        format!("`{name}` stands for tiles of shape {:?}, and this is not one", own.shape)
    } else if !same_strides(own, &strides) {
        format!("`{name}` stands for tiles with strides {:?}, not {strides:?}", own.strides)
    } else {
        return Ok(());
    })
}
