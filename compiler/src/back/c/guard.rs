//! The tests of what the new loops take for granted. If one fails, the source's loops run instead.
//!
//! The C compiler settles those of macros and types, so they cost nothing.

use std::collections::BTreeMap;

use super::Emitter;
use crate::front::c::Result;
use crate::front::c::ast::{Place, Region, Type, VarId};
use crate::front::c::isl::{self, Generator, Polyhedron};

impl Emitter {
    /// Each test is evaluated only if those before it hold. `fixed` has the integers whose values
    /// are part of the new loops.
    pub(super) fn guards(
        &self,
        region: &Region,
        expansions: &[String],
        fixed: &BTreeMap<VarId, i64>,
    ) -> Result<Vec<String>> {
        let variables = &self.scop.variables;
        let macros = region.macros.iter().zip(expansions);
        let mut tests: Vec<_> =
            macros.map(|(text, it)| format!("tensim_spells({it}, {text})")).collect();
        tests.extend(region.typedefs.iter().map(|(name, ty)| has_type(&format!("({name})0"), *ty)));
        let outer =
            region.named.iter().map(|&id| &variables[id]).filter(|it| it.place != Place::Region);
        for variable in outer {
            let element = variable.name.clone() + &"[0]".repeat(variable.dims.len());
            tests.push(has_type(&element, variable.element()));
        }
        tests.extend(fixed.iter().map(|(&id, value)| format!("{} == {value}", variables[id].name)));
        // The source may divide only where it is safe, and the new loops do it before all else.
        tests.extend(self.scop.divisors.iter().map(|divisor| format!("({divisor}) != 0")));

        isl::begin()?;
        let all = self.scop.parameter_values();
        let wrapping = self.scop.wraps.iter().map(|wrap| self.scop.wrapping(wrap));
        let safe = wrapping.fold(all.clone(), Polyhedron::subtract);
        if !all.is_subset(&safe)? {
            let safe = safe.coalesce().gist(all.clone());
            let test = Generator::from_context(all).expr_from_set(safe).to_C_str()?;
            tests.push(format!("({})", self.renamed(&test)));
        }
        Ok(tests)
    }
}

fn has_type(value: &str, ty: Type) -> String {
    let is = |name: &str| format!("tensim_is({value}, {name})");
    match ty.name {
        "long" | "unsigned long" => {
            format!("({} || {})", is(ty.name), is(&format!("{} long", ty.name)))
        }
        "signed char" => format!("({} || {})", is("char"), is(ty.name)),
        name => is(name),
    }
}
