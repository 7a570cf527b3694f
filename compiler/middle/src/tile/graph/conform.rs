//! Reshapes a cluster's statements so that each sees the others' results as they were computed.
//!
//! A model multiplies `[3136, 96]` rows, and adds a bias to the result as `[56, 56, 384]`. A tile
//! of the one is no box of the other, so the two could not share a nest. But a statement means the
//! same under any shape that its views can all take. So dimensions are joined where they disagree,
//! or failing that split, until every reader agrees with its writer.

use std::ops::RangeInclusive;

use tensim_isa::{MAX_RANK, Window};

use crate::array::{Op, Product, Program, Statement, View};

#[derive(Clone, Copy)]
enum Remedy {
    Join,
    Split,
}

/// A statement's read, by its place among the others, of what an earlier statement wrote.
struct Flow {
    writer: usize,
    reader: usize,
    operand: usize,
}

/// The same statements in other shapes. `None` if they already agree, or cannot.
pub fn conform(statements: &[Statement], program: &Program) -> Option<Vec<Statement>> {
    let flows = flows(statements, program);
    flows.iter().find_map(|flow| flow.disagreement(statements))?;
    [Remedy::Join, Remedy::Split].into_iter().find_map(|remedy| {
        let mut reshaped = statements.to_vec();
        while let Some(found) = flows.iter().find_map(|flow| flow.disagreement(&reshaped)) {
            let (at, dims, lens) = match remedy {
                Remedy::Join => found.join,
                Remedy::Split => found.split,
            }?;
            regroup(&mut reshaped[at.statement], at.place, dims, &lens)?;
        }
        let pairs = reshaped.iter_mut().zip(statements);
        pairs.filter(|(new, old)| new.dst != old.dst).for_each(|(new, _)| as_pointwise(new));
        Some(reshaped)
    })
}

fn flows(statements: &[Statement], program: &Program) -> Vec<Flow> {
    let mut flows = vec![];
    for (reader, statement) in statements.iter().enumerate() {
        for (operand, read) in statement.op.reads().into_iter().enumerate() {
            let shape = &program.arrays[read.array].shape;
            let writes =
                |it: &Statement| it.dst.array == read.array && it.dst.may_overlap(read, shape);
            let writer = statements[..reader].iter().rposition(writes);
            flows.extend(writer.map(|writer| Flow { writer, reader, operand }));
        }
    }
    flows
}

/// A view, by its place among [`Statement::views`].
#[derive(Clone, Copy)]
struct ViewAt {
    statement: usize,
    place: usize,
}

/// Some dimensions of a view, and the lengths to replace them with.
type Change = Option<(ViewAt, RangeInclusive<usize>, Vec<u64>)>;

/// One view starts a dimension within a dimension of another. Either can give way.
struct Disagreement {
    join: Change,
    split: Change,
}

impl Flow {
    fn disagreement(&self, statements: &[Statement]) -> Option<Disagreement> {
        let (writer, reader) = (&statements[self.writer], &statements[self.reader]);
        let (written, read) = (&writer.dst, reader.op.reads()[self.operand]);
        if read.project(written).is_some() {
            return None;
        }
        let written = (written, ViewAt { statement: self.writer, place: writer.op.reads().len() });
        let read = (read, ViewAt { statement: self.reader, place: self.operand });
        [(written, read), (read, written)].into_iter().find_map(
            |((fine, fine_at), (coarse, at))| {
                let mut pairs =
                    moving(fine).flat_map(|it| moving(coarse).map(move |other| (it, other)));
                let (outer, dim) = pairs.find(|&(outer, dim)| {
                    (coarse.strides[dim] + 1..end(coarse, dim)).contains(&fine.strides[outer])
                })?;
                let stride = fine.strides[outer];
                let inner = (outer + 1..fine.shape.len()).find(|&it| fine.shape[it] > 1);
                let join = inner.filter(|&inner| end(fine, inner) == stride).map(|inner| {
                    // The rank stays, since a convolution's must.
                    let mut lens = vec![1; inner - outer];
                    lens.push(fine.shape[outer] * fine.shape[inner]);
                    (fine_at, outer..=inner, lens)
                });
                let is_even = stride % coarse.strides[dim] == 0 && end(coarse, dim) % stride == 0;
                let lens = [end(coarse, dim) / stride, stride / coarse.strides[dim]];
                let split = is_even.then(|| (at, dim..=dim, lens.map(|len| len as u64).into()));
                Some(Disagreement { join, split })
            },
        )
    }
}

/// The dimensions along which a view steps forwards.
fn moving(view: &View) -> impl Iterator<Item = usize> + '_ {
    (0..view.shape.len()).filter(|&dim| view.shape[dim] > 1 && view.strides[dim] > 0)
}

/// The stride of a dimension that would continue this one.
fn end(view: &View, dim: usize) -> i64 {
    view.strides[dim] * view.shape[dim] as i64
}

/// Gives some dimensions of the view at `place` new lengths, and so too those of the statement's
/// other views that run with them. On failure the statement is left half changed.
fn regroup(
    statement: &mut Statement,
    place: usize,
    dims: RangeInclusive<usize>,
    lens: &[u64],
) -> Option<()> {
    let old = statement.views().nth(place)?.shape[dims.clone()].to_vec();
    let (first, last, rank) = (*dims.start(), *dims.end(), statement.dst.shape.len());
    let change = |view: &mut View, first: usize| replace(view, first, &old, lens);
    let Statement { dst, op, .. } = statement;
    match op {
        Op::Map(_) | Op::Reduce { .. } => {
            statement.views_mut().try_for_each(|it| change(it, first))
        }
        Op::Matmul(product) if is_plain(product) && last + 1 < rank => {
            let Product { a, b, init, .. } = product;
            if last + 2 < rank {
                change(b, first)?;
            } else {
                // Rows become batches, or batches rows, that all have the same right factor.
                let shared = (first..last).all(|dim| b.shape[dim] == 1 || b.strides[dim] == 0);
                (shared && place != 1).then_some(())?;
                let batches = &lens[..lens.len() - 1];
                let one = (first..last).fold(b.clone(), |b, dim| b.slice(dim, 0, 1, 1));
                let with = |lens: &[u64]| [&b.shape[..first], lens, &b.shape[last..]].concat();
                let shape = Some(with(batches)).filter(|it| it.len() <= MAX_RANK)?;
                *b = one.reshape(&with(&vec![1; batches.len()]))?.broadcast(&shape)?;
            }
            [a, dst].into_iter().chain(init).try_for_each(|it| change(it, first))
        }
        Op::Conv { product, window, .. }
            if is_plain(product)
                && *window == Window::new([1, 1])
                && place != 1
                && dims == (2..=3) =>
        {
            let Product { a, init, .. } = product;
            [a, dst].into_iter().chain(init).try_for_each(|it| change(it, first))
        }
        Op::Gather { table, indices, axis } if place > 0 => {
            let (picked, first) =
                (indices.shape.len(), if place == 1 { first + *axis } else { first });
            match first.checked_sub(*axis)? {
                within if within + old.len() <= picked => change(indices, within),
                past if past >= picked => change(table, first + 1 - picked),
                _ => None,
            }?;
            change(dst, first)
        }
        _ => None,
    }
}

fn is_plain(product: &Product) -> bool {
    product.companions.is_empty() && !product.as_written
}

/// Replaces the lengths `old`, from dimension `first` on. A reduction's result has ones there.
fn replace(view: &mut View, first: usize, old: &[u64], new: &[u64]) -> Option<()> {
    let (before, rest) = view.shape.split_at(first);
    let (own, after) = rest.split_at(old.len());
    let ones = vec![1; new.len()];
    let new = if own == old { new } else { own.iter().all(|&len| len == 1).then_some(&ones)? };
    let shape = Some([before, new, after].concat()).filter(|it| it.len() <= MAX_RANK)?;
    *view = view.reshape(&shape)?;
    Some(())
}

/// A matmul whose rows were split is a batch of short ones, each of which would fill the matrix
/// unit again. A convolution by 1 × 1 filters has the same sums, and takes three dimensions as its rows.
fn as_pointwise(statement: &mut Statement) {
    let Statement { dst, op: Op::Matmul(product), .. } = statement else { return };
    let (b, rank) = (&product.b, dst.shape.len());
    let mut rows: Vec<_> = (0..rank - 1).filter(|&dim| dst.shape[dim] > 1).collect();
    let is_shared = rows.iter().all(|&dim| dim == rank - 2 || b.strides[dim] == 0);
    if !is_shared || !(2..=3).contains(&rows.len()) || statement.has_lengths() {
        return;
    }
    let Statement { dst, op: Op::Matmul(product), .. } = statement else { return };
    let (q, p) = (rows.pop(), rows.pop());
    let image = |view: &View| select(view, [rows.first().copied(), Some(rank - 1), p, q]);
    let b = select(&product.b, [Some(rank - 1), Some(rank - 2), None, None]);
    let (a, init) = (image(&product.a), product.init.as_ref().map(image));
    *dst = image(dst);
    let product = Product { a, b, init, ..product.clone() };
    statement.op = Op::Conv { product, window: Window::new([1, 1]), groups: 1, fill: 0 };
}

/// A view of some of its dimensions, with a length of 1 for each `None`.
fn select(view: &View, dims: [Option<usize>; 4]) -> View {
    let (shape, strides) = dims
        .into_iter()
        .map(|dim| dim.map_or((1, 1), |dim| (view.shape[dim], view.strides[dim])))
        .unzip();
    View { shape, strides, ..view.clone() }
}
