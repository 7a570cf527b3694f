//! The input of a sliding window, padded and laid out so that each tap reads consecutive lanes.
//!
//! A channel is split into one plane for each phase of the stride that a tap falls on. Output
//! `(p, q)` then finds a tap's element at that tap's start plus `p * pitch + q`.

use pulp::Arch;
use tensim_isa::Window;

use super::block::Block;
use super::codec::load;
use super::lane::{Buffer, Lane};
use crate::exec::view::{Layout, View};

/// The most lanes, or taps, to set aside. Beyond it, the reference does the work in no space.
const MOST: usize = 1 << 25;
/// Readers may run this far past the last plane, by whole tiles.
const SLACK: usize = 64;

#[derive(Default)]
pub struct Planes {
    lanes: Buffer,
    /// Where each tap starts: by channel, then row, then column.
    starts: Vec<usize>,
    /// Along rows and along columns.
    phases: [Vec<Phase>; 2],
    channels: usize,
    /// Of a plane.
    size: [usize; 2],
    strides: [isize; 2],
}

/// The places along one axis of a plane that hold input, and not padding.
#[derive(Clone, Copy)]
struct Phase {
    first: usize,
    len: usize,
    /// The input index that `first` holds.
    source: usize,
}

impl Planes {
    /// Prepares for `channels` at a time of `src`, or returns `None` if that takes too much room.
    pub fn plan<L: Lane>(
        &mut self,
        src: View<'_>,
        window: &Window,
        outputs: [usize; 2],
        channels: usize,
        fill: L,
    ) -> Option<()> {
        let numbers = [window.size, window.stride, window.dilation, window.before];
        if numbers.as_flattened().iter().any(|&number| number > MOST as u64) {
            return None;
        }
        let [taps, stride, dilation, before] =
            numbers.map(|pair| pair.map(|number| number as usize));
        self.size =
            [0, 1].map(|axis| outputs[axis] + (taps[axis] - 1) * dilation[axis] / stride[axis]);
        let product = |factors: &[usize]| {
            factors.iter().try_fold(channels, |product, &factor| {
                product.checked_mul(factor).filter(|&product| product <= MOST)
            })
        };
        product(&taps)?;
        // The taps' phases repeat with this period.
        let periods = [0, 1].map(|axis| {
            (1..taps[axis])
                .find(|tap| tap * dilation[axis] % stride[axis] == 0)
                .unwrap_or(taps[axis])
        });
        let lanes = product(&[periods[0], periods[1], self.size[0], self.size[1]])?;
        for axis in 0..2 {
            let (stride, before, len) = (stride[axis], before[axis], src.layout.shape[2 + axis]);
            self.strides[axis] = src.layout.steps[2 + axis].wrapping_mul(stride as isize);
            self.phases[axis].clear();
            self.phases[axis].extend((0..periods[axis]).map(|tap| {
                let phase = tap * dilation[axis] % stride;
                let place = |padded: usize| {
                    padded.saturating_sub(phase).div_ceil(stride).min(self.size[axis])
                };
                let (first, end) = (place(before), place(before + len));
                Phase {
                    first,
                    len: end - first,
                    source: (first * stride + phase).saturating_sub(before),
                }
            }));
        }
        let ([rows, pitch], shift) =
            (self.size, |axis: usize, tap: usize| tap * dilation[axis] / stride[axis]);
        self.starts.clear();
        for (row, column) in
            (0..taps[0]).flat_map(|row| (0..taps[1]).map(move |column| (row, column)))
        {
            let plane = row % periods[0] * periods[1] + column % periods[1];
            self.starts.push((plane * rows + shift(0, row)) * pitch + shift(1, column));
        }
        let each = self.starts.len();
        for tap in each..channels * each {
            self.starts.push(self.starts[tap - each] + lanes / channels);
        }
        self.channels = channels;
        self.lanes.lanes(lanes + SLACK).fill(fill);
        Some(())
    }

    /// The distance between the rows of a plane.
    pub fn pitch(&self) -> usize {
        self.size[1]
    }

    /// Loads the planned number of channels from `first`, and gives the lanes and the taps' starts.
    pub fn load<L: Lane>(
        &mut self,
        arch: Arch,
        src: View<'_>,
        image: usize,
        first: usize,
    ) -> (&[L], &[usize]) {
        let ([rows, pitch], [down, across]) = (self.size, &self.phases);
        let lanes =
            self.lanes.lanes(self.channels * down.len() * across.len() * rows * pitch + SLACK);
        let mut planes = lanes.chunks_exact_mut(rows * pitch);
        for channel in first..first + self.channels {
            for row in down {
                for (column, plane) in across.iter().zip(&mut planes) {
                    if row.len > 0 && column.len > 0 {
                        let at = src.layout.at(&[image, channel, row.source, column.source]);
                        let block = Block::new(
                            at,
                            (row.len, self.strides[0]),
                            (column.len, self.strides[1]),
                        );
                        let inside = &mut plane[row.first * pitch + column.first..];
                        load(arch, src.layout.dtype, src.bytes, block, (inside, pitch));
                    }
                }
            }
        }
        (lanes, &self.starts)
    }
}

/// The rows and columns of one channel of a window's output.
pub fn output(layout: &Layout, image: usize, channel: usize) -> Block {
    let axis = |dim: usize| (layout.shape[dim], layout.steps[dim]);
    Block::new(layout.at(&[image, channel]), axis(2), axis(3))
}
