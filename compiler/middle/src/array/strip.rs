//! Strip mining: runs a loop over independent rows for a few rows at a time.
//!
//! Each stage of a batch of FFTs rewrites every row, and the batch does not fit on chip. But no row
//! needs another. So an outer loop takes a strip of rows through all the stages, and what the loop
//! carries shrinks to a strip, which can [stay on chip](crate::tile::keep_on_chip).

use std::collections::BTreeMap;
use std::ops::Range;

use tensim_isa::{Machine, Memory, row_major};

use super::block::blocks;
use super::{Array, ArrayId, Expr, Item, Op, Program, Role, Statement, View, visit_mut};

/// What a loop carries may take this part of NBin. Its other values, and tiles, need the rest.
const SHARE_OF_NBIN: u64 = 4;

/// Strips save traffic, but are copied in and out and may be too low to fill the units. So `cost`
/// has the last word.
pub fn strip_mine(
    mut program: Program,
    machine: &Machine,
    cost: &mut dyn FnMut(&Program) -> f64,
) -> Program {
    // Other cores would rather share the rows, and a run's arguments may change how many there are.
    let mut at = if machine.cores == 1 && program.arguments.is_empty() { 0 } else { usize::MAX };
    while at < program.body.len() {
        if let Some(strips) = Strips::around(at, &program, machine) {
            let (start, mut mined) = (strips.items.start, program.clone());
            strips.apply(&mut mined);
            if cost(&mined) < cost(&program) {
                (program, at) = (mined, start);
            }
        }
        at += 1;
    }
    program
}

/// Some of a program's items, in which each row of what is written depends on that row alone.
struct Strips {
    items: Range<usize>,
    rows: u64,
    /// The rows in a strip.
    height: u64,
    /// For each array that is written, its axis of rows.
    axes: Axes,
}

type Axes = BTreeMap<ArrayId, usize>;

impl Strips {
    /// For the loop at `at`, with as many of its neighbours as have the same rows.
    fn around(at: usize, program: &Program, machine: &Machine) -> Option<Self> {
        let body = &program.body;
        let Item::Loop { trips: 2.., .. } = body[at] else { return None };
        let carried = carried(&body[at]).into_iter().map(|id| &program.arrays[id]);
        let rows = *carried.clone().max_by_key(|it| it.bytes())?.shape.first()?;
        let (all, room) = (carried.map(Array::bytes).sum::<u64>(), machine.size(Memory::NBin));
        let most = rows.saturating_mul(room / SHARE_OF_NBIN) / all.max(1);
        let height = (1..=most.min(rows)).rev().find(|&it| rows.is_multiple_of(it))?;
        (all > room / 2).then_some(())?;

        let (mut items, mut axes) = (at..at + 1, row_axes(&body[at..=at], rows, program)?);
        loop {
            let wider = [items.start.wrapping_sub(1)..items.end, items.start..items.end + 1];
            let found = wider
                .into_iter()
                .find_map(|it| Some((it.clone(), row_axes(body.get(it)?, rows, program)?)));
            let Some(found) = found else { break };
            (items, axes) = found;
        }
        let strips = Self { items, rows, height, axes };
        // Each strip reads again what all rows share, unless that can stay on chip too.
        let shared: u64 =
            strips.shared(program).into_iter().map(|id| program.arrays[id].bytes()).sum();
        (shared <= machine.size(Memory::Sb) / 2 || shared.saturating_mul(rows / height) < all)
            .then_some(strips)
    }

    /// The arrays of which every row reads the same elements.
    fn shared(&self, program: &Program) -> Vec<ArrayId> {
        let mut shared = vec![];
        for statement in program.body[self.items.clone()].iter().flat_map(Item::statements) {
            let dims = self.dims(statement, program).into_iter().zip(statement.views());
            let same = dims.filter(|(dim, view)| dim.is_none_or(|dim| view.strides[dim] == 0));
            shared.extend(same.map(|(_, view)| view.array));
        }
        shared.sort_unstable();
        shared.dedup();
        shared
    }

    /// The dimension of rows in each of a statement's views.
    fn dims(&self, statement: &Statement, program: &Program) -> Vec<Option<usize>> {
        let (dst, axis) = (&statement.dst, self.axes[&statement.dst.array]);
        let dim = row_dim(dst, &program.arrays[dst.array].shape, axis);
        dim.and_then(|dim| parallel_dims(statement, dim)).expect("`row_axes` has checked it")
    }

    fn apply(self, program: &mut Program) {
        let Self { rows, height, .. } = self;
        let dims = program.body[self.items.clone()].iter().flat_map(Item::statements);
        let mut dims = Vec::from_iter(dims.map(|it| self.dims(it, program))).into_iter();
        let origin = program.body[self.items.start].statements().next().map(|it| it.origin.clone());
        let origin = origin.expect("no item is empty");
        let mut body: Vec<_> = program.body.drain(self.items.clone()).collect();

        // A strip of each array that is carried, or that nothing else uses, takes its place.
        let carried: Vec<_> = body.iter().flat_map(carried).collect();
        let (mut strips, mut before, mut after) = (BTreeMap::new(), vec![], vec![]);
        for (&id, &axis) in &self.axes {
            let array = program.arrays[id].clone();
            let is_outside = array.role != Role::Temporary
                || program.statements().flat_map(Statement::views).any(|it| it.array == id);
            if axis > 0 || (is_outside && !carried.contains(&id)) {
                continue;
            }
            let mut shape = array.shape.clone();
            shape[0] = height;
            let name = format!("{}.strip", array.name);
            let strip = program.add_array(Array { name, shape, role: Role::Temporary, ..array });
            let home =
                View::whole(id, &array.shape).slice(0, 0, height, 1).moving(0, &[height as i64]);
            let assign = |dst: &View, expr| {
                Item::Statement(Statement {
                    dst: dst.clone(),
                    op: Op::Map(expr),
                    origin: origin.clone(),
                })
            };
            if !is_set_first(&body, id, &array.shape) {
                let first = if is_outside {
                    Expr::Read(home.clone())
                } else {
                    Expr::Literal(array.dtype, 0)
                };
                before.push(assign(&strip, first));
            }
            after.extend(is_outside.then(|| assign(&home, Expr::Read(strip.clone()))));
            strips.insert(id, strip.array);
        }

        visit_mut(&mut body, &mut |statement| {
            for (view, dim) in
                statement.views_mut().zip(dims.next().expect("it has its dimensions"))
            {
                let strip = strips.get(&view.array);
                let step = dim
                    .filter(|_| strip.is_none())
                    .map_or(0, |dim| view.strides[dim] * height as i64);
                if step != 0 || !view.moves.is_empty() {
                    view.moves.insert(0, step);
                }
                dim.into_iter().for_each(|dim| view.shape[dim] = height);
                view.array = strip.copied().unwrap_or(view.array);
            }
        });
        let body = [before, body, after].concat();
        program
            .body
            .insert(self.items.start, Item::Loop { trips: rows / height, limits: vec![], body });
    }
}

/// The arrays that a loop writes, and may read on a trip before that trip has written them.
fn carried(item: &Item) -> Vec<ArrayId> {
    let (mut written, mut read_first) = (Vec::<&View>::new(), vec![]);
    for Statement { dst, op, .. } in item.statements().filter(|_| matches!(item, Item::Loop { .. }))
    {
        let fresh =
            op.reads().into_iter().filter(|read| written.iter().all(|it| it.array != read.array));
        read_first.extend(fresh.map(|read| read.array));
        written.push(dst);
    }
    read_first.retain(|&id| written.iter().any(|it| it.array == id && it.moves.is_empty()));
    read_first.sort_unstable();
    read_first.dedup();
    read_first
}

/// Whether the first statement to touch an array writes all of it.
fn is_set_first(items: &[Item], id: ArrayId, shape: &[u64]) -> bool {
    let mut statements = items.iter().flat_map(Item::statements);
    statements.find(|it| it.views().any(|view| view.array == id)).is_some_and(|first| {
        first.op.reads().iter().all(|read| read.array != id)
            && first.dst.covers(&View::whole(id, shape), shape)
    })
}

/// The axis of `rows` in each array that the items write, if no statement mixes two rows.
fn row_axes(items: &[Item], rows: u64, program: &Program) -> Option<Axes> {
    let statements = || items.iter().flat_map(Item::statements);
    let shape = |view: &View| &program.arrays[view.array].shape[..];
    let mut axes = Axes::new();
    blocks(items).iter().flat_map(|it| &it.loops).all(|it| it.limits.is_empty()).then_some(())?;
    for Statement { dst, .. } in statements() {
        let mut fitting = (0..shape(dst).len()).filter(|&axis| shape(dst)[axis] == rows);
        let axis = fitting.find(|&axis| row_dim(dst, shape(dst), axis).is_some())?;
        axes.entry(dst.array).or_insert(axis);
    }
    for statement in statements() {
        let own = |view: &View| axes.get(&view.array).map(|&axis| row_dim(view, shape(view), axis));
        let dims = parallel_dims(statement, own(&statement.dst)??)?;
        let agrees = |(view, dim): (&View, Option<usize>)| {
            own(view).is_none_or(|own| own.is_some() && own == dim)
        };
        (statement.views().zip(dims).all(agrees) && !statement.has_lengths()).then_some(())?;
    }
    Some(axes)
}

/// The dimension of a view that runs along all of an axis of its array, if nothing else moves along it.
fn row_dim(view: &View, shape: &[u64], axis: usize) -> Option<usize> {
    let (rows, pitch) = (shape[axis], row_major(shape)[axis]);
    let dim =
        (0..view.shape.len()).find(|&dim| view.shape[dim] == rows && view.strides[dim] == pitch)?;
    // Every element must lie in the first row, once that dimension is dropped. A view that moves is
    // taken to stay within its axes, as indices must.
    let (first, block) = (view.clone().slice(dim, 0, 1, 1), pitch * rows as i64);
    let within = |stride: &i64| stride % block != 0;
    let dims = first.shape.iter().zip(&first.strides).filter(|it| *it.0 > 1 && within(it.1));
    let reach = super::index::reach(first.offset % block, dims);
    let stays = *reach.start() >= 0 && *reach.end() < pitch.into();
    let is_whole_axis = axis == 0 || !view.moves.iter().any(within);
    (stays && is_whole_axis).then_some(dim)
}

/// If a statement works on each index of one of its result's dimensions apart: the matching
/// dimension of each of its views, or `None` for a view that all indices share.
fn parallel_dims(statement: &Statement, dim: usize) -> Option<Vec<Option<usize>>> {
    let (count, rank) = (statement.views().count(), statement.dst.shape.len());
    let mut dims = vec![Some(dim); count];
    match &statement.op {
        Op::Map(_) => {}
        Op::Reduce { src, .. } if src.shape[dim] == statement.dst.shape[dim] => {}
        Op::Scan { axis, .. } if *axis != dim => {}
        Op::Pool { .. } if dim < 2 => {}
        Op::Matmul(product) if product.macs.is_none() && dim + 2 < rank => {}
        Op::Matmul(product) | Op::Conv { product, .. }
            if product.macs.is_none()
                && dim == if let Op::Conv { .. } = statement.op { 0 } else { rank - 2 } =>
        {
            let right = (0..count).filter(|&at| product.companions.factor_of(at) == Some(1));
            right.for_each(|at| dims[at] = None);
        }
        Op::Gather { axis, .. } if dim < *axis => dims[1] = None,
        Op::Gather { indices, axis, .. } if dim < axis + indices.shape.len() => {
            (dims[0], dims[1]) = (None, Some(dim - axis));
        }
        _ => return None,
    }
    Some(dims)
}
