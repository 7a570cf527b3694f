//! How many elements of one array a program must touch. No count here is ever too high.

use std::cmp::Reverse;

use tensim_isa::{Formula, Window};

use super::block::disjoint;
use super::coverage::{Lattice, covered};
use super::{Argument, Op, Statement, View};

/// Keeps the pairwise test cheap for an array that is touched in very many places.
const MOST_PIECES: usize = 1024;

/// A view, and how much of it a statement needs.
#[derive(Clone)]
pub struct Touch {
    view: View,
    /// Has as many elements as are needed. Of a table or an input under a strided window, that is
    /// all that is known.
    used: View,
    /// The part of `used` that one run needs is `needed / capacity`.
    needed: Formula,
    capacity: u64,
    /// The count of each counter in one run, in which an argument has one value.
    trips: Vec<u64>,
}

impl Touch {
    /// `operand` is the place of `view` among those that the statement reads, in loops of `trips`.
    /// The statement is an [instance](super::instance), so no loop changes its lengths.
    pub fn new(
        Statement { dst, op, .. }: &Statement,
        operand: Option<usize>,
        view: &View,
        trips: &[u64],
        arguments: &[Argument],
    ) -> Self {
        let trips = [&vec![1; arguments.len()], trips].concat();
        let mut used = view.clone();
        let lengths = (0..view.shape.len()).map(|dim| view.length(dim, arguments));
        let mut lengths: Vec<_> = lengths.collect();
        let rows = |indices| covered(vec![Lattice::of(indices, &trips)]);
        let mut cut = |dim: usize, len: u64| {
            used.shape[dim] = len.min(used.shape[dim]);
            lengths[dim] = used.shape[dim].into();
        };
        // A companion is needed where its factor is.
        let companion = op.product().zip(operand.filter(|&it| it >= 2));
        let companion = companion.and_then(|(product, at)| product.companions.factor_of(at));
        match (op, companion.or(operand)) {
            (Op::Matmul(product), Some(factor)) if companion.is_some() => {
                let (axis, block) = (op.summed_axes()[factor], product.companions.blocks()[factor]);
                if product.factor(factor).lengths.of(axis).is_some() {
                    lengths[axis] =
                        (product.factor(factor).length(axis, arguments) + (block - 1)) / block;
                }
            }
            (Op::Conv { window, .. } | Op::Pool { window, .. }, Some(0)) => {
                (2..4).for_each(|dim| {
                    cut(dim, reached(window, dim - 2, view.shape[dim], dst.shape[dim]));
                })
            }
            (Op::Gather { indices, axis, .. }, Some(0)) => {
                cut(*axis, rows(indices));
                if !indices.lengths.is_empty() {
                    let dims = (0..indices.shape.len()).filter(|&dim| indices.strides[dim] != 0);
                    let count = product(dims.map(|dim| indices.length(dim, arguments)));
                    lengths[*axis] = count.at_most(used.shape[*axis]);
                }
            }
            (Op::Scatter { indices, .. }, Some(0)) => cut(0, rows(indices)),
            (Op::Attention(attention), Some(1 | 2)) => {
                lengths[attention.batch_rank()] = attention.keys_seen(arguments);
            }
            // How much of a mask lies within the band is not worked out.
            (Op::Attention(attention), Some(3)) if !attention.band.hides_none() => {
                (0..view.shape.len()).for_each(|dim| cut(dim, 1));
            }
            _ => {}
        }
        let (mut needed, mut capacity) = (Formula::from(1), 1);
        for (dim, length) in lengths.into_iter().enumerate() {
            match length.constant() {
                Some(len) if len == used.shape[dim] => {}
                _ if used.strides[dim] == 0 => needed = needed * length.at_most(1),
                _ => (needed, capacity) = (needed * length, capacity * used.shape[dim]),
            }
        }
        // A statement whose result may be empty then needs nothing.
        let results = dst.lengths.iter().map(|(dim, _)| dst.length(dim, arguments));
        if dst.lengths.iter().any(|(_, length)| length.least(arguments) < 1) {
            needed = needed * product(results).at_most(1);
        }
        Self { view: view.clone(), used, needed, capacity, trips }
    }

    /// Whether it needs the same elements in every run, and all of `used`.
    fn is_plain(&self, arguments: usize) -> bool {
        let moves = self.view.moves.iter().take(arguments).any(|&step| step != 0);
        !moves && self.capacity == 1 && self.needed.constant() == Some(1)
    }

    /// How many elements `used` reaches in one run.
    fn most(&self) -> u64 {
        match self.used == self.view {
            true => covered(vec![Lattice::of(&self.view, &self.trips)]),
            false => self.used.distinct_elements(),
        }
    }

    /// Whether the two share no element in any run.
    fn is_apart(&self, other: &Self, shape: &[u64], arguments: &[Argument]) -> bool {
        if self.view.moves.is_empty() && other.view.moves.is_empty() {
            return !self.view.may_overlap(&other.view, shape);
        }
        let [a, b] = [self, other].map(|touch| {
            let loops = touch.trips[arguments.len()..].iter().copied();
            touch.view.reach(&Vec::from_iter(arguments.iter().map(Argument::count).chain(loops)))
        });
        a.end() < b.start() || b.end() < a.start()
    }
}

/// How many elements of an array of `shape` some touch needs.
pub fn elements(touches: Vec<&Touch>, shape: &[u64], arguments: &[Argument]) -> Formula {
    let plain = touches.iter().copied().filter(|touch| touch.is_plain(arguments.len()));
    let plain: Vec<_> = plain.collect();
    if plain.len() == touches.len() {
        return plain_elements(plain, shape).into();
    }
    let mut sized: Vec<_> = touches.into_iter().map(|touch| (touch.most(), touch)).collect();
    sized.sort_by_key(|&(most, _)| Reverse(most));
    let mut counted: Vec<(u64, &Touch)> = vec![];
    for (most, touch) in sized.into_iter().take(MOST_PIECES) {
        if counted.iter().all(|other| touch.is_apart(other.1, shape, arguments)) {
            counted.push((most, touch));
        }
    }
    let each =
        counted.into_iter().map(|(most, touch)| touch.needed.clone() * (most / touch.capacity));
    each.sum::<Formula>().at_least(plain_elements(plain, shape))
}

fn plain_elements(mut touches: Vec<&Touch>, shape: &[u64]) -> u64 {
    let whole = touches.iter().filter(|touch| touch.used == touch.view);
    let reached = covered(whole.map(|touch| Lattice::of(&touch.view, &touch.trips)).collect());
    touches.sort_by_key(|touch| Reverse(touch.used.distinct_elements()));
    let size = |view: &View| {
        let touch = touches.iter().find(|touch| touch.view == *view);
        touch.map_or(0, |touch| touch.used.distinct_elements())
    };
    reached.max(disjoint(touches.iter().map(|touch| &touch.view), shape, size))
}

fn product(factors: impl Iterator<Item = Formula>) -> Formula {
    factors.fold(1.into(), |product, factor| product * factor)
}

/// At least how many of `len` inputs along `axis` fall under the window.
fn reached(window: &Window, axis: usize, len: u64, outputs: u64) -> u64 {
    let (stride, size) = (window.stride[axis], window.size[axis]);
    let with_padding = match window.dilation[axis] {
        1 => (outputs - 1) * stride.min(size) + size,
        dilation if stride == 1 => (size - 1) * dilation.min(outputs) + outputs,
        _ => outputs.max(size),
    };
    with_padding.saturating_sub(window.before[axis] + window.after[axis]).min(len)
}
