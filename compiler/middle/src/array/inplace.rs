//! Lays an output that extends or updates an input over that input, as runtimes do with a model's
//! `past` and `present`. The statement that copied the one into the other goes.

use super::block::{Block, blocks};
use super::ir::visit_mut;
use super::{Expr, Item, Op, Overlay, Program, Role, Statement, View};

pub fn lay_in_place(mut program: Program) -> Program {
    let mut at = 0;
    while at < program.body.len() {
        let Some(overlay) = copied(&program, &program.body[at])
            .filter(|&it| is_update(&program, it) && is_legal(&program, at, it))
        else {
            at += 1;
            continue;
        };
        program.body.remove(at);
        let shapes = [overlay.input, overlay.output].map(|id| program.arrays[id].shape.clone());
        visit_mut(&mut program.body, &mut |statement| {
            for read in statement.views_mut().filter(|view| view.array == overlay.input) {
                *read = moved(read, overlay, [&shapes[0], &shapes[1]]).expect("it was checked");
            }
        });
        program.overlays.push(overlay);
    }
    program
}

/// The two arrays, if an item copies all of an input to the first corner of an output.
fn copied(program: &Program, item: &Item) -> Option<Overlay> {
    let Item::Statement(Statement { dst, op: Op::Map(Expr::Read(src)), .. }) = item else {
        return None;
    };
    let overlay = Overlay { input: src.array, output: dst.array };
    let (input, output) = (&program.arrays[src.array], &program.arrays[dst.array]);
    let fits = input.shape.len() == output.shape.len()
        && input.shape.iter().zip(&output.shape).all(|(a, b)| a <= b);
    let is_new = program.overlays.iter().all(|it| it.input != src.array && it.output != dst.array);
    let has_roles = matches!(input.role, Role::Input { .. }) && output.role == Role::Output;
    let is_all = src.is_fixed() && src.distinct_elements() == input.shape.iter().product::<u64>();
    (fits && is_new && has_roles && is_all).then_some(())?;
    let home = moved(src, overlay, [&input.shape, &output.shape])?;
    (dst.is_fixed() && home.offset == dst.offset && home.runs() == dst.runs()).then_some(overlay)
}

/// Whether the other statements add to the output, or change at most half of the input's part. A
/// plain copy is none of that, and neither is the starting value of an array that is worked out anew.
fn is_update(program: &Program, overlay: Overlay) -> bool {
    let (corner, shape) = (program.corner(overlay), &program.arrays[overlay.output].shape);
    let (mut writes, mut changed) = (0, 0.0);
    for Block { loops, statements } in blocks(&program.body) {
        let trips: f64 = loops.iter().map(|enclosing| enclosing.trips as f64).product();
        for Statement { dst, op, .. } in
            statements.iter().filter(|it| it.dst.array == overlay.output)
        {
            let written = if let Op::Scatter { src, .. } = op { src } else { dst };
            writes += 1;
            changed += if dst.may_overlap(&corner, shape) {
                trips * written.elements() as f64
            } else {
                0.0
            };
        }
    }
    // The copy is among them.
    writes > 1 && changed <= 1.5 * corner.elements() as f64
}

/// Whether the corner holds the input for as long as that is read, and nothing else until the copy.
fn is_legal(program: &Program, copy: usize, overlay: Overlay) -> bool {
    let shapes = [overlay.input, overlay.output].map(|id| &program.arrays[id].shape[..]);
    let corner = program.corner(overlay);
    let meets = |view: &View| view.array == overlay.output && view.may_overlap(&corner, shapes[1]);
    let mut is_spoilt = false;
    for (at, item) in program.body.iter().enumerate().filter(|(at, _)| *at != copy) {
        let views = || item.statements().flat_map(Statement::views);
        let spoils = item.statements().any(|statement| meets(&statement.dst));
        // A statement reads in full before it writes, but a loop or a scatter goes in turns.
        let reads_first = matches!(item, Item::Statement(it) if !it.op.is_scatter());
        let is_gone = is_spoilt || (spoils && !reads_first);
        let is_readable = |view: &View| !is_gone && moved(view, overlay, shapes).is_some();
        let mut reads = views().filter(|view| view.array == overlay.input);
        if (at < copy && views().any(meets)) || !reads.all(is_readable) {
            return false;
        }
        is_spoilt |= spoils;
    }
    true
}

/// A view of the input, as one of the output.
fn moved(view: &View, overlay: Overlay, [inner, outer]: [&[u64]; 2]) -> Option<View> {
    let array = overlay.output;
    // An input that is shorter only in its first dimension keeps its strides.
    if inner.get(1..) == outer.get(1..) {
        return Some(View { array, ..view.clone() });
    }
    let (at, strides) = (view.locate(inner)?, tensim_isa::row_major(outer));
    let offset = at.start.iter().zip(&strides).map(|(&start, by)| start as i64 * by).sum();
    let strides = at.along.iter().map(|along| along.map_or(0, |dim| strides[dim])).collect();
    Some(View { array, offset, strides, ..view.clone() })
}
