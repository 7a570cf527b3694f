//! The statements between the start of a function and the file's first region.
//!
//! Assignments, `if`, `for`, `while` and a `memset` to zero become steps if a region could hold
//! their expressions. Any other statement is skimmed, and [`outside`](super::outside) later says
//! what it may change.

use std::ops::Range;

use tensim_diag::Span;

use super::{Parser, Scope};
use crate::front::c::Result;
use crate::front::c::ast::{Reference, VarId};
use crate::front::c::expr::Expr;
use crate::front::c::prelude::{Action, SkimId};

pub const LOOPS: [&str; 3] = ["for", "while", "do"];
const JUMPS: [&str; 4] = ["break", "continue", "goto", "return"];

/// Tokens that are not run.
pub struct Skim {
    pub tokens: Range<usize>,
    /// The variable that they are the initialiser of.
    pub initialises: Option<VarId>,
}

impl Parser<'_> {
    /// Reads up to the region, from the start of the function that has this body.
    pub(super) fn prelude(&mut self, body: Range<usize>) {
        let mut steps = vec![];
        let gotos = body.clone().filter(|&at| self.text(at) == "goto");
        let labels: Vec<_> = gotos.map(|at| self.text(at + 1)).collect();
        while self.at < self.first_pragma {
            let (start, end) = (self.at, self.statement_end(self.at));
            if end <= self.first_pragma {
                self.step(&mut steps);
            } else {
                self.enter(end, &mut steps);
            }
            // After a jump to here, any of the function's other statements may have run, or not.
            let is_label = |at| self.text(at + 1) == ":" && labels.contains(&self.text(at));
            if ["case", "default"].contains(&self.text(start)) || (start..self.at).any(is_label) {
                steps.push(Action::Skimmed(self.skimmed(body.clone(), None)));
            }
        }
        self.unit.prelude.steps = steps;
    }

    /// Goes into the block of a statement that holds the region, and ends at `end`. If that is a
    /// loop, what the rest of it changes has no one value.
    fn enter(&mut self, end: usize, steps: &mut Vec<Action>) {
        let (start, pragma) = (self.at, self.first_pragma);
        let brace = (start..pragma).find(|&at| self.text(at) == "{" && self.closing(at) > pragma);
        let inside = brace.map_or(pragma, |brace| brace + 1);
        self.skim_step(inside, steps);
        if self.holds_any(start..inside, &LOOPS) {
            steps.push(Action::Skimmed(self.skimmed(inside..end, None)));
        }
    }

    fn step(&mut self, steps: &mut Vec<Action>) {
        let (start, scopes) = (self.at, self.scopes.len());
        let end = self.statement_end(start).min(self.first_pragma);
        match self.nested(|parser| parser.plain_step(end)) {
            Ok(plain) if self.at == end => steps.extend(plain),
            _ => {
                self.at = start;
                self.scopes.truncate(scopes);
                self.skim_step(end, steps);
            }
        }
    }

    fn skim_step(&mut self, end: usize, steps: &mut Vec<Action>) {
        let (start, known) = (self.at, self.unit.variables.len());
        while self.at < end {
            self.skim_code();
        }
        steps.extend(self.unit.variables.keys().skip(known).map(Action::Declare));
        steps.push(Action::Skimmed(self.skimmed(start..end, None)));
    }

    pub(super) fn skimmed(&mut self, tokens: Range<usize>, initialises: Option<VarId>) -> SkimId {
        self.skims.push(Skim { tokens, initialises })
    }

    fn plain_step(&mut self, end: usize) -> Result<Vec<Action>> {
        let (mut steps, span) = (vec![], self.span());
        self.scopes.push(Scope::default());
        match self.take() {
            ";" => {}
            "{" => {
                while self.at + 1 < end {
                    self.step(&mut steps);
                }
                self.expect("}")?;
            }
            "if" => {
                let (test, mut then, mut otherwise) = (self.test()?, vec![], vec![]);
                self.step(&mut then);
                if self.eat("else") {
                    self.step(&mut otherwise);
                }
                steps.push(Action::If { test, then, otherwise, span });
            }
            "for" | "while" if self.holds_any(self.at..end, &JUMPS) => {
                return Err(self.error("the loop may be left early"));
            }
            "for" => {
                self.expect("(")?;
                self.step(&mut steps);
                let (test, mut body) = (self.expression()?, vec![]);
                self.expect(";")?;
                let next = self.assignments(")")?;
                self.step(&mut body);
                body.extend(next);
                steps.push(Action::While { test, body, span });
            }
            "while" => {
                let (test, mut body) = (self.test()?, vec![]);
                self.step(&mut body);
                steps.push(Action::While { test, body, span });
            }
            "memset" => steps.push(self.clear(span)?),
            _ => {
                self.at -= 1;
                steps = self.assignments(";")?;
            }
        }
        self.scopes.pop();
        Ok(steps)
    }

    /// What follows the name in `memset(a, 0, size);`.
    fn clear(&mut self, span: Span) -> Result<Action> {
        self.expect("(")?;
        let is_plain = |id: &VarId| {
            let variable = &self.unit.variables[*id];
            variable.ty.is_some() && !variable.dims.is_empty() && !variable.has_rows()
        };
        let variable =
            self.variable_here().filter(is_plain).ok_or_else(|| self.expected("an array"))?;
        self.skim();
        [",", "0", ","].into_iter().try_for_each(|text| self.expect(text))?;
        let bytes = self.expression()?;
        [")", ";"].into_iter().try_for_each(|text| self.expect(text))?;
        Ok(Action::Clear { variable, bytes, span })
    }

    /// A condition in its parentheses.
    pub(super) fn test(&mut self) -> Result<Expr<Reference>> {
        self.expect("(")?;
        let test = self.expression()?;
        self.expect(")").map(|()| test)
    }

    /// Assignments with commas between them, and then `end`.
    fn assignments(&mut self, end: &str) -> Result<Vec<Action>> {
        let mut items = vec![];
        while !self.eat(end) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            self.assignment(&mut items)?;
        }
        Ok(items.into_iter().map(Action::Assign).collect())
    }
}
