//! Lays a constant out again, tile after tile, so that each load of it is one contiguous run.

use tensim_isa::{Dims, row_major};

/// A constant's elements, as a load sees them.
pub struct Source<'a> {
    pub data: &'a [u8],
    pub element: usize,
    pub offset: i64,
    pub shape: &'a [u64],
    pub strides: &'a [i64],
}

/// The blocked shape: how many tiles there are, then a tile's shape. Tiles are counted in the
/// row-major order of the `cut` dimensions.
pub fn blocked_shape(shape: &[u64], tile: &[u64], cut: &[usize]) -> Vec<u64> {
    [&[tile_counts(shape, tile, cut).iter().product()], tile].concat()
}

/// How many tiles lie along each of the `cut` dimensions.
pub fn tile_counts(shape: &[u64], tile: &[u64], cut: &[usize]) -> Dims<u64> {
    cut.iter().map(|&dim| shape[dim].div_ceil(tile[dim])).collect()
}

/// The elements in [`blocked_shape`]. The spare part of a ragged tile is zero.
pub fn pack(source: &Source, tile: &[u64], cut: &[usize]) -> Vec<u8> {
    let shape = blocked_shape(source.shape, tile, cut);
    let (strides, tiles) = (row_major(&shape), row_major(&tile_counts(source.shape, tile, cut)));
    let place = |dim: usize, index: u64| {
        let block = cut.iter().position(|&other| other == dim).map_or(0, |at| tiles[at]);
        (index / tile[dim]) as i64 * block * strides[0]
            + (index % tile[dim]) as i64 * strides[1 + dim]
    };
    // Trailing dimensions that are whole and dense on both sides are copied as one run.
    let (mut outer, mut run) = (tile.len(), 1);
    while outer > 0 && !cut.contains(&(outer - 1)) && source.strides[outer - 1] == run as i64 {
        outer -= 1;
        run *= tile[outer];
    }
    let mut packed = vec![0; shape.iter().product::<u64>() as usize * source.element];
    let mut copy = |from: i64, to: i64, elements: u64| {
        let [from, to] = [from, to].map(|index| index as usize * source.element);
        let bytes = elements as usize * source.element;
        packed[to..to + bytes].copy_from_slice(&source.data[from..from + bytes]);
    };
    let mut pending = vec![(0, source.offset, 0)];
    while let Some((dim, from, to)) = pending.pop() {
        if dim == outer {
            copy(from, to, run);
            continue;
        }
        let (len, stride) = (source.shape[dim], source.strides[dim]);
        let at = |index: u64| (from + index as i64 * stride, to + place(dim, index));
        if dim + 1 < outer {
            pending.extend((0..len).rev().map(at).map(|(from, to)| (dim + 1, from, to)));
            continue;
        }
        let step = if stride == run as i64 { tile[dim] } else { 1 };
        for index in (0..len).step_by(step as usize) {
            copy(at(index).0, at(index).1, step.min(len - index) * run);
        }
    }
    packed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_follow_the_loops_and_ragged_ones_are_zero_filled() {
        let data: Vec<u8> = (1..=6).collect();
        let rows = Source { data: &data, element: 1, offset: 0, shape: &[2, 3], strides: &[3, 1] };
        assert_eq!(pack(&rows, &[2, 2], &[1])[..], [1, 2, 4, 5, 3, 0, 6, 0]);
        let columns = Source { shape: &[3, 2], strides: &[1, 3], ..rows };
        assert_eq!(pack(&columns, &[2, 1], &[1, 0])[..], [1, 2, 3, 0, 4, 5, 6, 0]);
    }
}
