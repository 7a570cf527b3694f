//! The initialisers of variables outside the regions.

use std::collections::BTreeMap;

use super::Parser;
use crate::front::c::Result;
use crate::front::c::ast::{Reference, Type, VarId};
use crate::front::c::expr::Expr;
use crate::front::c::prelude::Initialiser;

type Elements = BTreeMap<u64, Expr<Reference>>;

/// No array that has an initialiser is larger, so that places in one do not overflow.
const MAX_ELEMENTS: u64 = 1 << 48;

impl Parser<'_> {
    /// Reads what follows the `=` of a declaration, or else skims it.
    pub(super) fn initialise(&mut self, id: VarId) {
        let (tokens, span) = (self.expression_at(self.at), self.span());
        let initialiser = match self.elements(id).filter(|_| self.at == tokens.end) {
            Some(elements) => {
                self.complete(id, &elements);
                Initialiser::Elements(elements)
            }
            None => {
                self.at = tokens.start;
                self.skim_until(&[",", ";"]);
                Initialiser::Skimmed(self.skimmed(tokens, Some(id)))
            }
        };
        self.unit.prelude.initialisers.insert(id, (initialiser, span));
    }

    pub(super) fn constant(&self, expr: &Expr<Reference>) -> Option<i64> {
        expr.integer(&|reference| self.unit.variables[reference.variable].constant)
    }

    /// The elements that one step along each axis passes over, unless a size is no constant.
    pub(super) fn strides(&self, id: VarId) -> Option<Vec<u64>> {
        let dims = &self.unit.variables[id].dims;
        let mut strides = vec![1_u64; dims.len()];
        for axis in (1..dims.len()).rev() {
            let len = self.constant(dims[axis].as_ref()?)?.try_into().ok()?;
            let stride = strides[axis].checked_mul(len);
            strides[axis - 1] = stride.filter(|stride| (1..MAX_ELEMENTS).contains(stride))?;
        }
        Some(strides)
    }

    fn elements(&mut self, id: VarId) -> Option<Elements> {
        let variable = &self.unit.variables[id];
        let strides = self.strides(id).filter(|_| variable.ty.is_some() && !variable.is_pointer)?;
        let mut elements = Elements::new();
        match self.peek(0) {
            "{" => self.list(&strides, 0, &mut elements).ok()?,
            _ if strides.is_empty() => _ = elements.insert(0, self.expression().ok()?),
            _ => return None,
        }
        Some(elements)
    }

    /// A list in braces, for the part of an array that begins at `first` and has these strides.
    fn list(&mut self, strides: &[u64], first: u64, elements: &mut Elements) -> Result<()> {
        self.expect("{")?;
        let mut next = 0;
        while !self.eat("}") {
            // Inner braces are for the largest part that begins here, unless they are designated.
            let mut axes =
                strides.iter().position(|stride| next % stride == 0).map_or(0, |it| it + 1);
            if self.peek(0) == "[" {
                (next, axes) = self.designator(strides)?;
            }
            let start = first + next;
            if start >= MAX_ELEMENTS {
                return Err(self.error("the array is too large"));
            } else if self.peek(0) == "{" {
                let len = axes.checked_sub(1).map_or(1, |axis| strides[axis]);
                let replaced: Vec<_> = elements.range(start..start + len).map(|it| *it.0).collect();
                replaced.iter().for_each(|place| drop(elements.remove(place)));
                // `{}` too makes an array without a size longer.
                elements.insert(start, Expr::whole(Type::INT, 0));
                self.nested(|parser| parser.list(&strides[axes..], start, elements))?;
                next += len;
            } else {
                elements.insert(start, self.expression()?);
                next += 1;
            }
            if !self.eat(",") {
                return self.expect("}");
            }
        }
        Ok(())
    }

    /// The place that `[1][2] =` names, and how many subscripts it has.
    fn designator(&mut self, strides: &[u64]) -> Result<(u64, usize)> {
        let (mut place, mut axes) = (0_u64, 0);
        while axes < strides.len() && self.eat("[") {
            let index = self.expression()?;
            let index = self.constant(&index).and_then(|index| u64::try_from(index).ok());
            let index = index.ok_or_else(|| self.expected("a constant"))?;
            place = place.saturating_add(index.saturating_mul(strides[axes])).min(MAX_ELEMENTS);
            axes += 1;
            self.expect("]")?;
        }
        self.expect("=").map(|()| (place, axes))
    }

    /// Takes from an initialiser the size that its array lacks, or the value of a constant.
    fn complete(&mut self, id: VarId, elements: &Elements) {
        let Some((&last, value)) = elements.last_key_value() else { return };
        let variable = &self.unit.variables[id];
        if variable.is_const && variable.is_integer_scalar() {
            self.unit.variables[id].constant =
                self.constant(&value.clone().cast(variable.element()));
        } else if let (Some(None), Some(strides)) = (variable.dims.first(), self.strides(id)) {
            let len = last / strides[0] + 1;
            self.unit.variables[id].dims[0] = Some(Expr::whole(Type::LONG, len as i64));
        }
    }
}
