//! Prunes and quantises a constant factor at compile time.
//!
//! The result is a new constant in which the terms of each sum lie side by side. A constant without
//! its bytes gives others of the right sizes, so a model can be timed without its weights.

use bytes::Bytes;
use tensim_isa::num::{self, element_at, to_f64};
use tensim_isa::{DType, Dims, MAX_RANK, Sparse, Sparsity};

use super::editor::Editor;
use super::quantise::{Quantised, Sums, stretched};
use super::scheme::{Scaling, Scheme, peak};
use crate::array::{Role, View};

/// A constant factor, as a list of sums for each place to which loops and arguments move it.
pub struct Weights<'a> {
    view: &'a View,
    sums: Sums,
    data: Option<Bytes>,
    dtype: DType,
    /// How many values each counter takes that moves it, and 1 for the others.
    counts: Vec<u64>,
    /// Its dimensions as they will lie: those that are summed last, and the axis last of all.
    order: Dims<usize>,
    /// With 1 wherever it is broadcast and not summed.
    shape: Dims<u64>,
}

impl<'a> Weights<'a> {
    /// `None` unless it is a constant whose parts can be laid out apart: none of its lengths
    /// varies, and its places hardly overlap and all lie within it.
    pub fn new(editor: &Editor, view: &'a View, sums: Sums) -> Option<Self> {
        let array = &editor.arrays[view.array];
        let Role::Constant(data) = &array.role else { return None };
        let counts = view
            .moves
            .iter()
            .zip(editor.counts())
            .map(|(&step, count)| if step == 0 { 1 } else { count });
        let (counts, shape) = (counts.collect::<Vec<_>>(), sums.unbroadcast(view).shape);
        let mut order: Dims<usize> = (0..shape.len()).collect();
        order.sort_by_key(|&dim| (sums.has(dim), dim == sums.axis));
        let elements =
            counts.iter().chain(&shape).fold(1, |all: u64, &len| all.saturating_mul(len));
        let is_apart = view.moves.is_empty() || elements / 2 <= array.shape.iter().product();
        let (data, dtype) = (data.clone(), array.dtype);
        (is_apart && view.lengths.is_empty() && !editor.needs_limits(view)).then_some(Self {
            view,
            sums,
            data,
            dtype,
            counts,
            order,
            shape,
        })
    }

    fn depth(&self) -> usize {
        self.shape[self.sums.axis] as usize
    }

    /// The number of terms in a sum.
    fn terms(&self) -> usize {
        (0..self.shape.len())
            .filter(|&dim| self.sums.has(dim))
            .map(|dim| self.shape[dim] as usize)
            .product()
    }

    /// Where each run along the axis starts in the source, in the order in which they will lie.
    fn starts(&self) -> Vec<i64> {
        let places = self.counts.iter().copied().zip(self.view.moves.iter().copied());
        let dims = self.order[..self.order.len() - 1]
            .iter()
            .map(|&dim| (self.shape[dim], self.view.strides[dim]));
        places.chain(dims).fold(vec![self.view.offset], |starts, (len, step)| {
            starts
                .iter()
                .flat_map(|start| (0..len as i64).map(move |index| start + index * step))
                .collect()
        })
    }

    /// Appends the bits of the run from `start`, each as `convert` gives it.
    #[inline(always)]
    fn read<T>(
        &self,
        data: &[u8],
        start: i64,
        into: &mut Vec<T>,
        convert: impl Fn(u64, DType) -> T,
    ) {
        let positions = (0..self.depth() as i64)
            .map(|at| (start + at * self.view.strides[self.sums.axis]) as u64);
        // With the type a constant, each element takes a few instructions.
        match self.dtype {
            DType::F32 => into
                .extend(positions.map(|at| convert(element_at(data, at, DType::F32), DType::F32))),
            DType::BF16 => into.extend(
                positions.map(|at| convert(element_at(data, at, DType::BF16), DType::BF16)),
            ),
            dtype => into.extend(positions.map(|at| convert(element_at(data, at, dtype), dtype))),
        }
    }

    /// A new constant of `shape` at each place, as a view that has the factor's broadcasts again.
    fn declare(
        &self,
        editor: &mut Editor,
        purpose: &str,
        dtype: DType,
        shape: &[u64],
        data: Option<Vec<u8>>,
    ) -> View {
        let laid: Dims<u64> = self.order.iter().map(|&dim| shape[dim]).collect();
        let (places, each) = (self.counts.iter().product::<u64>(), laid.iter().product::<u64>());
        let whole = match places {
            1 => laid.to_vec(),
            _ if laid.len() < MAX_RANK => [&[places], &laid[..]].concat(),
            _ => vec![places * each],
        };
        let role = Role::Constant(data.map(|data| num::packed(dtype, data).into()));
        let mut view =
            View::whole(editor.declare((self.view, purpose), dtype, &whole, role).array, &laid);
        let step = |counter: usize| match self.counts[counter] {
            1 => 0,
            _ => (each * self.counts[counter + 1..].iter().product::<u64>()) as i64,
        };
        view.moves = (0..self.counts.len()).map(step).collect();
        while view.moves.pop_if(|step| *step == 0).is_some() {}
        stretched(view.unpermute(&self.order), self.view, self.sums)
    }

    /// Keeps the terms of the largest magnitude in each group, and of equal ones the first.
    pub fn prune(&self, editor: &mut Editor, pattern: Sparsity) -> (View, Sparse<View>) {
        let pruned = self.data.as_deref().map(|data| {
            let (mut values, mut indices, mut run, mut chosen) = (vec![], vec![], vec![], vec![]);
            for start in self.starts() {
                run.clear();
                self.read(data, start, &mut run, |bits, dtype| {
                    (bits, peak(&[to_f64(num::canonical(bits, dtype), dtype)]).to_bits())
                });
                for group in run.chunks(pattern.group() as usize) {
                    chosen.clear();
                    chosen.extend(0..group.len());
                    chosen.sort_by_key(|&at| std::cmp::Reverse(group[at].1));
                    chosen.truncate(pattern.kept() as usize);
                    chosen.sort_unstable();
                    chosen.iter().for_each(|&at| num::push(&mut values, group[at].0, self.dtype));
                    indices.extend(chosen.iter().map(|&at| at as u8));
                }
            }
            (values, indices)
        });
        let (mut shape, (values, indices)) = (self.shape.clone(), pruned.unzip());
        shape[self.sums.axis] = pattern.of(self.depth() as u64);
        let values = self.declare(editor, "kept", self.dtype, &shape, values);
        (
            values,
            Sparse {
                index: self.declare(editor, "index", pattern.index_type(), &shape, indices),
                pattern,
            },
        )
    }

    pub fn quantise(&self, editor: &mut Editor, scheme: Scheme) -> Quantised {
        let [elements, scales, outer] = match self.data.as_deref() {
            Some(data) => pulp::Arch::new().dispatch(
                #[inline(always)]
                || self.quantised(data, scheme).map(Some),
            ),
            None => [None, None, None],
        };
        let (name, ones) = (scheme.precision.name(), vec![1; self.shape.len()]);
        Quantised {
            elements: self.declare(editor, name, scheme.elements, &self.shape, elements),
            scale: self.declare(
                editor,
                "scale",
                scheme.scales,
                &self.sums.scales(&self.shape, scheme.block),
                scales,
            ),
            outer: (scheme.scaling == Scaling::TwoLevel)
                .then(|| self.declare(editor, "tensor_scale", scheme.wide, &ones, outer)),
        }
    }

    /// The elements, the scales, and the scale of the tensor at each place.
    #[inline(always)]
    fn quantised(&self, data: &[u8], scheme: Scheme) -> [Vec<u8>; 3] {
        let (starts, depth, terms) = (self.starts(), self.depth(), self.terms());
        let (run, block) = scheme.block.map_or((terms, terms), |block| (depth, block as usize));
        let (mut elements, mut scales, mut outers, mut numbers) = (vec![], vec![], vec![], vec![]);
        for place in starts.chunks(starts.len() / self.counts.iter().product::<u64>() as usize) {
            let mut most = 0.0;
            for &start in place.iter().filter(|_| scheme.scaling == Scaling::TwoLevel) {
                numbers.clear();
                self.read(data, start, &mut numbers, to_f64);
                most = peak(&[most, peak(&numbers)]);
            }
            let outer = scheme.tensor_scale(most);
            num::push(&mut outers, super::form::float(outer, scheme.wide), scheme.wide);
            for runs in place.chunks(run / depth) {
                numbers.clear();
                for &start in runs {
                    self.read(data, start, &mut numbers, to_f64);
                }
                for numbers in numbers.chunks(block) {
                    let (scale, first) = (scheme.scale(peak(numbers), outer), elements.len());
                    num::push(&mut scales, scale, scheme.scales);
                    elements.resize(first + numbers.len(), 0);
                    scheme.elements(numbers, scheme.divisor(scale, outer), &mut elements[first..]);
                }
            }
        }
        [elements, scales, outers]
    }
}
