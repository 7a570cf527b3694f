//! The indices that one tile covers along one dimension, in terms of the loops around it.
//!
//! A span does not know the tile sizes, so one set of spans serves a whole search.

use arrayvec::ArrayVec;
use cranelift_entity::PrimaryMap;
use tensim_isa::Sparsity;

use crate::tensor::Expr;
use crate::tile::graph::{HALO, PARTS};

id!(SpanId, "span");
id!(
    /// Along any one nest, an inner loop has the higher number.
    LoopId,
    "loop"
);

/// The greatest length of each span.
pub type Lens = PrimaryMap<SpanId, u64>;

type Terms = ArrayVec<(SpanId, i64), 2>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Span {
    /// A loop's current tile.
    Loop(LoopId),
    /// From `Σ first · step + lo` to `Σ last · step + hi`. Without terms it is a constant range.
    Sum { terms: Terms, lo: i64, hi: i64 },
    /// The part within `0..extent`, which may be nothing.
    Clip { of: SpanId, extent: i64 },
    /// The groups of `size` that a span fills, or the one that it lies in.
    Groups { of: SpanId, size: i64 },
    /// The terms that a sparse factor keeps of a span, which starts at the start of a group.
    Kept { of: SpanId, pattern: Sparsity },
    /// Lengthened to a multiple.
    Padded { of: SpanId, multiple: i64 },
    /// What [`Span::Padded`] adds.
    Tail { of: SpanId, multiple: i64 },
    /// The last index of a span, unless that is empty.
    Last { of: SpanId },
    /// Some of the [`PARTS`] equal parts of a span.
    Parts { of: SpanId, skip: i64, count: i64 },
}

/// Spans, each held once and after those that it is made of.
#[derive(Clone, Debug, Default)]
pub struct Spans {
    spans: PrimaryMap<SpanId, Span>,
    /// The innermost loop that each depends on.
    scopes: PrimaryMap<SpanId, Option<LoopId>>,
}

/// A span within a loop nest.
#[derive(Clone, Debug)]
pub struct Range {
    pub first: Expr,
    pub len: Expr,
}

impl Spans {
    pub fn with_capacity(spans: usize) -> Self {
        Self { spans: PrimaryMap::with_capacity(spans), scopes: PrimaryMap::with_capacity(spans) }
    }

    /// About how much memory they take, with their room to grow.
    pub fn bytes(&self) -> usize {
        2 * self.spans.len() * size_of::<Span>()
    }

    pub fn get(&self, id: SpanId) -> &Span {
        &self.spans[id]
    }

    pub fn scope(&self, id: SpanId) -> Option<LoopId> {
        self.scopes[id]
    }

    pub fn mentions(&self, id: SpanId, of_loop: LoopId) -> bool {
        match &self.spans[id] {
            Span::Loop(id) => *id == of_loop,
            Span::Sum { terms, .. } => terms.iter().any(|term| self.mentions(term.0, of_loop)),
            Span::Clip { of, .. }
            | Span::Groups { of, .. }
            | Span::Kept { of, .. }
            | Span::Padded { of, .. }
            | Span::Tail { of, .. }
            | Span::Parts { of, .. }
            | Span::Last { of } => self.mentions(*of, of_loop),
        }
    }

    /// For each span, the union of the bits of all the loops that it mentions.
    pub fn masks(&self, of_loop: impl Fn(LoopId) -> u64) -> PrimaryMap<SpanId, u64> {
        let mut masks = PrimaryMap::with_capacity(self.spans.len());
        for span in self.spans.values() {
            masks.push(match *span {
                Span::Loop(id) => of_loop(id),
                Span::Sum { ref terms, .. } => terms.iter().fold(0, |all, it| all | masks[it.0]),
                Span::Clip { of, .. }
                | Span::Groups { of, .. }
                | Span::Kept { of, .. }
                | Span::Padded { of, .. }
                | Span::Tail { of, .. }
                | Span::Parts { of, .. }
                | Span::Last { of } => masks[of],
            });
        }
        masks
    }

    pub fn add(&mut self, span: Span) -> SpanId {
        if let Some((id, _)) = self.spans.iter().find(|known| *known.1 == span) {
            return id;
        }
        self.scopes.push(match &span {
            Span::Loop(id) => Some(*id),
            Span::Sum { terms, .. } => terms.iter().filter_map(|term| self.scopes[term.0]).max(),
            Span::Clip { of, .. }
            | Span::Groups { of, .. }
            | Span::Kept { of, .. }
            | Span::Padded { of, .. }
            | Span::Tail { of, .. }
            | Span::Parts { of, .. }
            | Span::Last { of } => self.scopes[*of],
        });
        self.spans.push(span)
    }

    pub fn whole(&mut self, extent: u64) -> SpanId {
        self.sum(Terms::new(), 0, extent as i64 - 1)
    }

    /// The first and last index of a span that no loop moves.
    pub fn constant(&self, id: SpanId) -> Option<(i64, i64)> {
        match self.spans[id] {
            Span::Sum { ref terms, lo, hi } if terms.is_empty() => Some((lo, hi)),
            _ => None,
        }
    }

    fn sum(&mut self, terms: Terms, lo: i64, hi: i64) -> SpanId {
        match (&terms[..], lo, hi) {
            (&[(only, 1)], 0, 0) => only,
            _ => self.add(Span::Sum { terms, lo, hi }),
        }
    }

    fn parts(&self, id: SpanId) -> (Terms, i64, i64) {
        match &self.spans[id] {
            Span::Sum { terms, lo, hi } => (terms.clone(), *lo, *hi),
            _ => ([(id, 1)].into_iter().collect(), 0, 0),
        }
    }

    pub fn shift(&mut self, id: SpanId, by: u64) -> SpanId {
        if by == 0 {
            return id;
        }
        let (terms, lo, hi) = self.parts(id);
        self.sum(terms, lo + by as i64, hi + by as i64)
    }

    /// Everything from `a · a_step + b · b_step − before`.
    pub fn combine(&mut self, parts: [(SpanId, u64); 2], before: u64) -> SpanId {
        let (mut terms, mut lo, mut hi) = (Terms::new(), -(before as i64), -(before as i64));
        for (id, step) in parts {
            match self.constant(id) {
                Some((first, last)) => {
                    (lo, hi) = (lo + first * step as i64, hi + last * step as i64)
                }
                None => terms.push((id, step as i64)),
            }
        }
        self.sum(terms, lo, hi)
    }

    pub fn clip(&mut self, of: SpanId, extent: u64) -> SpanId {
        let extent = extent as i64;
        match self.constant(of) {
            Some((lo, hi)) => {
                self.sum(Terms::new(), lo.clamp(0, extent), (hi + 1).clamp(0, extent) - 1)
            }
            None => self.add(Span::Clip { of, extent }),
        }
    }

    pub fn padded(&mut self, of: SpanId, multiple: u64) -> SpanId {
        if multiple == 1 { of } else { self.add(Span::Padded { of, multiple: multiple as i64 }) }
    }

    /// The span around two that move together and lie close.
    pub fn hull(&mut self, a: SpanId, b: SpanId) -> Option<SpanId> {
        let ((terms, a_lo, a_hi), (other, b_lo, b_hi)) = (self.parts(a), self.parts(b));
        let close = a_lo.abs_diff(b_lo) <= HALO && a_hi.abs_diff(b_hi) <= HALO;
        (terms == other && close).then(|| self.sum(terms, a_lo.min(b_lo), a_hi.max(b_hi)))
    }

    /// Writes each span's greatest length to `lens`, given each loop's.
    pub fn lens(&self, of_loop: impl Fn(LoopId) -> u64, lens: &mut Lens) {
        lens.clear();
        for span in self.spans.values() {
            lens.push(match *span {
                Span::Loop(id) => of_loop(id),
                Span::Sum { ref terms, lo, hi } => {
                    let reach = terms.iter().map(|&(id, step)| (lens[id] as i64 - 1) * step);
                    (reach.sum::<i64>() + hi - lo + 1).max(0) as u64
                }
                Span::Clip { of, extent } => lens[of].min(extent as u64),
                Span::Groups { of, size } => lens[of].div_ceil(size as u64),
                Span::Kept { of, pattern } => pattern.of(lens[of]),
                Span::Padded { of, multiple } => lens[of].next_multiple_of(multiple as u64),
                Span::Tail { of, multiple } => {
                    lens[of].next_multiple_of(multiple as u64) - lens[of]
                }
                Span::Last { .. } => 1,
                Span::Parts { of, count, .. } => lens[of] / PARTS * count as u64,
            });
        }
    }

    /// Each span as expressions, given each loop's and a test for whether a span's length is always
    /// a multiple of something.
    pub fn ranges(
        &self,
        of_loop: impl Fn(LoopId) -> Range,
        divides: impl Fn(SpanId, i64) -> bool,
    ) -> PrimaryMap<SpanId, Range> {
        let mut ranges: PrimaryMap<SpanId, Range> = PrimaryMap::new();
        let padded = |ranges: &PrimaryMap<SpanId, Range>, of: SpanId, multiple: i64| match divides(
            of, multiple,
        ) {
            true => ranges[of].len.clone(),
            false => (ranges[of].len.clone() + (multiple - 1)).over(multiple) * multiple,
        };
        for span in self.spans.values() {
            ranges.push(match *span {
                Span::Loop(id) => of_loop(id),
                Span::Sum { ref terms, lo, hi } => {
                    let (mut first, mut len) = (Expr::from(lo), Expr::from(hi - lo + 1));
                    for &(id, step) in terms {
                        first = first + ranges[id].first.clone() * step;
                        len = len + (ranges[id].len.clone() - 1) * step;
                    }
                    Range { first, len }
                }
                Span::Clip { of, extent } => {
                    let Range { first, len } = ranges[of].clone();
                    let end = (first.clone() + len).at_most(extent);
                    let first = first.at_least(0);
                    Range { len: (end - first.clone()).at_least(0), first }
                }
                Span::Groups { of, size } => {
                    let Range { first, len } = ranges[of].clone();
                    Range { first: first.over(size), len: (len + (size - 1)).over(size) }
                }
                Span::Kept { of, pattern } => {
                    let Range { first, len } = ranges[of].clone();
                    let (kept, group) = (pattern.kept() as i64, pattern.group() as i64);
                    let rest = len.clone() - len.clone().over(group) * group;
                    Range {
                        first: first.over(group) * kept,
                        len: len.over(group) * kept + rest.at_most(kept),
                    }
                }
                Span::Padded { of, multiple } => {
                    Range { first: ranges[of].first.clone(), len: padded(&ranges, of, multiple) }
                }
                Span::Tail { of, multiple } => {
                    let Range { first, len } = ranges[of].clone();
                    Range { first: first + len.clone(), len: padded(&ranges, of, multiple) - len }
                }
                Span::Parts { of, skip, count } => {
                    let Range { first, len } = ranges[of].clone();
                    let part = len.over(PARTS as i64);
                    Range { first: first + part.clone() * skip, len: part * count }
                }
                Span::Last { of } => {
                    let Range { first, len } = ranges[of].clone();
                    Range { first: first + len.clone() - 1, len: len.at_most(1) }
                }
            });
        }
        ranges
    }
}
