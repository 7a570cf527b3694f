//! Builds the polyhedral model of a region, or says what in it is not affine.

mod function;
mod wrap;

use std::collections::{BTreeMap, BTreeSet};

use tensim_diag::{Diagnostic, Span};

use self::wrap::{Requirement, within};
use super::Result;
use super::affine::{Affine, Condition, LoopId, Term};
use super::ast::{Assignment, For, Item, Reference, Region, Unit, VarId};
use super::expr::{Expr, Operator};
use super::scop::{Access, Operand, Scop, Statement, is_reserved};

pub const MAX_STATEMENTS: usize = 500;
const MAX_LOOP_DEPTH: usize = 16;

/// Gives the value of an integer in a bound or a subscript, or else leaves it a parameter.
pub type Sizes<'a> = &'a mut dyn FnMut(VarId) -> Result<Option<i64>>;

pub fn extract(unit: &Unit, region: &Region, sizes: Sizes) -> Result<Scop> {
    let (variables, names) = (unit.variables.clone(), unit.names.clone());
    let mut scop = Scop { variables, names, ..Scop::default() };
    let mut assigned = BTreeSet::new();
    survey(&region.body, &mut assigned, &mut scop.counters);
    let (open, counters, span) = (vec![], BTreeMap::new(), region.span);
    let mut extractor = Extractor { scop, sizes, assigned, open, counters, span, required: vec![] };
    extractor.items(&region.body, &Condition::TRUE)?;
    let scop = extractor.scop;
    if scop.statements.is_empty() {
        return Err(Diagnostic::error("the region assigns nothing").at(span));
    }
    wrap::check(&scop).map(|()| scop)
}

fn survey(items: &[Item], assigned: &mut BTreeSet<VarId>, counters: &mut BTreeSet<VarId>) {
    for item in items {
        match item {
            Item::Assign(it) => _ = assigned.insert(it.target.variable),
            Item::For(each) => {
                counters.insert(each.counter);
                survey(&each.body, assigned, counters);
            }
            Item::If { then, otherwise, .. } => {
                survey(then, assigned, counters);
                survey(otherwise, assigned, counters);
            }
        }
    }
}

struct Extractor<'a> {
    scop: Scop,
    sizes: Sizes<'a>,
    assigned: BTreeSet<VarId>,
    open: Vec<LoopId>,
    /// The counter of each open loop, as a function of the indices.
    counters: BTreeMap<VarId, Affine>,
    /// What errors point at.
    span: Span,
    /// For the expressions that have just been read.
    required: Vec<Requirement>,
}

impl Extractor<'_> {
    fn items(&mut self, items: &[Item], domain: &Condition) -> Result<()> {
        items.iter().try_for_each(|item| match item {
            Item::Assign(assignment) => self.assign(assignment, domain),
            Item::For(each) => self.for_loop(each, domain),
            Item::If { test, then, otherwise, span } => {
                self.span = *span;
                match (self.condition(test), self.as_assignment(item)) {
                    (Ok(holds), _) => {
                        self.evaluated_in(domain);
                        self.items(then, &domain.clone().and(holds.clone()))?;
                        self.items(otherwise, &domain.clone().and(holds.negated()))
                    }
                    (Err(_), Some((target, value))) => {
                        self.required.clear();
                        self.assign(&Assignment { target, value, span: *span }, domain)
                    }
                    (Err(error), None) => Err(error.help(
                        "an `if` on data may only choose the value of one element, \
                         with one assignment in each branch",
                    )),
                }
            }
        })
    }

    /// `if (c) x = a; else x = b;` as `x = c ? a : b`.
    fn as_assignment(&self, item: &Item) -> Option<(Reference, Expr<Reference>)> {
        let element = |target: &Reference| self.scop.variables[target.variable].element();
        match item {
            Item::Assign(Assignment { target, value, .. }) => {
                Some((target.clone(), value.clone().cast(element(target))))
            }
            Item::If { test, then, otherwise, .. } => {
                let ([then], [] | [_]) = (&then[..], &otherwise[..]) else { return None };
                let (target, a) = self.as_assignment(then)?;
                let b = match otherwise.first() {
                    Some(item) => self.as_assignment(item).filter(|other| other.0 == target)?.1,
                    None => Expr::leaf(element(&target), target.clone()),
                };
                Some((target, Expr::select(test.clone(), a, b)))
            }
            Item::For(_) => None,
        }
    }

    fn assign(&mut self, assignment: &Assignment, domain: &Condition) -> Result<()> {
        let &Assignment { ref target, ref value, span } = assignment;
        self.span = span;
        if self.scop.statements.len() == MAX_STATEMENTS {
            return Err(self.error(format!("a region has at most {MAX_STATEMENTS} statements")));
        } else if self.scop.counters.contains(&target.variable) {
            let name = &self.scop.variables[target.variable].name;
            return Err(self.error(format!("`{name}` counts a loop, so it cannot be assigned")));
        }
        self.note_row_reads(value, domain)?;
        self.required.clear();
        let target = self.access(target)?;
        let value = value.try_map(&mut |reference| match self.counter(reference.variable)? {
            Some(counter) => Ok(Operand::Counter(counter)),
            None => self.access(reference).map(Operand::Element),
        })?;
        self.evaluated_in(domain);
        let (loops, domain) = (self.open.clone(), domain.clone());
        self.scop.statements.push(Statement { loops, domain, target, value, span });
        Ok(())
    }

    /// Finding a row reads a pointer, so the test for overlap must not look for one that C does not
    /// evaluate, as in `i > 0 ? a[i - 1][j] : 0`.
    fn note_row_reads(&mut self, value: &Expr<Reference>, domain: &Condition) -> Result<()> {
        if !value.leaves().iter().any(|it| self.scop.variables[it.variable].has_rows()) {
            return Ok(());
        } else if let Some(reference) = value.as_leaf() {
            let access = self.access(reference)?;
            self.scop.row_reads.push((self.scop.statements.len(), access, domain.clone()));
        }
        let Some((operator, operands)) = value.parts() else { return Ok(()) };
        for (position, operand) in operands.iter().enumerate() {
            let guard = match (operator, position) {
                (Operator::Select | Operator::Infix("&&"), 1) => self.condition(&operands[0]),
                (Operator::Select, 2) | (Operator::Infix("||"), 1) => {
                    self.condition(&operands[0]).map(Condition::negated)
                }
                _ => Ok(Condition::TRUE),
            };
            self.note_row_reads(operand, &domain.clone().and(guard.unwrap_or(Condition::TRUE)))?;
        }
        Ok(())
    }

    fn for_loop(&mut self, each: &For, domain: &Condition) -> Result<()> {
        self.span = each.span;
        let name = self.scop.variables[each.counter].name.clone();
        if self.open.len() == MAX_LOOP_DEPTH {
            return Err(self.error(format!("loops nest at most {MAX_LOOP_DEPTH} deep")));
        } else if self.counters.contains_key(&each.counter) {
            return Err(self.error(format!("`{name}` already counts a loop around this one")));
        }
        let id = self.scop.loops.push(String::new());
        self.scop.loops[id] = self.isl_name(&name);
        let index = Affine::from(Term::Loop(id));
        self.counters.insert(each.counter, index.clone());
        let step = self.affine(&each.next)?.plus(&index, -1).and_then(|step| step.fixed());
        let Some(step) = step.filter(|step| *step != 0) else {
            return Err(self.error(format!("`{name}` must change by a constant on each trip")));
        };
        self.required.clear();
        self.counters.remove(&each.counter);
        let ty = self.scop.variables[each.counter].element();
        let (counter, start) = match step {
            1 => (index.clone(), self.compare(index, ">=", &each.first, &[ty])?),
            _ => {
                let counter = self.exact(&each.first, &[ty])?.plus(&index, step);
                (counter.ok_or_else(|| self.not_affine(&each.first))?, Condition::holds(index))
            }
        };
        self.evaluated_in(domain);
        // A step is an overflow, and so undefined, only if it is made in the counter's signed type.
        if ty.is_unsigned() || ty != each.next.ty {
            let named = Expr::leaf(ty, Reference { variable: each.counter, subscripts: vec![] });
            self.require(&named, within(&counter, ty), ty);
        }
        self.counters.insert(each.counter, counter);
        let test = self.condition(&each.test)?;
        if !(ends(&test, id) && test.functions().iter().all(|it| it.coefficient(id) <= 0)) {
            let sign = if step > 0 { "<" } else { ">" };
            let error =
                self.error(format!("the loop's test does not bound `{name}` by an inequality"));
            return Err(error.help(format!("compare it with `{sign}` or `{sign}=`")));
        }
        self.open.push(id);
        // The test is made at the start, and after each trip.
        let is_tested = start.one_trip_earlier(id).negated().or(test.one_trip_earlier(id));
        let domain = domain.clone().and(start);
        self.evaluated_in(&domain.clone().and(is_tested));
        self.items(&each.body, &domain.and(test))?;
        self.open.pop();
        self.counters.remove(&each.counter);
        Ok(())
    }

    /// A name for an index or a parameter, which isl takes for nothing else.
    fn isl_name(&mut self, name: &str) -> String {
        let parameters = self.scop.parameters.values().map(|parameter| &parameter.name);
        let mut taken = parameters.chain(self.open.iter().map(|&id| &self.scop.loops[id]));
        match is_reserved(name) || taken.any(|other| other == name) {
            true => self.scop.names.fresh(&format!("{}_", name.replace('$', "_"))),
            false => name.into(),
        }
    }

    fn access(&mut self, reference: &Reference) -> Result<Access> {
        let subscripts = reference.subscripts.iter().map(|subscript| self.subscript(subscript));
        Ok(Access { variable: reference.variable, subscripts: subscripts.collect::<Result<_>>()? })
    }

    fn counter(&self, variable: VarId) -> Result<Option<Affine>> {
        let counter = self.counters.get(&variable).cloned();
        if counter.is_none() && self.scop.counters.contains(&variable) {
            let name = &self.scop.variables[variable].name;
            return Err(self.error(format!("the counter `{name}` is used outside its loop")));
        }
        Ok(counter)
    }

    fn error(&self, message: String) -> Diagnostic {
        Diagnostic::error(message).at(self.span)
    }
}

/// Whether a test fails once the index is large enough.
fn ends(test: &Condition, id: LoopId) -> bool {
    match test {
        Condition::Holds(function) => function.coefficient(id) < 0,
        Condition::All(parts) => parts.iter().any(|part| ends(part, id)),
        Condition::Any(parts) => parts.iter().all(|part| ends(part, id)),
    }
}
