//! Calls: matching arguments to parameters, and inlining functions.

use tensim_diag::Span;
use tensim_isa::Round;

use super::builtins::{self, Call, Takes};
use super::item::{Item, Label, Operand};
use super::scope::{Frame, Meaning};
use super::{Failure, Lowering, Result, error, fail};
use crate::front::arr::ast::{Argument, Expr, ExprId, ExprKind, Function, Name, StmtKind};

/// The argument for each parameter of a function, unless it takes its default.
type Meanings = Vec<Option<Meaning>>;

impl<'a> Lowering<'a> {
    pub(super) fn call(
        &mut self,
        name: Name<'_>,
        given: &[Argument<'_>],
        span: Span,
    ) -> Result<Item> {
        let is_users = self.is_users(name.span);
        let is_visible = |name: &str| !(is_users && name.starts_with('_'));
        let own = self.functions.get(name.text).filter(|_| is_users);
        let provided = self.library.get(name.text).filter(|_| is_visible(name.text));
        if let Some(function) = own.or(provided) {
            return self.inline(function, name, given, span);
        }
        let Some(builtin) = builtins::find(name.text, given).filter(|_| is_visible(name.text))
        else {
            let provided = self.library.keys().copied().chain(builtins::names());
            let known =
                self.functions.keys().copied().chain(provided.filter(|name| is_visible(name)));
            let unknown = error(name.span, format!("unknown function `{}`", name.text));
            return Err(unknown.suggest(name.text, known).into());
        };
        if builtin.takes != Takes::Each {
            self.outside_region(span, &format!("`{}`", name.text))?;
        }
        let mut arguments = vec![];
        let arranged = arrange(name, builtin.parameters, given)?;
        for (parameter, argument) in builtin.parameters.iter().zip(arranged) {
            let argument = argument.map(|argument| self.argument(parameter, argument));
            arguments.push((*parameter, argument.transpose()?));
        }
        builtin.run(Call { builder: &mut self.builder, name: name.text, span, arguments })
    }

    /// A rounding mode is one even where an array is called `up` or `zero`.
    fn argument(&mut self, parameter: &str, id: ExprId) -> Result<Operand> {
        if let ("round", ExprKind::Name(name)) = (parameter, &self.exprs[id].kind) {
            if let Some(round) = Round::from_name(name.text) {
                return Ok(Operand { item: Item::Round(round), span: name.span });
            } else if self.find(*name).is_none() {
                let modes = Round::ALL.map(Round::name).join(", ");
                return fail(name.span, format!("`{}` is not a rounding mode: {modes}", name.text));
            }
        }
        self.operand(id)
    }

    fn inline(
        &mut self,
        function: &'a Function<'a>,
        name: Name<'_>,
        given: &[Argument<'_>],
        span: Span,
    ) -> Result<Item> {
        if self.frames.iter().flat_map(|frame| frame.function).any(|f| std::ptr::eq(f, function)) {
            return fail(span, format!("`{}` calls itself, so it cannot be inlined", name.text));
        }
        let parameters: Vec<&str> = function.parameters.iter().map(|(name, _)| name.text).collect();
        let (mut arguments, mut labels) = (vec![], vec![]);
        let arranged = arrange(name, &parameters, given)?;
        for (id, (parameter, default)) in arranged.into_iter().zip(&function.parameters) {
            if id.or(*default).is_none() {
                return Err(missing(name.text, parameter.text, span));
            }
            let argument = id.map(|id| self.reference(id)).transpose()?;
            if let (Some(id), Some(Meaning::Fixed(item) | Meaning::Placed(item, _))) =
                (id, &argument)
            {
                labels.push((self.exprs[id].span, item.to_string()));
            }
            arguments.push(argument);
        }
        let result = self.enter(function, arguments);
        result.map_err(|failure| self.blame(failure, function, span, labels))
    }

    /// Runs a function in a frame of its own.
    pub(super) fn enter(&mut self, function: &'a Function<'a>, given: Meanings) -> Result<Item> {
        let subject = self.frame().subject;
        self.frames.push(Frame { function: Some(function), ..Frame::default() });
        let result = self.within(subject, |this| this.body(function, given));
        self.frames.pop();
        result
    }

    fn body(&mut self, function: &'a Function<'a>, arguments: Meanings) -> Result<Item> {
        for (&(name, default), argument) in function.parameters.iter().zip(arguments) {
            let mut meaning = match argument {
                Some(argument) => argument,
                None => self.reference(default.expect("the call was checked"))?,
            };
            if self.is_reused(function, name) {
                let id = self.qualified(name);
                meaning = self.change(meaning, |this, value| Ok(this.builder.keep(value, &id)))?;
            }
            self.define(name, Ok(meaning))?;
        }
        self.block(&function.body, &[])?;
        Ok(self.frame().result.take().expect("every way through a function returns"))
    }

    /// Whether a function may read a parameter's elements more than once.
    fn is_reused(&self, function: &Function<'_>, parameter: Name<'_>) -> bool {
        let exprs = &self.exprs.values().as_slice()[function.exprs.clone()];
        let names_it = |kind: &ExprKind<'_>| matches!(kind, ExprKind::Name(name) if name.text == parameter.text);
        let count = |expr: &Expr<'_>| match &expr.kind {
            ExprKind::Attribute(base, name) if name.text != "T" => {
                -i64::from(names_it(&self.exprs[*base].kind))
            }
            kind => i64::from(names_it(kind)),
        };
        let repeats = |kind: &StmtKind<'_>| {
            matches!(kind, StmtKind::For(..) | StmtKind::Under(..) | StmtKind::Module(..))
        };
        exprs.iter().map(count).sum::<i64>() > 1 || function.body.iter().any(|it| it.any(&repeats))
    }

    /// Adds the call to an error inside a function. One inside the library starts at the user's
    /// own arguments.
    fn blame(
        &self,
        mut failure: Failure,
        function: &Function<'_>,
        call: Span,
        arguments: Vec<Label>,
    ) -> Failure {
        if let Some(error) = failure.0.as_mut().filter(|_| self.is_users(call)) {
            if !self.is_users(function.name.span) {
                error.message = format!("in `{}`: {}", function.name.text, error.message);
                error.labels = arguments;
            } else if error.labels.len() < 8 {
                error.labels.push((call, "in this call".into()));
            }
        }
        failure
    }
}

pub fn missing(function: &str, parameter: &str, call: Span) -> Failure {
    error(call, format!("`{function}` needs its argument `{parameter}`")).into()
}

/// The argument for each parameter, by position or by keyword.
fn arrange(
    name: Name<'_>,
    parameters: &[&str],
    given: &[Argument<'_>],
) -> Result<Vec<Option<ExprId>>> {
    let usage = || format!("it is `{}({})`", name.text, parameters.join(", "));
    let mut arranged = vec![None; parameters.len()];
    for (position, argument) in given.iter().enumerate() {
        let span = argument.keyword.unwrap_or(name).span;
        let slot = match argument.keyword {
            Some(Name { text, .. }) => {
                parameters.iter().position(|parameter| *parameter == text).ok_or_else(|| {
                    let unknown = error(span, format!("`{}` has no argument `{text}`", name.text));
                    unknown.suggest(text, parameters.iter().copied()).help(usage())
                })?
            }
            None if position >= parameters.len() => {
                return Err(error(span, "too many arguments").help(usage()).into());
            }
            None if given[..position].iter().any(|earlier| earlier.keyword.is_some()) => {
                return fail(span, "arguments without names must come before those with them");
            }
            None => position,
        };
        if arranged[slot].replace(argument.value).is_some() {
            return fail(span, format!("`{}` is given twice", parameters[slot]));
        }
    }
    Ok(arranged)
}
