//! Code that comes before a region, and yet may read what the region leaves.

use std::collections::BTreeSet;

use super::{Meaning, Parser};
use crate::front::c::ast::VarId;
use crate::front::c::lex::Class;

impl Parser<'_> {
    /// For the region that begins at the next token: the variables whose address its function has
    /// taken, and those that the next trip of a loop around it reads before it assigns them.
    pub(super) fn read_by_earlier_code(&self) -> BTreeSet<VarId> {
        let blocks = self.open_blocks();
        let function = blocks.last().copied().unwrap_or(self.at);
        let repeated = blocks.iter().rev().find_map(|&brace| self.loop_of(brace));
        let (mut named, mut read) = (BTreeSet::new(), BTreeSet::new());
        for at in function + 1..self.at {
            let Some(&Meaning::Variable(id)) = self.meaning(self.text(at)) else { continue };
            if [".", "->"].contains(&self.text(at - 1)) {
                continue;
            }
            let is_first_in_loop = repeated.is_some_and(|start| start < at) && named.insert(id);
            if is_first_in_loop && !self.sets_afresh(at) || self.takes_address(at) {
                read.insert(id);
            }
        }
        read
    }

    /// Whether the variable named `at` is declared or assigned, without regard to what it held.
    fn sets_afresh(&self, at: usize) -> bool {
        self.is_reset(at) || self.declared_at.contains(&at)
    }

    fn takes_address(&self, at: usize) -> bool {
        let Some([before, sign]) = self.lexed.tokens[..at].last_chunk() else { return false };
        sign.text == "&" && before.class == Class::Symbol && ![")", "]"].contains(&before.text)
    }

    /// Where each brace that is still open lies, from the innermost out.
    fn open_blocks(&self) -> Vec<usize> {
        let outward = |&inner: &usize| self.opening(inner, ["{", "}"]);
        let blocks = std::iter::successors(outward(&self.at), outward);
        blocks.take(self.scopes.len() - 1).collect()
    }

    /// Where the loop begins whose body this brace opens, if it opens one.
    fn loop_of(&self, brace: usize) -> Option<usize> {
        let mut start = brace.checked_sub(1)?;
        if self.text(start) == ")" {
            start = self.opening(start, ["(", ")"])?.checked_sub(1)?;
        }
        ["for", "while", "do"].contains(&self.text(start)).then_some(start)
    }

    /// The nearest bracket that is open just before the token `at`.
    fn opening(&self, at: usize, [open, close]: [&str; 2]) -> Option<usize> {
        let mut depth = 1;
        (0..at).rev().find(|&at| {
            depth += i64::from(self.text(at) == close) - i64::from(self.text(at) == open);
            depth == 0
        })
    }
}
