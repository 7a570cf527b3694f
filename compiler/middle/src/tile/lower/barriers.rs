//! Finds where cores must meet: between two layers that touch the same elements, if one of them
//! writes and either has several cores.

use rustc_hash::FxHashMap;

use crate::array::{ArrayId, Program, View};
use crate::tile::Layer;

/// Some layers in a row, by what they touch before their first barrier and after their last.
#[derive(Default)]
pub struct Stretch<'a> {
    opening: Touches<'a>,
    /// `None` while it has no barrier.
    closing: Option<Touches<'a>>,
}

type Touches<'a> = FxHashMap<ArrayId, Vec<Touch<'a>>>;

#[derive(Clone, Copy, PartialEq)]
struct Touch<'a> {
    view: &'a View,
    /// Of its array.
    shape: &'a [u64],
    writes: bool,
    /// Whether any core but the first takes part.
    is_spread: bool,
}

impl<'a> Stretch<'a> {
    /// A load's view is all that its tiles may take in, halos included.
    pub fn of(layer: &'a Layer, program: &'a Program) -> Self {
        let statements = layer.cluster.statements.iter().zip(&layer.stored);
        let written = statements.filter(|it| *it.1).map(|(statement, _)| (&statement.dst, true));
        let named = layer.sites.values().filter_map(|site| Some((site.view.as_ref()?, false)));
        let touches = written.chain(named).map(|(view, writes)| Touch {
            view,
            shape: &program.arrays[view.array].shape,
            writes,
            is_spread: layer.cores() > 1,
        });
        let mut opening = Touches::default();
        add(&mut opening, touches);
        Self { opening, closing: None }
    }

    /// Appends `next`, and says whether a barrier must come between them.
    pub fn append(&mut self, next: Self) -> bool {
        let needs_barrier = self.meet_before(&next.opening);
        add(
            self.closing.as_mut().unwrap_or(&mut self.opening),
            next.opening.into_values().flatten(),
        );
        self.closing = next.closing.or(self.closing.take());
        needs_barrier
    }

    /// Makes it the body of a loop, and says whether a barrier must end each trip.
    pub fn repeat(&mut self) -> bool {
        self.meet_before(&self.opening.clone())
    }

    /// Stops counting on its barriers, which lie in a loop that may make no trip.
    pub fn may_be_skipped(&mut self) {
        add(&mut self.opening, self.closing.take().into_iter().flatten().flat_map(|it| it.1));
    }

    /// Ends it with a barrier if `next` needs one.
    fn meet_before(&mut self, next: &Touches) -> bool {
        let pending = self.closing.as_ref().unwrap_or(&self.opening);
        let conflicts = next.iter().any(|(array, later)| {
            let mut earlier = pending.get(array).into_iter().flatten();
            earlier.any(|earlier| later.iter().any(|later| earlier.conflicts_with(later)))
        });
        if conflicts {
            self.closing = Some(Touches::default());
        }
        conflicts
    }
}

fn add<'a>(touches: &mut Touches<'a>, more: impl Iterator<Item = Touch<'a>>) {
    for touch in more {
        let known = touches.entry(touch.view.array).or_default();
        known.extend((!known.contains(&touch)).then_some(touch));
    }
}

impl Touch<'_> {
    /// A view that moves is taken to meet any other, since the two may be on different trips.
    fn conflicts_with(&self, other: &Touch) -> bool {
        let are_fixed = self.view.is_fixed() && other.view.is_fixed();
        (self.writes || other.writes)
            && (self.is_spread || other.is_spread)
            && (!are_fixed || self.view.may_overlap(other.view, self.shape))
    }
}
