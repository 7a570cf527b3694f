//! Copies of up to 16 bytes at a time, which do not hold up the thread if they go to shared memory.

use tensim_isa::Instr;

use super::Writer;
use crate::back::cuda::facts::is_multiple;
use crate::back::cuda::storage::{ALIGNMENT, Place};
use crate::back::cuda::task::Task;
use crate::tensor::Expr;

/// One dimension of a copy.
struct Run {
    len: Expr,
    capacity: i64,
    /// Of the destination and of the source.
    strides: [i64; 2],
}

impl Writer<'_> {
    /// Writes nothing, and returns `None`, unless both ends are sure to consist of aligned words.
    pub(super) fn copy_in_words(&mut self, task: &Task) -> Option<()> {
        let (program, ends) = (self.program, [&task.dst, task.source(0)]);
        let (dtype, roots) = (self.dtype(&task.dst), ends.map(|tile| program.root(tile.tensor).0));
        let (mut runs, firsts) = (self.runs(task), ends.map(|tile| self.offset(tile, &[])));
        let (line, outer) = runs.split_last_mut()?;
        if line.strides != [1; 2]
            || dtype.is_packed()
            || roots.iter().any(|&it| program.is_reference(it))
        {
            return None;
        }
        let suits = |&(_, unit): &(u64, u64)| {
            let strides = outer.iter().flat_map(|run| run.strides).map(Expr::from);
            let mut all = strides.chain(firsts.clone()).chain([line.len.clone()]);
            unit > 0 && all.all(|it| is_multiple(&it, unit))
        };
        let (bytes, unit) = [ALIGNMENT, 8, 4]
            .map(|bytes| (bytes, bytes / dtype.bytes_for(1)))
            .into_iter()
            .find(suits)?;
        let (len, unit) = (line.len.clone(), unit as i64);
        *line = Run {
            len: self.facts.simplify(&len.over(unit)),
            capacity: (line.capacity + unit - 1) / unit,
            strides: [unit; 2],
        };

        let at =
            self.each(&runs.iter().map(|run| (run.len.clone(), run.capacity)).collect::<Vec<_>>());
        let [to, from] = [0, 1].map(|end| {
            let steps = at.iter().zip(&runs).map(|(index, run)| index.clone() * run.strides[end]);
            self.address(ends[end], &steps.fold(firsts[end].clone(), |sum, step| sum + step))
        });
        let is_load = matches!(
            (&task.instr, self.storage.places[roots[0]]),
            (Instr::LoadV { .. }, Place::Shared(_))
        );
        self.line(format!(
            "{}<{bytes}>({to}, {from});",
            if is_load { "ptx::start_copy" } else { "copy" }
        ));
        Some(())
    }

    /// Outermost first. Dimensions that follow on from each other at both ends are joined.
    fn runs(&self, task: &Task) -> Vec<Run> {
        let strides = [&task.dst, task.source(0)].map(|tile| self.program.strides(tile));
        let mut runs: Vec<Run> = vec![];
        for (dim, capacity) in task.spread(self.program, &self.facts) {
            let run = Run {
                len: task.dst.dims[dim].len.clone(),
                capacity,
                strides: [0, 1].map(|end| strides[end][dim]),
            };
            match (runs.last_mut(), run.len.constant()) {
                (_, Some(1)) => {}
                (Some(outer), Some(len))
                    if outer.strides == run.strides.map(|stride| stride * len) =>
                {
                    *outer =
                        Run { len: outer.len.clone() * len, capacity: outer.capacity * len, ..run };
                }
                _ => runs.push(run),
            }
        }
        runs
    }
}
