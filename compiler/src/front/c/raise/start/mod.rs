//! What each variable holds when the region begins.
//!
//! A value that the source gives is used, or else the variable is refused with the reason. It is
//! an input only if the source leaves it open, or if the user gives it.

mod memory;
mod run;

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::SecondaryMap;
use tensim_diag::{Diagnostic, Span, list};
use tensim_isa::Number;

use self::memory::{MAX_ELEMENTS, Memory, Rest};
use crate::front::c::ast::{Place, Region, Unit, VarId};
use crate::front::c::prelude::Cause;
use crate::front::c::{Given, Result};

pub struct Start<'a> {
    unit: &'a Unit,
    /// The integers that `-D` fixes.
    defined: &'a BTreeMap<VarId, i64>,
    inputs: &'a mut dyn Given,
    /// The region's variables that are among the inputs.
    given: BTreeSet<VarId>,
    /// The integers that have been looked for there in vain.
    missing: BTreeSet<VarId>,
    memories: SecondaryMap<VarId, Memory>,
    trips: u64,
    /// The inputs that the file sets in ways that are not followed, by where it does.
    unfollowed: BTreeMap<Span, Vec<VarId>>,
    warnings: Vec<Diagnostic>,
}

/// The elements of a variable, in row-major order.
pub enum Contents {
    Input,
    Known(Vec<Number>),
    /// The source sets some elements of an input.
    Patched(Vec<Option<Number>>),
}

impl<'a> Start<'a> {
    pub fn new(
        unit: &'a Unit,
        region: &Region,
        defined: &'a BTreeMap<VarId, i64>,
        inputs: &'a mut dyn Given,
    ) -> Self {
        let is_given = |id: &VarId| {
            let variable = &unit.variables[*id];
            variable.constant.is_none() && inputs.has(&variable.name)
        };
        let given = region.named.iter().copied().filter(is_given).collect();
        let (missing, memories, trips, unfollowed, warnings) = Default::default();
        let mut start =
            Self { unit, defined, inputs, given, missing, memories, trips, unfollowed, warnings };
        start.run();
        start
    }

    /// The value of an integer in a bound or a subscript.
    pub fn size(&mut self, id: VarId) -> Result<i64> {
        if let Some(Number::Int(size)) = self.known(id, 0) {
            return Ok(size);
        } else if let Some(size) = self.given_size(id)? {
            return Ok(size);
        }
        let name = &self.unit.variables[id].name;
        let error =
            Diagnostic::error(format!("`{name}` is a size, so the compiler needs its value"));
        Err(match self.rest(id) {
            Rest::Unknown(cause, span) if !self.is_replaceable(id) => self.refusal(id, cause, span),
            _ => error.help(format!("give it with `-D {name}=VALUE`, or with `--in`")),
        })
    }

    /// The length that an axis had when its array was declared, if that is known.
    pub fn len(&self, id: VarId, axis: usize) -> Option<u64> {
        *self.memories[id].dims.get(axis)?
    }

    /// For a variable whose old values the region needs.
    pub fn contents(&mut self, id: VarId, shape: &[u64]) -> Result<Contents> {
        if self.defined.contains_key(&id) {
            self.given_size(id)?;
        }
        let count = shape.iter().fold(1_u64, |all, &len| all.saturating_mul(len));
        let (variable, rest) = (&self.unit.variables[id], self.rest(id));
        let set_at = self.memories[id].set_at.filter(|_| !self.memories[id].cells.is_empty());
        let is_set = !self.is_aliased(id) && (set_at.is_some() || matches!(rest, Rest::Zero(_)));
        if is_set && count > MAX_ELEMENTS {
            let span = set_at.unwrap_or(self.unit.regions[0].span);
            return Err(self.refusal(id, Cause::Limit, span));
        }
        let cells: Vec<_> =
            (0..count).take_while(|_| is_set).map(|it| self.known(id, it)).collect();
        if let Some(numbers) = cells.iter().copied().collect::<Option<Vec<_>>>().filter(|_| is_set)
        {
            if self.given.contains(&id) && !variable.is_integer_scalar() {
                let message =
                    format!("the source sets `{}`, so its value in `--in` is lost", variable.name);
                self.warnings.push(Diagnostic::warning(message).at(set_at));
            }
            return Ok(Contents::Known(numbers));
        }
        let unfollowed = match rest {
            Rest::Unknown(_, span) if self.is_given(id) && self.is_replaceable(id) => {
                Some(span).filter(|_| !self.is_private(id))
            }
            Rest::Unknown(Cause::Outside, span) => Some(span),
            Rest::Unknown(cause, span) => return Err(self.refusal(id, cause, span)),
            _ if variable.place == Place::Argument && !self.is_given(id) => self.unit.prelude.call,
            _ => None,
        };
        unfollowed.into_iter().for_each(|span| self.unfollowed.entry(span).or_default().push(id));
        Ok(match cells.iter().any(Option::is_some) {
            // Nothing outside can have set the other elements of a local.
            true if variable.place == Place::Local && matches!(rest, Rest::Untouched) => {
                Contents::Known(cells.into_iter().map(|it| it.unwrap_or(Number::ZERO)).collect())
            }
            true => Contents::Patched(cells),
            false => Contents::Input,
        })
    }

    pub fn warnings(mut self) -> Vec<Diagnostic> {
        for (span, ids) in &self.unfollowed {
            let names = list(ids.iter().map(|&id| &self.unit.variables[id].name));
            let verb = if ids.len() == 1 { "is an input" } else { "are inputs" };
            let warning = Diagnostic::warning(format!("this code is not run, so {names} {verb}"));
            let help = "`--in` gives the values that the region starts from";
            self.warnings.push(warning.at(*span).help(help));
        }
        self.warnings
    }

    fn known(&self, id: VarId, place: u64) -> Option<Number> {
        let constant = self.unit.variables[id].constant.map(Number::Int);
        constant.or_else(|| self.memories[id].get(place).filter(|_| !self.is_aliased(id)))
    }

    fn rest(&self, id: VarId) -> Rest {
        match self.unit.prelude.aliased.get(&id).filter(|_| self.is_aliased(id)) {
            Some(&span) => Rest::Unknown(Cause::Aliased, span),
            None => self.memories[id].rest,
        }
    }

    fn is_aliased(&self, id: VarId) -> bool {
        self.unit.prelude.aliased.contains_key(&id) && !self.is_pinned(id)
    }

    /// Takes the value of an integer from `-D` or the inputs, unless the source has changed it.
    fn given_size(&mut self, id: VarId) -> Result<Option<i64>> {
        let variable = &self.unit.variables[id];
        if !variable.is_integer_scalar() || !self.is_replaceable(id) || self.known(id, 0).is_some()
        {
            return Ok(None);
        }
        let size = match self.defined.get(&id) {
            Some(&size) => Some(size),
            None if self.missing.contains(&id) => None,
            None => self.inputs.size(&variable.name)?,
        };
        self.missing.extend(size.is_none().then_some(id));
        if let Some(size) = size {
            variable.check_holds(size)?;
            self.given.insert(id);
            self.memories[id].set(0, Number::Int(size), self.unit.regions[0].span);
        }
        Ok(size)
    }

    fn is_given(&self, id: VarId) -> bool {
        self.defined.contains_key(&id) || self.given.contains(&id)
    }

    /// Whether no caller can set a variable, so that a given value can only be meant to replace
    /// the source's. For any other, it is the value that the function is entered with.
    fn is_private(&self, id: VarId) -> bool {
        self.unit.variables[id].place == Place::Local || self.unit.prelude.is_in_main
    }

    fn is_pinned(&self, id: VarId) -> bool {
        self.is_private(id) && self.is_given(id)
    }

    /// Whether a given value can stand for the elements that are not known. It cannot if the
    /// function plainly changes what it is entered with.
    fn is_replaceable(&self, id: VarId) -> bool {
        let Rest::Unknown(cause, _) = self.rest(id) else { return true };
        matches!(cause, Cause::Outside | Cause::Lent) || self.is_private(id)
    }

    fn refusal(&self, id: VarId, cause: Cause, span: Span) -> Diagnostic {
        let name = &self.unit.variables[id].name;
        let reason = match cause {
            Cause::Outside | Cause::Lent => "code that is not run may change it".into(),
            Cause::Aliased => "a pointer may change it".into(),
            Cause::Skimmed => "this code sets it in a way that cannot be followed".into(),
            Cause::Reads(other) => {
                format!("it depends on `{}`, which is not known", self.unit.variables[other].name)
            }
            Cause::Limit => "it takes too many elements or steps".into(),
        };
        let error = Diagnostic::error(format!(
            "cannot work out what `{name}` holds when the region begins: {reason}"
        ));
        let error = error
            .at(span)
            .help("move the code that sets it into the region, or into the function's caller");
        match self.is_replaceable(id) {
            true => error.help("or give its value with `--in`"),
            false => error,
        }
    }
}
