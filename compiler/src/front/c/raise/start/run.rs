//! Runs the code before the region. What it cannot work out, it marks as unknown.

use tensim_diag::Span;
use tensim_isa::Number;

use super::Start;
use super::memory::{MAX_ELEMENTS, Memory, Rest};
use crate::front::c::ast::{Assignment, Place, Reference, Type, VarId};
use crate::front::c::evaluate::Leaves;
use crate::front::c::expr::Expr;
use crate::front::c::prelude::{Action, Cause, Change, Effect, Initialiser};

/// The most trips of all loops together, which is some seconds' worth.
const MAX_TRIPS: u64 = 1 << 26;

/// What has been worked out, or why it cannot be.
type Known<T> = Result<T, Cause>;

impl Start<'_> {
    pub(super) fn run(&mut self) {
        let (variables, prelude) = (&self.unit.variables, &self.unit.prelude);
        // Constants come first, since a tentative definition may come before one that it names.
        let globals = variables.iter().filter(|(_, it)| it.place == Place::Global);
        let (constants, others): (Vec<_>, Vec<_>) = globals.partition(|(_, it)| it.is_const);
        constants.into_iter().chain(others).for_each(|(id, _)| self.declare(id));
        for effect in &prelude.entry {
            if !self.is_given(effect.variable) {
                self.apply(effect);
            }
        }
        prelude.arguments.iter().for_each(|&id| self.declare(id));
        self.steps(&prelude.steps);
    }

    fn steps(&mut self, steps: &[Action]) {
        for step in steps {
            match step {
                Action::Declare(id) if self.unit.variables[*id].place == Place::Global => {}
                Action::Declare(id) => self.declare(*id),
                Action::Assign(Assignment { target, value, span }) => {
                    let place = self.place(target);
                    self.assign(target.variable, place, value, *span);
                }
                Action::Clear { variable, bytes, span } => {
                    if let Err(cause) = self.clear(*variable, bytes, *span) {
                        self.forget_all(std::slice::from_ref(step), cause, *span);
                    }
                }
                Action::If { test, then, otherwise, span } => {
                    match self.evaluate(|leaves| test.is_true(leaves)) {
                        Ok(holds) => self.steps(if holds { then } else { otherwise }),
                        Err(cause) => self.forget_all(std::slice::from_ref(step), cause, *span),
                    }
                }
                Action::While { test, body, span } => {
                    if let Err(cause) = self.repeat(test, body) {
                        self.forget_all(body, cause, *span);
                    }
                }
                Action::Skimmed(id) => {
                    self.unit.prelude.effects[*id].iter().for_each(|it| self.apply(it))
                }
            }
        }
    }

    fn repeat(&mut self, test: &Expr<Reference>, body: &[Action]) -> Known<()> {
        while self.evaluate(|leaves| test.is_true(leaves))? {
            self.spend(1)?;
            self.steps(body);
        }
        Ok(())
    }

    fn clear(&mut self, id: VarId, bytes: &Expr<Reference>, span: Span) -> Known<()> {
        let ty = self.unit.variables[id].element();
        let bytes = self.evaluate(|leaves| bytes.index(leaves))?;
        let bytes = u64::try_from(bytes).ok().filter(|bytes| bytes % ty.size() == 0);
        let count = bytes.ok_or(Cause::Skimmed)? / ty.size();
        self.spend(count)?;
        if count > MAX_ELEMENTS {
            return Err(Cause::Limit);
        } else if !self.is_pinned(id) {
            (0..count).for_each(|place| self.memories[id].set(place, zero(ty), span));
        }
        Ok(())
    }

    fn spend(&mut self, trips: u64) -> Known<()> {
        self.trips = self.trips.saturating_add(trips);
        if self.trips <= MAX_TRIPS { Ok(()) } else { Err(Cause::Limit) }
    }

    fn declare(&mut self, id: VarId) {
        let sizes = &self.unit.variables[id].dims;
        let len = |size: &Option<Expr<_>>| {
            let size = size.as_ref()?;
            self.evaluate(|leaves| size.index(leaves)).ok()?.try_into().ok()
        };
        let dims = sizes.iter().map(len).collect();
        self.memories[id] = Memory { dims, ..Memory::default() };
        match self.unit.prelude.initialisers.get(&id).filter(|_| !self.is_given(id)) {
            Some((Initialiser::Elements(elements), span)) => {
                self.apply(&Effect { variable: id, change: Change::Zeroed, span: *span });
                for (&place, value) in elements {
                    let place = if place < MAX_ELEMENTS { Ok(place) } else { Err(Cause::Limit) };
                    self.assign(id, place, value, *span);
                }
            }
            Some((Initialiser::Skimmed(skim), _)) => self.steps(&[Action::Skimmed(*skim)]),
            None => {}
        }
    }

    fn assign(&mut self, id: VarId, place: Known<u64>, value: &Expr<Reference>, span: Span) {
        let ty = self.unit.variables[id].element();
        match place.and_then(|it| Ok((it, self.evaluate(|leaves| value.converted(ty, leaves))?))) {
            _ if self.is_pinned(id) => {}
            Ok((place, number)) => self.memories[id].set(place, number, span),
            Err(cause) => self.memories[id].forget(cause, span),
        }
    }

    fn apply(&mut self, &Effect { variable, change, span }: &Effect) {
        let ty = self.unit.variables[variable].ty.filter(|_| !self.is_pinned(variable));
        let Some(ty) = ty else { return };
        let memory = &mut self.memories[variable];
        match change {
            Change::Zeroed => memory.reset(Rest::Zero(zero(ty))),
            Change::Allocated if memory.cells.is_empty() => {}
            Change::Allocated => memory.forget(Cause::Skimmed, span),
            Change::Unknown(cause) => memory.forget(cause, span),
        }
    }

    /// Marks all that some steps may change, where it is not known whether or how often they run.
    fn forget_all(&mut self, steps: &[Action], cause: Cause, span: Span) {
        let unknown = |variable| Effect { variable, change: Change::Unknown(cause), span };
        for step in steps {
            match step {
                Action::Declare(_) => {}
                Action::Assign(it) => self.apply(&unknown(it.target.variable)),
                Action::Clear { variable, .. } => self.apply(&unknown(*variable)),
                Action::If { then, otherwise, .. } => {
                    self.forget_all(then, cause, span);
                    self.forget_all(otherwise, cause, span);
                }
                Action::While { body, .. } => self.forget_all(body, cause, span),
                Action::Skimmed(id) => {
                    for effect in &self.unit.prelude.effects[*id] {
                        let is_sure = effect.change == Change::Zeroed;
                        self.apply(&if is_sure { unknown(effect.variable) } else { *effect });
                    }
                }
            }
        }
    }

    fn evaluate<T>(&mut self, evaluate: impl FnOnce(Leaves<Reference>) -> Option<T>) -> Known<T> {
        let mut cause = Cause::Skimmed;
        evaluate(&mut |reference| self.read(reference).map_err(|it| cause = it).ok()).ok_or(cause)
    }

    fn place(&mut self, Reference { variable, subscripts }: &Reference) -> Known<u64> {
        subscripts.iter().enumerate().try_fold(0, |outer, (axis, subscript)| {
            let index = self.evaluate(|leaves| subscript.index(leaves))?;
            self.memories[*variable].place(outer, axis, index)
        })
    }

    fn read(&mut self, reference: &Reference) -> Known<Number> {
        let (id, place) = (reference.variable, self.place(reference)?);
        // What is wrong with a given size is said if the region asks for it.
        let given = |start: &mut Self| start.given_size(id).ok().flatten().map(Number::Int);
        self.known(id, place).or_else(|| given(self)).ok_or(Cause::Reads(id))
    }
}

fn zero(ty: Type) -> Number {
    if ty.is_integer() { Number::ZERO } else { Number::Float(0.0) }
}
