//! Where pointers are pointed: by initialisers, by assignments and by calls.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::Outside;
use super::access::{Access, Use};
use crate::front::c::prelude::{Address, Pointing};

impl Outside<'_> {
    pub(super) fn pointings(&self) -> Vec<Pointing> {
        let assigned = |id, value: Range<usize>| {
            let targets = [(id, self.addresses(value.clone(), Access::Store))].into();
            Pointing { targets, after: value.end, span: self.span_at(value.start) }
        };
        let initialisers = self.skims.values().filter_map(|it| Some((it.initialises?, &it.tokens)));
        let pointers = initialisers.filter(|(id, _)| !self.unit.variables[*id].dims.is_empty());
        let mut pointings: Vec<_> =
            pointers.map(|(id, value)| assigned(id, value.clone())).collect();
        for &Use { variable, at, access, ref tokens } in self.uses.values() {
            if access == Access::Repoint {
                let mut pointing = assigned(variable, self.expression_at(tokens.end + 1));
                if self.text(tokens.end) != "=" {
                    // It moves on from where it pointed.
                    let moved = Address { variable, offset: None, at };
                    pointing.targets.insert(variable, vec![moved]);
                }
                pointings.push(pointing);
            } else if let Some(function) =
                self.function(variable).filter(|_| self.text(at + 1) == "(")
            {
                let places =
                    self.call_arguments(at + 1).map(|it| self.addresses(it, Access::Lend(at + 1)));
                let targets: BTreeMap<_, _> =
                    function.arguments.iter().copied().zip(places).collect();
                pointings.push(Pointing { targets, after: 0, span: self.span_at(at) });
            }
        }
        pointings
    }

    /// Finds the variables that may be written, whether by name or through pointers.
    pub(super) fn follow(&mut self, pointings: &[Pointing]) {
        for (&pointer, addresses) in pointings.iter().flat_map(|it| &it.targets) {
            self.receivers.extend(addresses.iter().map(|address| (address.at, pointer)));
        }
        loop {
            let writes = self.uses.values().filter(|it| self.may_write(it) || self.writes_on(it));
            let written: BTreeSet<_> = writes.map(|it| it.variable).collect();
            if written.len() == self.written.len() {
                return;
            }
            self.written = written;
        }
    }

    /// Whether a use may be one such as `*p++ = 0`, which writes as it moves a pointer, or such as
    /// `*p = q`, which gives the pointer that `p` leads to other numbers.
    fn writes_on(&self, it: &Use) -> bool {
        it.access == Access::Repoint && (self.text(it.tokens.end) != "=" || it.tokens.len() > 1)
    }

    /// The addresses that an expression has in the way that `access` says.
    fn addresses(&self, value: Range<usize>, access: Access) -> Vec<Address> {
        let address = |it: &Use| Address {
            variable: it.variable,
            offset: self.offset(it, &value),
            at: it.at,
        };
        // The value of `p++` or of `q = p` is an address too.
        let is_address = |it: &Use| it.access == access || it.access == Access::Repoint;
        self.uses_in(value.clone()).filter(|it| is_address(it)).map(address).collect()
    }

    /// In bytes, for a value of a form such as `a`, `&a[2][3]` or `a[2] + 3`.
    fn offset(&self, &Use { variable, at, .. }: &Use, value: &Range<usize>) -> Option<i64> {
        let (has_sign, strides) = (self.takes_address(at), self.strides(variable));
        if value.start + usize::from(has_sign) != at {
            return None;
        }
        let rest: Vec<_> = (at + 1..value.end).map(|at| self.text(at)).collect();
        let (mut rest, mut counts) = (&rest[..], vec![]);
        while let ["[", index, "]", after @ ..] = rest {
            counts.push(*index);
            rest = after;
        }
        match rest {
            [] => {}
            ["+", count] if !has_sign => counts.push(count),
            _ => return None,
        }
        let size = self.unit.variables[variable].ty?.size();
        counts.iter().enumerate().try_fold(0_i64, |offset, (axis, text)| {
            let count = text.parse::<i64>().ok().filter(|count| count.to_string() == *text)?;
            offset.checked_add(count.checked_mul((strides.as_ref()?.get(axis)? * size) as i64)?)
        })
    }
}
