//! Gathers and scatters. They touch only the rows that their indices pick, so a loop that takes one
//! row on each trip does not cost the whole table each time.

use tensim_isa::{BinaryOp, num};

use super::{InterpretError, State, positions};
use crate::array::{Origin, View};

impl State<'_> {
    pub(super) fn gather(
        &self,
        table: &View,
        indices: &View,
        axis: usize,
        origin: &Origin,
    ) -> Result<Vec<u64>, InterpretError> {
        let len = table.shape[axis];
        let outside = |index| InterpretError::Gather { origin: origin.clone(), index, len };
        Ok(self.read_at(table.array, self.picked(table, indices, axis).map_err(outside)?))
    }

    pub(super) fn scatter(
        &mut self,
        table: &View,
        src: &View,
        indices: &View,
        acc: bool,
        origin: &Origin,
    ) -> Result<(), InterpretError> {
        let (len, dtype) = (table.shape[0], self.dtype(table));
        let outside = |index| InterpretError::Scatter { origin: origin.clone(), index, len };
        let picked = self.picked(table, indices, 0).map_err(outside)?;
        for (position, mut bits) in picked.into_iter().zip(self.read(src)) {
            if acc {
                let held = self.read_at(table.array, vec![position])[0];
                bits = BinaryOp::Add.apply(dtype, held, bits);
                (self.observer)(dtype, &[bits]);
            }
            self.write_at(table.array, &[position], &[bits]);
        }
        Ok(())
    }

    /// Where in its array each element of `table[i.., indices[j..], k..]` lies, in row-major order.
    /// Fails with the first index that is out of range.
    fn picked(&self, table: &View, indices: &View, axis: usize) -> Result<Vec<u64>, i64> {
        let rows = table.shape[axis] as i64;
        let first_rows = positions(&table.clone().slice(axis, 0, 1, 1), &self.counters);
        let row_len = table.shape[axis + 1..].iter().product::<u64>() as usize;
        let (bits, mut picked) = (self.read(indices), vec![]);
        for first_row in first_rows.chunks(row_len) {
            for index in bits.iter().map(|&bits| num::to_i64(bits, self.dtype(indices))) {
                if !(-rows..rows).contains(&index) {
                    return Err(index);
                }
                let distance = index.rem_euclid(rows) * table.strides[axis];
                picked.extend(first_row.iter().map(|at| at.wrapping_add_signed(distance)));
            }
        }
        Ok(picked)
    }
}
