//! The clusters that the kernel can run: an attention, and conversions of its keys and values.
//!
//! A cache is often kept in a narrower or a wider type than it is multiplied in, perhaps with a
//! scale for each key. The kernel then converts each chunk as it loads it, so the converted cache
//! never lies in DRAM.

use crate::array::conversion::{converted, converts};
use crate::array::{Attention, Expr, Program, Statement, View};
use crate::fusion::Cluster;

/// A cluster as one attention, and how its keys and values are made.
pub struct Gathered<'a> {
    pub statement: &'a Statement,
    pub attention: &'a Attention,
    /// Of the keys, and of the values. Each is a read, or a chain of functions that starts with a
    /// conversion.
    pub feeds: [Expr; 2],
}

impl<'a> Gathered<'a> {
    pub fn of(cluster: &'a Cluster, program: &Program) -> Option<Self> {
        let (last, others) = cluster.statements.split_last()?;
        let mut gathered = Self::alone(last)?;
        let Attention { q, k, v, mask, .. } = gathered.attention;
        for (at, statement) in others.iter().enumerate().rev() {
            let array = statement.dst.array;
            let is_needed_whole =
                cluster.live_out[at] || mask.iter().chain([q]).any(|view| view.array == array);
            let is_overwritten =
                |view: &View| cluster.statements[at..].iter().any(|it| it.dst.array == view.array);
            let feeds = gathered.feeds.iter().flat_map(Expr::reads).any(|it| it.array == array);
            if is_needed_whole || !feeds || statement.op.reads().into_iter().any(is_overwritten) {
                return None;
            }
            // Work on the scales alone would be repeated for each column.
            [k, v].iter().find(|it| it.distinct_elements() == statement.dst.elements())?;
            for feed in &mut gathered.feeds {
                inline(feed, statement, program)?;
                innermost(feed)?;
            }
        }
        // Other arithmetic, such as a bias, is better done where the keys are computed.
        let starts_well = |feed| match innermost(feed) {
            Some(Expr::Apply(func, _)) => converts(*func),
            _ => true,
        };
        gathered.feeds.iter().all(starts_well).then_some(gathered)
    }

    pub fn alone(statement: &'a Statement) -> Option<Self> {
        let attention = statement.op.attention()?;
        let feeds = [&attention.k, &attention.v].map(|view| Expr::Read(view.clone()));
        Some(Self { statement, attention, feeds })
    }

    /// Whether it converts an 8-bit state, or an output such as a model's `present`.
    pub fn widens_cache(&self, program: &Program) -> bool {
        let converted = self.feeds.iter().filter(|feed| matches!(feed, Expr::Apply(..)));
        let mut arrays = converted.flat_map(Expr::reads).map(|view| &program.arrays[view.array]);
        arrays.any(|array| array.role.is_result() && array.dtype.bits() <= 8)
    }

    /// What the kernel touches: the queries, the reads of both feeds, any mask, and the result.
    pub fn views(&self) -> impl Iterator<Item = &View> {
        let Attention { q, mask, .. } = self.attention;
        let fed = self.feeds.iter().flat_map(Expr::reads);
        [q].into_iter().chain(fed).chain(mask).chain([&self.statement.dst])
    }
}

/// Replaces each read of what `statement` writes by its right side.
fn inline(expr: &mut Expr, statement: &Statement, program: &Program) -> Option<()> {
    match expr {
        Expr::Read(view) if view.array == statement.dst.array => {
            *expr = converted(view, statement, program)?;
        }
        Expr::Apply(_, operands) => {
            operands.iter_mut().try_for_each(|it| inline(it, statement, program))?;
        }
        Expr::Read(_) | Expr::Literal(..) => {}
    }
    Some(())
}

/// Where a chain starts, if `expr` is one: each function takes the result of at most one other.
fn innermost(expr: &Expr) -> Option<&Expr> {
    let Expr::Apply(func, operands) = expr else { return Some(expr) };
    let mut inner = operands.iter().filter(|it| matches!(it, Expr::Apply(..)));
    match (inner.next(), inner.next()) {
        // An instruction converts only a tensor.
        _ if converts(*func) && matches!(operands[0], Expr::Literal(..)) => None,
        (None, _) => Some(expr),
        (Some(inner), None) => innermost(inner),
        (Some(_), Some(_)) => None,
    }
}
