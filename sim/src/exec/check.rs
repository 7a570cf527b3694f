//! Finds what is legal but probably wrong: reading bytes that nothing wrote, and integer sums that
//! wrap. Every symbol counts as written.

use std::collections::BTreeMap;
use std::ops::Range;

use tensim_isa::cost::{Arithmetic, Work};
use tensim_isa::op::Product;
use tensim_isa::{DType, Descriptor, Instr, Memory, Op, Program, ReduceOp, num};

use super::nest::Nest;
use super::reference;
use super::view::{Bound, Layout, advance, indices};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub pc: usize,
    pub problem: Problem,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("uninitialised read: `{operand}` includes {memory}[{address:#x}], which nothing wrote")]
    Uninitialised { operand: &'static str, memory: Memory, address: u64 },
    #[error("accumulator overflow: element {index:?} of `dst` is beyond {dtype}, and wraps")]
    Overflow { dtype: DType, index: Vec<usize> },
}

pub(super) struct Checker {
    /// In the order of [`Memory::ALL`].
    written: [Ranges; Memory::ALL.len()],
    /// The first of each kind, by instruction.
    uninitialised: BTreeMap<usize, Problem>,
    overflows: BTreeMap<usize, Problem>,
}

impl Checker {
    pub fn new(program: &Program) -> Self {
        let mut written: [Ranges; Memory::ALL.len()] = Default::default();
        for symbol in &program.symbols {
            let start = symbol.address as usize;
            written[Memory::Dram as usize].insert(start..start + symbol.bytes() as usize);
        }
        Self { written, uninitialised: BTreeMap::new(), overflows: BTreeMap::new() }
    }

    /// Looks at an operation before it runs, or at the part of one that writes `row` of `dst`.
    pub fn inspect(&mut self, pc: usize, op: &Op<'_>, bound: &Bound<'_>, row: &[usize]) {
        for operand in op.uses().filter(|it| it.access.reads()) {
            if !self.uninitialised.contains_key(&pc) {
                self.note(pc, self.unwritten(operand.name, operand.tensor));
            }
        }
        if !self.overflows.contains_key(&pc) {
            self.overflows.extend(overflow(op, bound, row).map(|problem| (pc, problem)));
        }
        self.wrote(op.dst);
    }

    /// The problem with reading a tensor now, if there is one.
    pub fn unwritten(&self, operand: &'static str, tensor: &Descriptor) -> Option<Problem> {
        if self.is_written(tensor) {
            return None;
        }
        let (memory, (nest, len)) = (tensor.memory, runs(tensor));
        let written = &self.written[memory as usize];
        let address = nest.offsets().find_map(|[at]| written.first_gap(at..at + len))? as u64;
        Some(Problem::Uninitialised { operand, memory, address })
    }

    pub fn note(&mut self, pc: usize, unwritten: Option<Problem>) {
        if let Some(problem) = unwritten {
            self.uninitialised.entry(pc).or_insert(problem);
        }
    }

    pub fn wrote(&mut self, tensor: &Descriptor) {
        if !self.is_written(tensor) {
            let (nest, len) = runs(tensor);
            let written = &mut self.written[tensor.memory as usize];
            nest.offsets().for_each(|[at]| written.insert(at..at + len));
        }
    }

    /// In the order of the program's text.
    pub fn findings(self) -> Vec<Finding> {
        let all = self.uninitialised.into_iter().chain(self.overflows);
        let mut findings: Vec<_> = all.map(|(pc, problem)| Finding { pc, problem }).collect();
        findings.sort_by_key(|finding| finding.pc);
        findings
    }

    /// Whether even the gaps between the tensor's elements are written.
    fn is_written(&self, tensor: &Descriptor) -> bool {
        let Range { start, end } = tensor.span();
        self.written[tensor.memory as usize].first_gap(start as usize..end as usize).is_none()
    }
}

/// Where the tensor's contiguous runs of bytes start, and their length.
fn runs(tensor: &Descriptor) -> (Nest<1>, usize) {
    let layout = Layout::new(tensor, 0);
    let mut nest = Nest::unordered([&layout]);
    match nest.axes.last() {
        Some(&row) if row.steps[0].unsigned_abs() == layout.size() => {
            nest.pop();
            nest.start[0] = advance(nest.start[0], row.len - 1, row.steps[0].min(0));
            (nest, row.len * layout.size())
        }
        _ => (nest, layout.size()),
    }
}

/// The first element whose exact result its integer type lacks. Integer sums may be reordered, so
/// a partial sum that wraps and comes back is no overflow.
fn overflow(op: &Op<'_>, bound: &Bound<'_>, row: &[usize]) -> Option<Problem> {
    let dtype = op.dst.dtype;
    let range = dtype.range()?;
    let fits = |exact: i128| i64::try_from(exact).is_ok_and(|exact| range.contains(&exact));
    let exact = |bits, dtype| i128::from(num::to_i64(bits, dtype));
    let start = |index: &[usize], identity| {
        if op.accumulates { exact(bound.dst.view().get(index), dtype) } else { identity }
    };
    let mut all = indices(&bound.dst.layout.shape);
    let index = match Work::of(op).arithmetic {
        Arithmetic::MultiplyAdd => {
            let Product { a, b, shape, .. } = op.product()?;
            let (a, b) = (a.dtype, b.dtype);
            let most = (largest(a)? * largest(b)?).saturating_mul(shape.k.into());
            all.find(|index| {
                let mut sum = start(index, 0);
                if !fits(most.saturating_add(sum.abs())) {
                    reference::factors(op, bound, index, &mut |x, y| {
                        sum = sum.saturating_add(exact(x, a) * exact(y, b));
                    });
                }
                !fits(sum)
            })
        }
        Arithmetic::Reduce(reduce) => {
            let (identity, combine): (_, fn(i128, i128) -> i128) = match reduce {
                ReduceOp::Sum => (0, i128::saturating_add),
                ReduceOp::Prod => (1, i128::saturating_mul),
                ReduceOp::Max | ReduceOp::Min => return None,
            };
            let mut sum = identity;
            all.find(|index| {
                if let Instr::Scan { .. } = op.instr {
                    // `dst` is not written yet, so the row's sum is kept here.
                    let [term, init] = [0, 1].map(|which| bound.source(which));
                    if index.last() == Some(&0) {
                        sum = exact(init.get(index), dtype);
                    }
                    sum = combine(sum, exact(term.get(index), term.layout.dtype));
                } else {
                    sum = start(index, identity);
                    let add = &mut |x| sum = combine(sum, exact(x, dtype));
                    reference::terms(op, bound, index, add);
                }
                !fits(sum)
            })
        }
        // These keep no sum.
        Arithmetic::Move
        | Arithmetic::Select
        | Arithmetic::Compare
        | Arithmetic::Unary(_)
        | Arithmetic::Binary(_)
        | Arithmetic::Convert
        | Arithmetic::Scale => None,
    };
    Some(Problem::Overflow { dtype, index: [row, &index?].concat() })
}

/// The greatest magnitude of an integer type.
fn largest(dtype: DType) -> Option<i128> {
    dtype.range().map(|range| i128::from(*range.end()).max(-i128::from(*range.start())))
}

/// A set of addresses: the ends of ranges that do not touch, by their starts.
#[derive(Default)]
struct Ranges(BTreeMap<usize, usize>);

impl Ranges {
    fn insert(&mut self, Range { mut start, mut end }: Range<usize>) {
        while let Some((&first, &last)) = self.0.range(..=end).next_back()
            && last >= start
        {
            self.0.remove(&first);
            (start, end) = (start.min(first), end.max(last));
        }
        self.0.insert(start, end);
    }

    /// The first address of `range` that is not in the set.
    fn first_gap(&self, range: Range<usize>) -> Option<usize> {
        let before = self.0.range(..=range.start).next_back();
        let gap = before.map_or(range.start, |(_, &end)| end.max(range.start));
        (gap < range.end).then_some(gap)
    }
}
