//! The tiles of a product's companions, and what they ask of the tiles' sizes.
//!
//! Blocks and sparse groups count from the start of the whole sum. An instruction counts from the
//! start of its tile, so no tile may start within a group, or cross from within one block to the next.

use tensim_isa::{Companion, Dims};

use super::bounds::Walk;
use super::{Rule, Span, SpanId};
use crate::tile::graph::Node;

impl Walk<'_> {
    /// Finds the tile of each argument of a product, from those of its dense `factors`. `exact` has
    /// spans that companions keep from being padded, each with the multiple that it must then be.
    pub(super) fn with_companions(
        &mut self,
        node: &Node,
        factors: [Dims<SpanId>; 2],
        exact: [(SpanId, u64); 2],
    ) -> Option<()> {
        let (companions, depth) = (node.product()?.companions, node.reduction()[0].1);
        self.tiles.extend_from_slice(&factors);
        for (companion, ()) in companions.iter() {
            let factor = companion.factor();
            let (mut tile, axis) = (factors[factor].clone(), node.summed_axis(factor));
            if companion == Companion::Index {
                let (of, pattern) = (tile[axis], companions.pattern());
                tile[axis] = match *self.bounds.spans.get(of) {
                    Span::Loop(id) => {
                        self.bounds
                            .rules
                            .push(Rule::Multiple(self.bounds.loops[id].axis, pattern.group()));
                        self.bounds.spans.add(Span::Kept { of, pattern })
                    }
                    _ => self.bounds.spans.whole(pattern.of(depth)),
                };
                self.tiles[1].clone_from(&tile);
            } else {
                tile[axis] = self.blocks(tile[axis], companions.blocks()[factor], depth)?;
            }
            self.tiles.push(tile);
        }
        if !companions.is_empty() {
            exact.into_iter().try_for_each(|(span, multiple)| self.require(span, multiple))?;
        }
        // The last is for the zero from which padding is copied, if there is one.
        self.tiles.push(Dims::new());
        Some(())
    }

    /// The blocks that a span of an axis `len` long reaches.
    pub(super) fn blocks(&mut self, of: SpanId, block: u64, len: u64) -> Option<SpanId> {
        let spans = &mut self.bounds.spans;
        if block >= len || spans.constant(of) == Some((0, len as i64 - 1)) {
            return Some(spans.whole(len.div_ceil(block)));
        }
        let (dense, terms) = match *spans.get(of) {
            Span::Kept { of, pattern } => (of, block / pattern.kept() * pattern.group()),
            _ => (of, block),
        };
        let &Span::Loop(id) = spans.get(dense) else { return None };
        self.bounds.rules.push(Rule::Blocks(self.bounds.loops[id].axis, terms));
        Some(spans.add(Span::Groups { of, size: block as i64 }))
    }

    /// Makes every tile of a span a multiple, if they can all be.
    pub(super) fn require(&mut self, span: SpanId, multiple: u64) -> Option<()> {
        let len = match *self.bounds.spans.get(span) {
            _ if multiple == 1 => return Some(()),
            Span::Loop(id) => {
                let axis = self.bounds.loops[id].axis;
                self.bounds.rules.push(Rule::Multiple(axis, multiple));
                self.axes[axis].length.is_none().then_some(self.axes[axis].extent)?
            }
            _ => self.bounds.spans.constant(span).map(|(first, last)| (last + 1 - first) as u64)?,
        };
        len.is_multiple_of(multiple).then_some(())
    }
}

impl Rule {
    /// Whether tiles of `size` keep it, if it is about the size of an axis that is cut.
    pub fn allows(self, size: u64) -> bool {
        match self {
            Self::Groups(_, of) | Self::Blocks(_, of) => {
                size.is_multiple_of(of) || of.is_multiple_of(size)
            }
            Self::Multiple(_, of) => size.is_multiple_of(of),
            Self::Single(_) | Self::Prefer(..) | Self::Carried(_) => true,
        }
    }
}
