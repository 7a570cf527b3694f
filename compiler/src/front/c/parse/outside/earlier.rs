//! What the code that runs before the first region may change, where it is not run.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use tensim_diag::Span;

use super::Outside;
use super::access::{Access, Use};
use crate::front::c::ast::{Place, VarId};
use crate::front::c::lex::Origin;
use crate::front::c::parse::Function;
use crate::front::c::parse::prelude::Skim;
use crate::front::c::prelude::{Cause, Change, Effect, Pointing, Prelude};

/// The functions of the C library that bring values from outside the program's text.
const SOURCES: [&str; 12] = [
    "rand", "rand_r", "random", "drand48", "lrand48", "scanf", "fscanf", "fread", "read",
    "getchar", "fgetc", "getenv",
];
const ALLOCATORS: [&str; 6] =
    ["malloc", "aligned_alloc", "posix_memalign", "memalign", "alloca", "__builtin_alloca"];

impl Outside<'_> {
    pub(super) fn fill_prelude(&self, mut pointings: Vec<Pointing>, prelude: &mut Prelude) {
        let Some(kernel) = self.function_at(self.first_pragma) else { return };
        let main = self.functions.iter().find(|function| self.is_main(function));
        let callers = [self.before_entry(kernel, main), self.run_unnamed(kernel)].concat();
        let own = self.with_callees(kernel.body.start..self.first_pragma);
        let runs_earlier = |at: usize| {
            callers.iter().chain(&own).any(|it| it.contains(&at)) || self.function_at(at).is_none()
        };

        // A caller may name a global in any order, so only whether it runs earlier counts.
        pointings.retain_mut(|pointing| {
            let at = pointing.after;
            let sets_global = pointing.targets.keys().any(|&id| self.is_global(id));
            pointing.after = if sets_global { 0 } else { at };
            !sets_global || runs_earlier(at)
        });
        // A caller's pointers are part of how the function is entered.
        let is_own = |at| own.iter().any(|it| it.contains(&at)) || self.function_at(at).is_none();
        prelude.aliased = self.aliased(&is_own);
        prelude.pointings = pointings;

        // A global starts as zero only if the whole program is here to see.
        let is_whole =
            main.is_some() && !callers.iter().chain(&own).any(|it| self.calls_unseen(it.clone()));
        let zeroed =
            self.defined.iter().filter(|id| is_whole && !prelude.initialisers.contains_key(id));
        let zeroed = zeroed.map(|&id| self.effect(id, Change::Zeroed, self.declared_at[id]));
        let changed =
            callers.iter().flat_map(|it| self.changed_globals(it.clone(), Cause::Outside));
        prelude.entry = zeroed.chain(changed).collect();
        prelude.effects = self.skims.values().map(|skim| self.effects(skim)).collect();
        prelude.arguments.clone_from(&kernel.arguments);
        prelude.call = self.naming(kernel, 0..usize::MAX).map(|at| self.span_at(at));
        prelude.is_in_main = self.is_main(kernel);
    }

    /// The variables that may change under another name: one whose address goes to a pointer that
    /// is written through, and a pointer whose target is written in another way.
    fn aliased(&self, counts: &dyn Fn(usize) -> bool) -> BTreeMap<VarId, Span> {
        let earlier = || self.uses.values().filter(|it| counts(it.at));
        let mut aliased = BTreeMap::new();
        for store @ &Use { variable, at, .. } in earlier().filter(|it| it.access == Access::Store) {
            let mut others = earlier().filter(|it| it.at != at && it.variable == variable);
            let pointer = self.receivers.get(&at).filter(|_| others.any(|it| self.may_write(it)));
            let target = self.may_write(store).then_some(&variable);
            aliased.extend(pointer.into_iter().chain(target).map(|&id| (id, self.span_at(at))));
        }
        aliased
    }

    fn is_main(&self, function: &Function) -> bool {
        function.id.is_some_and(|id| self.unit.variables[id].name == "main")
    }

    fn function_at(&self, at: usize) -> Option<&Function> {
        let next = self.functions.partition_point(|function| function.body.end <= at);
        self.functions.get(next).filter(|function| function.body.contains(&at))
    }

    /// The first of some tokens that names a function.
    fn naming(&self, function: &Function, tokens: Range<usize>) -> Option<usize> {
        self.uses_in(tokens).find(|it| Some(it.variable) == function.id).map(|it| it.at)
    }

    /// The code that may have run when `kernel` is first entered. Unless `main` calls it directly,
    /// that is every other function.
    fn before_entry(&self, kernel: &Function, main: Option<&Function>) -> Vec<Range<usize>> {
        if self.is_main(kernel) {
            return vec![];
        }
        let call = main
            .and_then(|main| Some((main.body.start + 1, self.naming(kernel, main.body.clone())?)));
        let Some((start, call)) = call else {
            return self.bodies_besides(kernel);
        };
        let mut end = start;
        while end <= call {
            end = self.statement_end(end);
        }
        self.with_callees(start..end)
    }

    /// The code that may run though no function names it: what a global's initialiser points to,
    /// or any function if one is a constructor.
    fn run_unnamed(&self, kernel: &Function) -> Vec<Range<usize>> {
        let is_attribute = |at| {
            self.text(at).trim_matches('_') == "constructor"
                && self.enclosing(at).any(|open| self.before(open) == "__attribute__")
        };
        if (0..self.lexed.tokens.len()).any(is_attribute) {
            return self.bodies_besides(kernel);
        }
        let initialisers =
            self.skims.values().filter(|it| it.initialises.is_some_and(|id| self.is_global(id)));
        initialisers.flat_map(|it| self.with_callees(it.tokens.clone()).split_off(1)).collect()
    }

    fn bodies_besides(&self, kernel: &Function) -> Vec<Range<usize>> {
        let bodies = self.functions.iter().map(|function| function.body.clone());
        bodies.filter(|body| *body != kernel.body).collect()
    }

    /// Some tokens, and the bodies of all the functions that they lead to, but for the region's.
    fn with_callees(&self, tokens: Range<usize>) -> Vec<Range<usize>> {
        let (mut found, mut pending, mut seen) = (vec![], vec![tokens], BTreeSet::new());
        while let Some(tokens) = pending.pop() {
            let named = self.uses_in(tokens.clone()).filter(|it| seen.insert(it.variable));
            let bodies = named.filter_map(|it| Some(self.function(it.variable)?.body.clone()));
            pending.extend(bodies.filter(|body| !body.contains(&self.first_pragma)));
            found.push(tokens);
        }
        found
    }

    /// Whether some tokens call a function that is neither in the file nor the system's.
    fn calls_unseen(&self, tokens: Range<usize>) -> bool {
        self.uses_in(tokens).any(|&Use { variable, at, .. }| {
            let declaration = self.lexed.tokens.get(self.declared_at[variable]);
            self.text(at + 1) == "("
                && self.function(variable).is_none()
                && declaration.is_some_and(|token| token.origin != Origin::System)
        })
    }

    fn effect(&self, variable: VarId, change: Change, at: usize) -> Effect {
        Effect { variable, change, span: self.span_at(at) }
    }

    fn changed_globals(&self, tokens: Range<usize>, cause: Cause) -> impl Iterator<Item = Effect> {
        let changes = move |it: &&Use| {
            self.is_global(it.variable) && (it.access == Access::Repoint || self.may_write(it))
        };
        let effect = move |it: &Use| self.effect(it.variable, Change::Unknown(cause), it.at);
        self.uses_in(tokens).filter(changes).map(effect)
    }

    fn effects(&self, Skim { tokens, initialises }: &Skim) -> Vec<Effect> {
        let region = self.region_tokens.first().cloned().unwrap_or_default();
        let uses = self.uses_in(tokens.clone()).filter(|it| !region.contains(&it.at));
        let effect =
            |it: &Use| Some(self.effect(it.variable, self.change(it, tokens.start)?, it.at));
        let mut effects: Vec<_> = uses.filter_map(effect).collect();
        for body in self.with_callees(tokens.clone()).into_iter().skip(1) {
            effects.extend(self.changed_globals(body, Cause::Lent));
        }
        let own = initialises
            .map(|id| self.effect(id, self.assigned(id, tokens.clone(), true), tokens.start));
        effects.extend(own);
        effects
    }

    /// What a use does to its variable, in a statement that begins at `start`.
    fn change(&self, it: &Use, start: usize) -> Option<Change> {
        let value = self.expression_at(it.tokens.end + 1);
        let is_plain = self.text(it.tokens.end) == "=";
        Some(match it.access {
            Access::Write | Access::Repoint if is_plain => {
                self.assigned(it.variable, value, it.tokens == (start..it.at + 1))
            }
            Access::Write | Access::Repoint => Change::Unknown(Cause::Skimmed),
            _ if !self.may_write(it) => return None,
            Access::Lend(call) => match self.before(call) {
                function if ALLOCATORS.contains(&function) => Change::Allocated,
                function if SOURCES.contains(&function) => Change::Unknown(Cause::Outside),
                _ => Change::Unknown(Cause::Lent),
            },
            _ => Change::Unknown(Cause::Aliased),
        })
    }

    /// What a variable holds when it has been assigned a value, which it surely or only may be.
    fn assigned(&self, id: VarId, value: Range<usize>, is_sure: bool) -> Change {
        let variables = &self.unit.variables;
        let is_pointer = !variables[id].dims.is_empty();
        let others = || self.uses_in(value.clone()).filter(|it| it.variable != id);
        // A member of a structure that the caller passes, or another name for its array.
        let is_passed = |it: &Use| {
            let other = &variables[it.variable];
            let is_renamed =
                is_pointer && it.access == Access::Store && !self.is_written_earlier(it.variable);
            other.place == Place::Argument
                && (other.ty.is_none() || other.name == "argv" || is_renamed)
        };
        if is_pointer && is_sure && self.is_result(value.clone(), &["calloc"]) {
            Change::Zeroed
        } else if is_pointer
            && (self.is_result(value.clone(), &ALLOCATORS) || self.is_null(value.clone()))
        {
            Change::Allocated
        } else if self.holds_any(value.clone(), &SOURCES) || others().any(is_passed) {
            Change::Unknown(Cause::Outside)
        } else {
            Change::Unknown(Cause::Skimmed)
        }
    }

    /// Whether a value is just what one of `functions` returns, and so has no other name and has
    /// passed through no other call.
    fn is_result(&self, value: Range<usize>, functions: &[&str]) -> bool {
        value.clone().find(|&at| functions.contains(&self.text(at))).is_some_and(|call| {
            let mut around = self.enclosing(call).take_while(|open| value.contains(open));
            !around.any(|open| self.opens_call(open))
                && !self.holds_any(value.start..call, &["=", "?"])
        })
    }

    fn is_written_earlier(&self, id: VarId) -> bool {
        self.uses_in(self.declared_at[id]..self.first_pragma)
            .any(|it| it.variable == id && it.access != Access::Store && self.may_write(it))
    }

    /// `0`, or what `NULL` expands to.
    fn is_null(&self, mut value: Range<usize>) -> bool {
        value.all(|at| ["(", ")", "void", "*", "0"].contains(&self.text(at)))
    }
}
