//! Brings the next tiles into the host's cache while a product works on the present ones.
//!
//! A load is a copy from the host's main memory, and would otherwise wait for it with nothing to do.
//! Each load instruction most likely moves on by the stride that it has had before.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tensim_isa::Instr;

use crate::exec::host::{self, LINE};
use crate::exec::nest::Nest;
use crate::exec::view::View;

/// Smaller tiles are not worth it, and more bytes would push the present ones out of the cache.
const LEAST: usize = 2048;
const MOST: usize = 256 << 10;

#[derive(Default)]
struct Stream {
    address: usize,
    /// The last step, and the last that came twice running. They differ where a loop starts again.
    step: usize,
    stride: usize,
}

#[derive(Default)]
pub struct Ahead {
    /// By the address of the instruction.
    streams: FxHashMap<usize, Stream>,
    /// Host addresses, which are never read, and how far [`Self::fetch`] has come in them.
    runs: Vec<Range<usize>>,
    next: usize,
    bytes: usize,
    is_begun: bool,
}

impl Ahead {
    /// Notes that `instr` has loaded `tile`, and expects its next.
    pub fn expect(&mut self, instr: &Instr, tile: View<'_>) {
        let mut nest = Nest::unordered([tile.layout]);
        let run = nest.pop();
        let len = run.len * tile.layout.size();
        if run.steps[0] != tile.layout.size() as isize || len * nest.count() < LEAST {
            return;
        }
        let address = tile.bytes.as_ptr().addr();
        let stream = self.streams.entry(std::ptr::from_ref(instr).addr()).or_default();
        let step = address.wrapping_sub(std::mem::replace(&mut stream.address, address));
        let is_second = stream.step == address.wrapping_sub(step);
        if std::mem::replace(&mut stream.step, step) == step || is_second {
            stream.stride = step;
        }
        let (next, room) = (address.wrapping_add(stream.stride), MOST / len.max(LINE));
        if self.is_begun || self.bytes > MOST {
            self.forget();
        }
        let starts = nest.offsets().take(room).map(|[at]| next.wrapping_add(at));
        self.runs.extend(starts.map(|start| start & !(LINE - 1)..start.wrapping_add(len)));
        self.bytes += len.max(LINE) * nest.count().min(room);
    }

    pub fn forget(&mut self) {
        self.runs.clear();
        (self.next, self.bytes, self.is_begun) = Default::default();
    }

    /// Asks for about so many more lines.
    #[inline(always)]
    pub fn fetch(&mut self, mut lines: usize) {
        self.is_begun = true;
        while let Some(run) = self.runs.get_mut(self.next).filter(|_| lines > 0) {
            while run.start < run.end && lines > 0 {
                host::prefetch_at::<false>(run.start);
                (run.start, lines) = (run.start.saturating_add(LINE), lines - 1);
            }
            self.next += usize::from(run.start >= run.end);
        }
    }
}
