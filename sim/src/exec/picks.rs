//! Runs an operation that picks rows as one plain operation for each index, in row-major order.
//!
//! So its definition, its kernel and all that looks on see only the rows that it touches.

use arrayvec::ArrayVec;
use tensim_isa::instr::MAX_OPERANDS;
use tensim_isa::op::{Operand, Use};
use tensim_isa::{Descriptor, Dims, Op, num};

use super::Cause;
use super::view::{Bound, Layout, View, ViewMut, indices};

/// Calls `run` with each row's operation and that row's index in `dst`; or else with `op` itself
/// and no index, if it picks nothing.
pub fn each_row(
    op: &Op<'_>,
    bound: Bound<'_>,
    mut run: impl FnMut(&Op<'_>, Bound<'_>, &[usize]) -> Result<(), Cause>,
) -> Result<(), Cause> {
    if op.indices().is_none() {
        return run(op, bound, &[]);
    }
    let mut sources: ArrayVec<_, MAX_OPERANDS> =
        (0..op.sources.len()).map(|source| bound.apart(source)).collect();
    let picks = sources.pop().expect("the indices come last");
    let layouts = [bound.dst.layout].into_iter().chain(sources.iter().map(|view| view.layout));
    let rows = op.uses().zip(layouts).map(|(whole, layout)| Row::new(whole, layout, picks));
    let mut rows: ArrayVec<_, MAX_OPERANDS> = rows.collect();
    for index in indices(&picks.layout.shape) {
        rows.iter_mut().try_for_each(|row| row.seek(picks, &index))?;
        let operands = rows[1..].iter().map(|row| Operand::Tensor(&row.tensor)).collect();
        let views = rows[1..].iter().zip(&sources);
        let views = views.map(|(row, view)| Some(View { layout: &row.layout, ..*view })).collect();
        let dst = ViewMut { layout: &rows[0].layout, bytes: bound.dst.bytes };
        let op = Op { dst: &rows[0].tensor, sources: operands, ..*op };
        run(&op, Bound { dst, sources: views }, &rows[0].index)?;
    }
    Ok(())
}

/// One row of an operand, as the machine and as the host see it.
struct Row<'a> {
    tensor: Descriptor,
    layout: Layout,
    index: Dims<usize>,
    is_picked: bool,
    /// The whole operand in the machine's memory, and in the host's.
    wholes: (&'a Descriptor, &'a Layout),
}

impl<'a> Row<'a> {
    fn new(whole: Use<'a>, host: &'a Layout, picks: View<'_>) -> Self {
        let (mut tensor, is_picked) = (whole.tensor.clone(), whole.picks.is_some());
        let outer = if is_picked { 1 } else { picks.layout.shape.len() };
        tensor.shape.drain(..outer);
        tensor.strides.drain(..outer);
        let wholes = (whole.tensor, host);
        Self { tensor, layout: host.trailing(outer, 0), index: Dims::new(), is_picked, wholes }
    }

    /// Moves to the row that goes with `picks[index]`. A negative pick wraps once.
    fn seek(&mut self, picks: View<'_>, index: &Dims<usize>) -> Result<(), Cause> {
        let (machine, host) = &self.wholes;
        self.index.clone_from(index);
        if self.is_picked {
            let (index, rows) = (num::to_i64(picks.get(index), picks.layout.dtype), host.shape[0]);
            let row = if index < 0 { index + rows as i64 } else { index } as usize;
            if row >= rows {
                return Err(Cause::Index { index, rows: rows as u64 });
            }
            self.index = [row].into_iter().collect();
        }
        if !machine.is_empty() {
            let first = machine.element(self.index.iter().map(|&at| at as u64));
            (self.tensor.address, self.tensor.bit) = (first.address, first.bit);
        }
        self.layout.offset = host.at(&self.index);
        Ok(())
    }
}
