//! Strided views, which stand for reshapes, transposes, slices, broadcasts and offsets alike.

use tensim_isa::{Dims, row_major};

use super::ArrayId;

/// Elements of an array, counted in the array's row-major order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub array: ArrayId,
    /// The element at index zero, on the first trip of every enclosing loop.
    pub offset: i64,
    pub shape: Dims<u64>,
    /// 0 broadcasts, and a negative stride reverses.
    pub strides: Dims<i64>,
    /// How far `offset` moves on each trip of each enclosing loop, outermost first. It never ends
    /// in zero, so it is empty for a view that stays put.
    pub moves: Vec<i64>,
}

impl View {
    /// All of an array of the given shape.
    pub fn whole(array: ArrayId, shape: &[u64]) -> Self {
        let strides = row_major(shape);
        Self { array, offset: 0, shape: shape.iter().copied().collect(), strides, moves: vec![] }
    }

    pub fn elements(&self) -> u64 {
        self.shape.iter().product()
    }
}
