//! Where one step of `GroupQueryAttention` puts its new positions in the cache.
//!
//! A plain cache holds each position at its own index, and grows if it is too short. A sliding one
//! keeps its length: whenever it is full, it evicts all but the window and moves the rest to its
//! start. With room for 6 and a window of 4, it holds 4, 5, 6, 4, 5, 6 … positions.

use tensim_isa::BinaryOp::{Add, Div, Max, Min, Mul, Sub};
use tensim_isa::DType;

use crate::array::{Picks, Value};
use crate::front::onnx::node::{Node, Result, ensure};
use crate::front::onnx::ops::cache::{self, PerSequence};

/// Its positions count from the first that the cache still holds.
pub struct Step {
    rows: u64,
    /// Where the new positions start.
    pub first: PerSequence,
    /// Where each sequence ends afterwards.
    pub lens: PerSequence,
    /// How many positions attention has to look at.
    pub keys: u64,
    /// How many were evicted before this step.
    pub gone: PerSequence,
    /// How many this step evicts.
    going: PerSequence,
    /// Whether the cache keeps its length, although the longest sequence is longer.
    slides: bool,
}

impl Step {
    pub fn new(rows: u64, first: PerSequence, lens: PerSequence, total: u64) -> Self {
        let [gone, going] = [0; 2].map(PerSequence::Same);
        Self { rows, first, lens, keys: total, gone, going, slides: false }
    }

    /// Makes it a step of a sliding cache of `room` positions.
    pub fn slide(&mut self, n: &mut Node, room: u64, window: u64) -> Result<()> {
        self.slides = self.keys > room;
        if !self.slides {
            return Ok(());
        }
        let (room, at_once) = (room as i64, (room - window + 1) as i64);
        let [before, after] = [&self.first, &self.lens].map(|len| {
            let rounding =
                [(Sub, room), (Max, 0), (Add, at_once - 1), (Div, at_once), (Mul, at_once)];
            let step = |x: PerSequence, (op, by)| x.apply(n, op, &PerSequence::Same(by));
            rounding.into_iter().try_fold(len.clone(), step)
        });
        self.gone = before?;
        self.going = after?.apply(n, Sub, &self.gone)?;
        self.first = self.first.apply(n, Sub, &self.gone)?;
        self.lens = self.lens.apply(n, Sub, &self.gone)?;
        let furthest = if let PerSequence::Same(first) = self.first { first } else { room };
        self.keys = furthest as u64 + self.rows;
        Ok(())
    }

    /// Adds `new` to the cache `past`. Gives what attention reads, and the cache after the step.
    pub fn store(&self, n: &mut Node, past: Value, new: Value) -> Result<[Value; 2]> {
        let room = past.shape()[2];
        let all = self.append(n, past, new)?;
        let kept = if self.slides { self.evict(n, all.clone(), room)? } else { all.clone() };
        Ok([all, kept])
    }

    fn append(&self, n: &mut Node, past: Value, new: Value) -> Result {
        let (held, Self { rows, keys, .. }) = (past.shape()[2], self);
        ensure!(
            *keys <= held + rows,
            "{held} past and {rows} new positions are no total of {keys}"
        );
        if matches!(self.first, PerSequence::Same(first) if first as u64 == held) {
            let all = n.b.concat(vec![past, new], 2)?;
            return Ok(n.keep(all));
        }
        let past = padded(n, past, held.max(*keys))?;
        let all = cache::copy(n, past)?;
        let in_use = n.slice(all.clone(), 2, 0, *keys)?;
        cache::write(n, &in_use, 2, &self.first, new, false)?;
        Ok(all)
    }

    /// The `room` positions of `all` that follow the evicted ones.
    fn evict(&self, n: &mut Node, all: Value, room: u64) -> Result {
        let (shape, len) = ([all.shape()[0], room], all.shape()[2]);
        if let PerSequence::Same(going) = self.going {
            let kept = n.slice(all, 2, going as u64, room.min(len - going as u64))?;
            return padded(n, kept, room);
        }
        let (going, steps) = (self.going.along(n, 2)?, n.positions(DType::I32, &shape, 1)?);
        let sources = n.binary(Add, going, steps)?;
        let sources = n.binary(Min, sources, len as i64 - 1)?;
        let indices = vec![(0, n.positions(DType::I32, &shape, 0)?), (2, sources)];
        let kept = n.b.gather_axes(all, Picks { indices, at: 0 })?;
        n.move_axis(kept, 1, 2)
    }
}

/// A cache with zeros after it, up to `len` positions.
fn padded(n: &mut Node, cache: Value, len: u64) -> Result {
    let widths = [[0, 0], [0, 0], [0, len - cache.shape()[2]], [0, 0]];
    Ok(n.b.pad(cache, &widths, 0.into())?)
}
