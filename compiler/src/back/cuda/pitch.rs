//! Pads the lines of buffers that Tensor Cores use.
//!
//! A warp reads 16 bytes from each of 8 lines at once. Those lie in different banks of shared memory
//! if the lines are an odd multiple of 16 bytes apart.

use tensim_isa::{Dims, row_major};

use super::fragments::roles;
use super::step::{self, Kernel, Step};
use super::storage::ALIGNMENT;
use super::task::Task;
use crate::tensor::{Program, TensorId, Tile};

/// New strides for some of a kernel's `own` buffers.
pub fn padded_strides(
    kernel: &Kernel,
    own: &[TensorId],
    program: &Program,
) -> Vec<(TensorId, Dims<i64>)> {
    let steps: Vec<_> = step::all(&kernel.body).collect();
    let tasks = || steps.iter().filter_map(|step| step.task());
    // A view or a reference relies on the layout that was declared.
    let is_named = |buffer: TensorId| {
        let mut tiles = tasks().flat_map(Task::tiles);
        let mut binds = steps.iter().filter(|step| matches!(step, Step::Bind(_)));
        tiles.all(|tile| tile.tensor == buffer || program.root(tile.tensor).0 != buffer)
            && binds.all(|bind| !bind.roots(program).contains(&buffer))
    };
    let mut padded: Vec<(TensorId, _)> = vec![];
    for (tile, dim) in tasks().filter(|task| task.uses_tensor_cores).flat_map(lines) {
        let (buffer, tensor) = (tile.tensor, &program.tensors[tile.tensor]);
        let is_free =
            own.contains(&buffer) && is_named(buffer) && padded.iter().all(|it| it.0 != buffer);
        if is_free && tensor.bytes() > 0 && tensor.strides == row_major(&tensor.shape) {
            let (unit, mut strides) =
                (ALIGNMENT / tensor.dtype.bytes_for(1), tensor.strides.clone());
            let pitch = ((strides[dim] as u64).div_ceil(unit) | 1) * unit;
            for outer in 0..=dim {
                strides[outer] = strides[outer] / tensor.strides[dim] * pitch as i64;
            }
            padded.push((buffer, strides));
        }
    }
    padded
}

/// The tiles of a product that a warp reads by lines, each with the dimension of its tensor that
/// counts the lines.
fn lines(product: &Task) -> Vec<(&Tile, usize)> {
    let along = |tile: &Tile, dim: usize| tile.dims[dim].along.map(|along| along.0);
    match roles(product) {
        // Of the two dimensions of a matrix, that is the one which comes first in memory.
        (_, rows, columns) if rows.len() == 1 => {
            let outer = |tile| Some((tile, along(tile, rows[0])?.min(along(tile, columns)?)));
            product.tiles().take(3).filter_map(outer).collect()
        }
        _ => {
            Vec::from_iter(along(product.source(1), 0).map(|filters| (product.source(1), filters)))
        }
    }
}
