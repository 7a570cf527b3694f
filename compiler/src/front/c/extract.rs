//! Builds the polyhedral model of a region, or says what in it is not affine.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::PrimaryMap;
use tensim_diag::{Diagnostic, Span};

use super::Result;
use super::affine::{Affine, Condition, LoopId, Term};
use super::ast::{For, Item, Reference, Region, Type, Unit, VarId};
use super::expr::{Expr, Operator, is_comparison};
use super::isl::{self, Set};
use super::scop::{Access, Operand, Parameter, Scop, Statement, is_reserved};

const MAX_STATEMENTS: usize = 500;
const MAX_LOOP_DEPTH: usize = 16;
/// The most comparisons in one condition, once each `?:` in it has been spelled out.
const MAX_COMPARISONS: usize = 256;

/// Gives the value of an integer in a bound or a subscript, or else leaves it a parameter.
pub type Sizes<'a> = &'a mut dyn FnMut(VarId) -> Result<Option<i64>>;

pub fn extract(unit: &Unit, region: &Region, sizes: Sizes) -> Result<Scop> {
    let mut scop = Scop {
        variables: unit.variables.clone(),
        names: unit.names.clone(),
        loops: PrimaryMap::new(),
        parameters: PrimaryMap::new(),
        statements: vec![],
        counters: BTreeSet::new(),
    };
    let mut assigned = BTreeSet::new();
    survey(&region.body, &mut assigned, &mut scop.counters);
    let (open, counters, span) = (vec![], BTreeMap::new(), region.span);
    let mut extractor = Extractor { scop, sizes, assigned, open, counters, span, wraps: false };
    extractor.items(&region.body, &Condition::TRUE)?;
    let scop = extractor.scop;
    if let Some(&counter) = scop.counters.intersection(&region.used_later).next() {
        let name = &scop.variables[counter].name;
        let message =
            format!("the counter `{name}` is read after the region, which leaves it unset");
        return Err(Diagnostic::error(message).at(span));
    } else if scop.statements.is_empty() {
        return Err(Diagnostic::error("the region assigns nothing").at(span));
    }
    Ok(scop)
}

fn survey(items: &[Item], assigned: &mut BTreeSet<VarId>, counters: &mut BTreeSet<VarId>) {
    for item in items {
        match item {
            Item::Assign { target, .. } => _ = assigned.insert(target.variable),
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
    /// Whether unsigned comparisons are being read as C makes them, and not as of whole numbers.
    wraps: bool,
}

impl Extractor<'_> {
    fn items(&mut self, items: &[Item], domain: &Condition) -> Result<()> {
        items.iter().try_for_each(|item| match item {
            Item::Assign { target, value, span } => self.assign(target, value, *span, domain),
            Item::For(each) => self.for_loop(each, domain),
            Item::If { test, then, otherwise, span } => {
                self.span = *span;
                match (self.condition(test), self.as_assignment(item)) {
                    (Ok(holds), _) => {
                        self.check_wrapping(test, &holds, domain)?;
                        self.items(then, &domain.clone().and(holds.clone()))?;
                        self.items(otherwise, &domain.clone().and(holds.negated()))
                    }
                    (Err(_), Some((target, value))) => self.assign(&target, &value, *span, domain),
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
            Item::Assign { target, value, .. } => {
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

    fn assign(
        &mut self,
        target: &Reference,
        value: &Expr<Reference>,
        span: Span,
        domain: &Condition,
    ) -> Result<()> {
        self.span = span;
        if self.scop.statements.len() == MAX_STATEMENTS {
            return Err(self.error(format!("a region has at most {MAX_STATEMENTS} statements")));
        } else if self.scop.counters.contains(&target.variable) {
            let name = &self.scop.variables[target.variable].name;
            return Err(self.error(format!("`{name}` counts a loop, so it cannot be assigned")));
        }
        let target = self.access(target)?;
        let value = value.try_map(&mut |reference| match self.counter(reference.variable)? {
            Some(counter) => Ok(Operand::Counter(counter)),
            None => self.access(reference).map(Operand::Element),
        })?;
        let (loops, domain) = (self.open.clone(), domain.clone());
        self.scop.statements.push(Statement { loops, domain, target, value, span });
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
        self.counters.remove(&each.counter);
        let (counter, start) = match step {
            1 => (index.clone(), self.compare(index, ">=", &each.first)?),
            _ => {
                let counter = self.affine(&each.first)?.plus(&index, step);
                (counter.ok_or_else(|| self.not_affine(&each.first))?, Condition::holds(index))
            }
        };
        self.counters.insert(each.counter, counter);
        let test = self.condition(&each.test)?;
        if !(ends(&test, id) && test.functions().iter().all(|it| it.coefficient(id) <= 0)) {
            let sign = if step > 0 { "<" } else { ">" };
            let error =
                self.error(format!("the loop's test does not bound `{name}` by an inequality"));
            return Err(error.help(format!("compare it with `{sign}` or `{sign}=`")));
        }
        self.open.push(id);
        let domain = domain.clone().and(start).and(test.clone());
        self.check_wrapping(&each.test, &test, &domain)?;
        self.items(&each.body, &domain)?;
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
        let subscripts = reference.subscripts.iter().map(|subscript| self.affine(subscript));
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

    fn condition(&mut self, test: &Expr<Reference>) -> Result<Condition> {
        let condition = match test.parts() {
            Some((Operator::Prefix("!"), [a])) => self.condition(a)?.negated(),
            Some((Operator::Infix("&&"), [a, b])) => self.condition(a)?.and(self.condition(b)?),
            Some((Operator::Infix("||"), [a, b])) => self.condition(a)?.or(self.condition(b)?),
            Some((Operator::Infix(sign), [a, b])) if is_comparison(sign) => {
                let left = self.affine(a)?;
                let holds = self.compare(left.clone(), sign, b)?;
                if self.wraps && a.ty.common(b.ty).is_unsigned() && !["==", "!="].contains(&sign) {
                    // A negative number wraps round to above all others, which reverses the order.
                    let signs = [Condition::holds(left), self.compare(Affine::default(), "<=", b)?];
                    signs.into_iter().fold(holds, Condition::differs)
                } else {
                    holds
                }
            }
            _ => self.compare(Affine::default(), "!=", test)?,
        };
        self.limit(condition)
    }

    /// Refuses a test that, somewhere in `domain`, comes out otherwise in C than `holds` says.
    /// Where that depends on a parameter, it is for the user to rule out.
    fn check_wrapping(
        &mut self,
        test: &Expr<Reference>,
        holds: &Condition,
        domain: &Condition,
    ) -> Result<()> {
        self.wraps = true;
        let in_c = self.condition(test);
        self.wraps = false;
        let Some(in_c) = in_c.ok().filter(|in_c| in_c != holds) else { return Ok(()) };
        let wrong = domain.clone().and(in_c.differs(holds.clone()));
        let mut terms = wrong.functions().into_iter().flat_map(|function| function.terms.keys());
        if terms.any(|term| matches!(term, Term::Parameter(_))) {
            return Ok(());
        }
        isl::begin()?;
        let wrong = wrong.text(&|term| self.scop.term_name(term));
        if Set::parse(&format!("{{ {} : {wrong} }}", self.scop.tuple("S", &self.open)))
            .is_empty()?
        {
            return Ok(());
        }
        let text = test.c_text(&self.scop.variables);
        let error = self.error(format!("`{text}` compares a negative number as an unsigned one"));
        Err(error.help("make both sides signed"))
    }

    /// `right` may be a choice, as `MIN` and `MAX` macros make.
    fn compare(&mut self, left: Affine, sign: &str, right: &Expr<Reference>) -> Result<Condition> {
        if let (Some((Operator::Select, [test, a, b])), false) =
            (right.parts(), self.is_invariant(right))
        {
            let test = self.condition(test)?;
            let (a, b) = (self.compare(left.clone(), sign, a)?, self.compare(left, sign, b)?);
            return self.limit(test.clone().and(a).or(test.negated().and(b)));
        }
        let difference = left.plus(&self.affine(right)?, -1);
        let opposite = difference.as_ref().and_then(|it| Affine::default().plus(it, -1));
        let (difference, opposite) =
            difference.zip(opposite).ok_or_else(|| self.not_affine(right))?;
        let (at_least, at_most) = (Condition::holds(difference), Condition::holds(opposite));
        Ok(match sign {
            ">=" => at_least,
            "<=" => at_most,
            "<" => at_least.negated(),
            ">" => at_most.negated(),
            "==" => at_least.and(at_most),
            _ => at_least.and(at_most).negated(),
        })
    }

    fn limit(&self, condition: Condition) -> Result<Condition> {
        match condition.functions().len() <= MAX_COMPARISONS {
            true => Ok(condition),
            false => Err(self.error(format!("this takes over {MAX_COMPARISONS} comparisons"))),
        }
    }

    fn affine(&mut self, expr: &Expr<Reference>) -> Result<Affine> {
        let invariant = self.is_invariant(expr);
        if invariant && let Some(value) = self.value(expr)? {
            return Affine::constant(value).ok_or_else(|| self.not_affine(expr));
        }
        let function = match (expr.parts(), expr.as_leaf()) {
            _ if !expr.ty.is_integer() => None,
            (_, Some(reference)) => self.counter(reference.variable)?,
            (Some((Operator::Prefix("+"), [a])), _) => Some(self.affine(a)?),
            (Some((Operator::Cast, [a])), _) if expr.ty == expr.ty.common(Type::INT) => {
                Some(self.affine(a)?)
            }
            (Some((Operator::Prefix("-"), [a])), _) => Affine::default().plus(&self.affine(a)?, -1),
            (Some((Operator::Infix("+"), [a, b])), _) => self.affine(a)?.plus(&self.affine(b)?, 1),
            (Some((Operator::Infix("-"), [a, b])), _) => self.affine(a)?.plus(&self.affine(b)?, -1),
            (Some((Operator::Infix("*"), [a, b])), _) => {
                let (a, b) = (self.affine(a)?, self.affine(b)?);
                let scaled = |a, b: &Affine| Affine::default().plus(a, b.fixed()?);
                scaled(&a, &b).or_else(|| scaled(&b, &a))
            }
            _ => None,
        };
        match function {
            Some(function) => Ok(function),
            None if invariant && !expr.leaves().is_empty() => Ok(self.parameter(expr)),
            None => Err(self.not_affine(expr)),
        }
    }

    /// Whether an expression is an integer made of integers that the region never changes.
    fn is_invariant(&self, expr: &Expr<Reference>) -> bool {
        let is_steady = |&Reference { variable, .. }: &Reference| {
            self.scop.variables[variable].is_integer_scalar()
                && !self.assigned.contains(&variable)
                && !self.scop.counters.contains(&variable)
        };
        expr.ty.is_integer() && expr.leaves().into_iter().all(is_steady)
    }

    fn value(&mut self, expr: &Expr<Reference>) -> Result<Option<i64>> {
        let values = expr.try_map(&mut |reference| (self.sizes)(reference.variable));
        Ok(values.map_err(|error| error.at(self.span))?.integer(&|value| *value))
    }

    fn parameter(&mut self, expr: &Expr<Reference>) -> Affine {
        let plain = expr.c_text(&self.scop.variables);
        let text = match (expr.ty.is_unsigned(), expr.as_leaf()) {
            (false, Some(_)) => plain.clone(),
            (false, None) => format!("({plain})"),
            (true, _) => format!("(long)({plain})"),
        };
        let known = self.scop.parameters.iter().find(|(_, parameter)| parameter.text == text);
        let id = known.map(|(id, _)| id).unwrap_or_else(|| {
            let is_free = self.scop.loops.values().all(|index| *index != plain);
            let name = match expr.as_leaf() {
                Some(_) if is_free => self.isl_name(&plain),
                _ => self.scop.names.fresh("size"),
            };
            self.scop.parameters.push(Parameter { name, text })
        });
        Term::Parameter(id).into()
    }

    fn not_affine(&self, expr: &Expr<Reference>) -> Diagnostic {
        let text = expr.c_text(&self.scop.variables);
        if expr.leaves().is_empty() || self.is_invariant(expr) {
            return self.error(format!("`{text}` is not a whole number within ±2^48"));
        }
        let error = self.error(format!("`{text}` is not affine in the loops' counters"));
        match expr.parts() {
            Some((Operator::Infix("*"), [a, b]))
                if self.is_invariant(a) || self.is_invariant(b) =>
            {
                error.help("`-D NAME=VALUE` makes an integer argument a constant")
            }
            _ => error.help("bounds and subscripts add up counters times constants, and sizes"),
        }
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
