//! `iota`: a part of one row is worked out, and stored in every row.

use super::Kernels;
use super::block::Block;
use super::codec::store;
use super::lane::Lane;
use crate::exec::nest::Nest;
use crate::exec::reference::ramp;
use crate::exec::view::{Bound, advance};

/// The elements of a row that are worked out at a time.
const CHUNK: usize = 1024;

impl Kernels {
    pub(super) fn iota<L: Lane>(&mut self, bound: &mut Bound<'_>) -> Option<()> {
        let (arch, layout) = (self.arch, bound.dst.layout);
        let (dtype, last) = (layout.dtype, layout.shape.len() - 1);
        let (len, step) = (layout.shape[last], layout.steps[last]);
        let bits = [0, 1].map(|which| bound.apart(which).get(&[]));
        let [start, by] = bits.map(|bits| L::from_element(bits, dtype));
        let rows = Nest::over([layout], |dim| dim != last);
        for first in (0..len).step_by(CHUNK) {
            let lanes = self.buffers[0].lanes::<L>(CHUNK.min(len - first));
            simd!(
                arch,
                for (offset, lane) in lanes.iter_mut().enumerate() {
                    let count = first + offset;
                    *lane = if !L::FLOAT {
                        L::from_i64(count as i64).fma(by, start)
                    } else if dtype == L::DTYPE {
                        L::from_f64(start.to_f64() + count as f64 * by.to_f64())
                    } else {
                        // By way of f32, a narrow float would be rounded twice.
                        L::from_element(ramp(dtype, bits[0], bits[1], count), dtype)
                    };
                }
            );
            for [at] in rows.offsets() {
                let block = Block::new(advance(at, first, step), (1, 0), (lanes.len(), step));
                store(arch, dtype, bound.dst.bytes, block, (lanes, 0));
            }
        }
        Some(())
    }
}
