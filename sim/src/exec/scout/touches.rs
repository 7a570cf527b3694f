//! Where each transfer goes in DRAM, as far as that decides which transfers wait for each other.

use std::collections::BTreeMap;
use std::ops::Range;

/// All that one instruction touched at one slope.
#[derive(Clone)]
struct Touch {
    /// Of the first time.
    address: u64,
    hull: Range<u64>,
    writes: bool,
}

/// By instruction, and by the bytes that it moves on in each period of the outermost loop.
#[derive(Clone, Default)]
pub struct Touches(BTreeMap<(usize, i64), Touch>);

impl Touches {
    /// Returns where the instruction went first.
    pub fn note(&mut self, pc: usize, slope: i64, span: Range<u64>, writes: bool) -> u64 {
        let first = Touch { address: span.start, hull: span.clone(), writes };
        let Touch { address, hull, .. } = self.0.entry((pc, slope)).or_insert(first);
        *hull = hull.start.min(span.start)..hull.end.max(span.end);
        *address
    }

    pub fn slopes(&self) -> impl Iterator<Item = i64> {
        self.0.keys().map(|&(_, slope)| slope)
    }

    /// Whether a write and another transfer that move at different rates could meet within so many
    /// periods. They would then wait for each other in some periods and not in others.
    pub fn cross_within(&self, periods: u64) -> bool {
        let swept = |slope: i64, Touch { hull, .. }: &Touch| {
            let reach = slope.saturating_mul(periods as i64);
            hull.start.saturating_add_signed(reach.min(0))
                ..hull.end.saturating_add_signed(reach.max(0))
        };
        self.0.iter().filter(|(_, a)| a.writes).any(|(&(_, own), a)| {
            let mut others = self.0.iter().filter(|((_, slope), _)| *slope != own);
            others.any(|(&(_, slope), b)| overlap(&swept(own, a), &swept(slope, b)))
        })
    }

    /// Each of these that reads what one of `earlier` writes: their positions, and how far apart they start.
    pub fn reads_from(&self, earlier: &Self) -> impl Iterator<Item = (usize, usize, u64)> {
        self.0.values().enumerate().filter(|(_, it)| !it.writes).flat_map(|(own, read)| {
            let others = earlier.0.values().enumerate();
            let met = others.filter(|(_, it)| it.writes && overlap(&read.hull, &it.hull));
            met.map(move |(other, it)| (own, other, read.address.wrapping_sub(it.address)))
        })
    }
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}
