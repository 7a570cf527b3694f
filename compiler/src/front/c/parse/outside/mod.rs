//! What the code outside the regions does with their variables.
//!
//! That code is not parsed, so every answer comes from the tokens around each name, and errs on
//! the side of "it may".

mod access;
mod earlier;
mod later;
mod pointers;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, Range};

use self::access::{Access, Use};
use super::Parser;
use crate::front::c::ast::{Place, Unit, VarId};

/// The functions of the C library that only read what they are pointed at.
const READERS: &str = "printf fprintf puts fputs fwrite write free memcmp strcmp strlen";

/// A file that has been read to its end.
struct Outside<'a> {
    parser: &'a Parser<'a>,
    /// By the token of the name.
    uses: BTreeMap<usize, Use>,
    /// For a use of an address, the pointer that gets it.
    receivers: BTreeMap<usize, VarId>,
    /// The variables through which a number may be written.
    written: BTreeSet<VarId>,
}

impl<'a> Deref for Outside<'a> {
    type Target = Parser<'a>;

    fn deref(&self) -> &Parser<'a> {
        self.parser
    }
}

impl Parser<'_> {
    /// What has been read, once [`find_region`](Self::find_region) has reached the end.
    pub fn finish(mut self) -> Unit {
        let (mut prelude, mut regions) =
            (std::mem::take(&mut self.unit.prelude), std::mem::take(&mut self.unit.regions));
        let uses = self.mentions.iter().map(|(&at, &id)| (at, self.use_at(at, id))).collect();
        let (receivers, written) = Default::default();
        let mut outside = Outside { parser: &self, uses, receivers, written };
        let pointings = outside.pointings();
        outside.follow(&pointings);
        outside.fill_prelude(pointings, &mut prelude);
        for (region, tokens) in regions.iter_mut().zip(&self.region_tokens) {
            region.named = outside.uses_in(tokens.clone()).map(|it| it.variable).collect();
            region.used_later = outside.used_later(tokens.clone(), &region.named);
            region.exposed = outside.exposed(&region.named);
        }
        Unit { prelude, regions, ..self.unit }
    }
}

impl Outside<'_> {
    fn uses_in(&self, tokens: Range<usize>) -> impl Iterator<Item = &Use> {
        self.uses.range(tokens.start..tokens.end.max(tokens.start)).map(|(_, it)| it)
    }

    fn is_global(&self, id: VarId) -> bool {
        self.unit.variables[id].place == Place::Global
    }

    /// Whether a use may change a number in its variable, then or later.
    fn may_write(&self, it: &Use) -> bool {
        let variable = &self.unit.variables[it.variable];
        match (it.access, self.receivers.get(&it.at)) {
            _ if variable.is_const && !variable.is_pointer => false,
            (Access::Read | Access::Repoint, _) => false,
            (Access::Write, _) | (Access::Store, None) => true,
            (_, Some(&receiver)) => {
                // Numbers may be written as the members of a structure, which are not followed.
                let is_recast = variable.ty.is_some() && self.unit.variables[receiver].ty.is_none();
                is_recast || self.written.contains(&receiver)
            }
            (Access::Lend(call), None) => {
                let (function, first) = (self.before(call), self.expression_at(call + 1));
                let is_copied = ["memcpy", "memmove"].contains(&function) && it.at > first.end;
                !is_copied && !READERS.split(' ').any(|reader| reader == function)
            }
        }
    }

    /// Those of `named` that a pointer may lead to.
    fn exposed(&self, named: &BTreeSet<VarId>) -> BTreeSet<VarId> {
        let escapes =
            self.uses.values().filter(|it| matches!(it.access, Access::Lend(_) | Access::Store));
        let escaped: BTreeSet<_> = escapes.map(|it| it.variable).collect();
        let is_exposed = |id: &VarId| {
            let variable = &self.unit.variables[*id];
            variable.is_pointer
                || variable.has_rows()
                || !variable.is_const && (self.is_global(*id) || escaped.contains(id))
        };
        named.iter().copied().filter(is_exposed).collect()
    }
}
