//! Which variables other code may read after a region has left its values in them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::Outside;
use super::access::{Access, Use};
use crate::front::c::ast::VarId;
use crate::front::c::lex::{BEGIN, END};
use crate::front::c::parse::prelude::LOOPS;

/// What comes before a statement that runs whenever its block does.
const SEPARATORS: [&str; 5] = [";", "{", "}", BEGIN, END];

impl Outside<'_> {
    /// For the region that has these tokens and names these variables. Code before it counts too:
    /// a function that reads a global, the next trip of a loop, and whoever holds an address.
    pub(super) fn used_later(
        &self,
        region: Range<usize>,
        named: &BTreeSet<VarId>,
    ) -> BTreeSet<VarId> {
        let mut used = self.read_unset(region.end..self.lexed.tokens.len());
        used.extend(self.read_unset(0..region.start).into_iter().filter(|&id| self.is_global(id)));
        if let Some(start) = self.enclosing(region.start).filter_map(|it| self.loop_of(it)).last() {
            let read = self.read_unset(start..region.start);
            used.extend(read.into_iter().filter(|&id| self.declared_at[id] < start));
        }
        let is_kept = |it: &Use| match it.access {
            Access::Lend(_) => self.unit.variables[it.variable].dims.is_empty(),
            access => access == Access::Store,
        };
        let kept = self.uses_in(0..region.start).filter(|it| is_kept(it));
        used.extend(kept.map(|it| it.variable));
        &used & named
    }

    /// The variables that some tokens may read before they have assigned them.
    fn read_unset(&self, tokens: Range<usize>) -> BTreeSet<VarId> {
        let (mut read, mut set_until) = (BTreeSet::new(), BTreeMap::new());
        for &Use { variable, at, .. } in self.uses_in(tokens) {
            if set_until.get(&variable).is_some_and(|&end| at < end) {
                continue;
            }
            match self.is_reset(at) {
                true => _ = set_until.insert(variable, self.reach(at)),
                false => _ = read.insert(variable),
            }
        }
        read
    }

    /// Whether the variable named `at` is being assigned a value that does not depend on it.
    fn is_reset(&self, at: usize) -> bool {
        self.text(at + 1) == "="
            && self.before(at) != "*"
            && !self.holds_any(self.expression_at(at + 2), &[self.text(at)])
    }

    /// The end of the code that cannot run without the assignment `at` having run.
    fn reach(&self, at: usize) -> usize {
        // In `i = j = 0, k = 0`, each is assigned if the first is.
        let is_break =
            |text| SEPARATORS.contains(&text) || ["(", ")", "else", ":", "?"].contains(&text);
        let start = (1..=at).rev().find(|&it| is_break(self.before(it))).unwrap_or(at);
        let starts_loop = self.before(start) == "(" && self.before(start - 1) == "for";
        let statement = if starts_loop { start - 2 } else { start };
        let block = self.enclosing(statement).next().filter(|&open| self.text(open) == "{");
        match block.filter(|_| SEPARATORS.contains(&self.before(statement))) {
            Some(brace) => self.closing(brace),
            None if starts_loop => self.statement_end(statement),
            None => at,
        }
    }

    /// Where the loop begins whose body this bracket opens, if it opens one.
    fn loop_of(&self, brace: usize) -> Option<usize> {
        let mut start = brace.checked_sub(1)?;
        if self.text(start) == ")" {
            start = self.enclosing(start).next()?.checked_sub(1)?;
        }
        LOOPS.contains(&self.text(start)).then_some(start)
    }
}
