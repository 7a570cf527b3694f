//! The cache that all cores share. It writes through, so it never holds what DRAM lacks.

use std::ops::Range;

use tensim_isa::cost::Cost;
use tensim_isa::machine;

use super::device::{Dram, Request, Service};
use super::{LONGEST, scale};

pub(super) struct L2 {
    shift: u32,
    sets: u64,
    ways: usize,
    width: Option<u64>,
    pub latency: u64,
    /// For each way of each set: its line plus one, so that 0 is empty; the count of touches at
    /// its last; and when its data arrives.
    lines: Vec<u64>,
    used: Vec<u64>,
    filled: Vec<u64>,
    touches: u64,
    /// Of the present slice: the addresses to fetch, and the ways that they go to.
    missed: Vec<Range<u64>>,
    filling: Vec<usize>,
    free: u64,
    pub busy: u64,
    pub lookups: u64,
    pub hits: u64,
}

impl L2 {
    pub fn new(l2: &machine::L2) -> Self {
        let [lines, used, filled] = [(); 3].map(|()| vec![0; (l2.sets() * l2.ways) as usize]);
        let (touches, missed, filling, free, busy, lookups, hits) = Default::default();
        let (shift, sets, ways) = (l2.line.0.ilog2(), l2.sets(), l2.ways as usize);
        let (width, latency) = (l2.width.map(|width| width.0), l2.latency);
        Self {
            shift,
            sets,
            ways,
            width,
            latency,
            lines,
            used,
            filled,
            touches,
            missed,
            filling,
            free,
            busy,
            lookups,
            hits,
        }
    }

    /// When it moves `bytes` that come at `time`.
    pub fn book(&mut self, time: u64, bytes: u64) -> Range<u64> {
        let (start, cycles) = (time.max(self.free), self.width.map_or(0, |it| bytes.div_ceil(it)));
        (self.free, self.busy) = (start.saturating_add(cycles), self.busy.saturating_add(cycles));
        start..self.free
    }

    /// Looks a slice up at `time`, and passes on to DRAM what must go there.
    pub fn serve(&mut self, request: Request, time: u64, dram: &mut Dram) -> Service {
        let (covered, ready) = self.look_up(request);
        let service = match request.write {
            true => dram.serve(request, time),
            false if self.missed.is_empty() => Service { start: time, ..Service::default() },
            false => dram.fetch(&self.missed, time, request.left == 0),
        };
        let Service { start, cost, fetched, ready: arrived } = service;
        for way in self.filling.drain(..) {
            self.filled[way] = if request.write { time } else { arrived };
        }
        if request.write {
            return service;
        }
        let whole = |part| scale(part, request.walk.bytes(), covered.max(1));
        let cost = Cost { busy: whole(cost.busy), ..cost };
        Service { start, cost, fetched: whole(fetched), ready: ready.max(arrived) }
    }

    /// Returns the bytes that it has covered, and when the last line that it found is filled.
    fn look_up(&mut self, request: Request) -> (u64, u64) {
        let (walk, shift) = (request.walk, self.shift);
        let (run, limit) = (walk.run.min(LONGEST << shift), self.touches + LONGEST);
        let (mut covered, mut ready, mut previous) = (0, 0, None);
        self.missed.clear();
        for start in walk.starts(request.seed()).take(LONGEST as usize) {
            for line in start >> shift..((start + run - 1) >> shift) + 1 {
                let bytes = line << shift..(line + 1) << shift;
                if request.write {
                    // A line that is written in part would have to be fetched first.
                    self.touch(line, start <= bytes.start && bytes.end <= start + run);
                } else if previous.replace(line) != Some(line) {
                    self.lookups += 1;
                    match (self.touch(line, true), self.missed.last_mut()) {
                        (Some(filled), _) => {
                            (self.hits, ready) = (self.hits + 1, ready.max(filled))
                        }
                        (None, Some(last)) if last.end == bytes.start => last.end = bytes.end,
                        (None, _) => self.missed.push(bytes),
                    }
                }
            }
            covered += run;
            if self.touches >= limit {
                break;
            }
        }
        (covered, ready)
    }

    /// When the line's data arrived, if it is here. If not, it may replace the least recently used.
    #[inline]
    fn touch(&mut self, line: u64, allocates: bool) -> Option<u64> {
        // Folding in the bits above keeps the rows of a tile from all falling in one set.
        let set = (line + line / self.sets) % self.sets;
        let ways = set as usize * self.ways..(set as usize + 1) * self.ways;
        self.touches += 1;
        if let Some(way) = self.lines[ways.clone()].iter().position(|&it| it == line + 1) {
            self.used[ways.start + way] = self.touches;
            return Some(self.filled[ways.start + way]);
        }
        if allocates {
            let way = ways.min_by_key(|&way| self.used[way]).expect("a set has a way");
            (self.lines[way], self.used[way], self.filled[way]) = (line + 1, self.touches, 0);
            self.filling.push(way);
        }
        None
    }
}
