//! Runs the parser, and words its errors. After one, it goes on from the next statement.

use std::ops::Range;

use lalrpop_util::{ParseError, lalrpop_mod};
use tensim_diag::{Diagnostic, FileId, Sources, Span};

use super::ast::{Expr, ExprId, ExprKind, Exprs, Stmt};
use super::lexer::{Token, lex};
use super::returns;

lalrpop_mod!(
    #[allow(clippy::all)]
    grammar,
    "/front/arr/grammar.rs"
);

/// More errors than this are mostly echoes of the first.
pub const MAX_ERRORS: usize = 20;

type Error<'a> = ParseError<usize, Token<'a>, Diagnostic>;

/// What the grammar's actions build into.
pub struct Context<'a, 'e> {
    file: FileId,
    exprs: &'e mut Exprs<'a>,
    errors: Vec<Diagnostic>,
}

pub fn parse<'a>(
    sources: &'a Sources,
    file: FileId,
    exprs: &mut Exprs<'a>,
) -> Result<Vec<Stmt<'a>>, Vec<Diagnostic>> {
    let tokens = lex(file, &sources.get(file).text).map_err(|mut errors| {
        errors.truncate(MAX_ERRORS);
        errors
    })?;
    let mut context = Context { file, exprs, errors: vec![] };
    match grammar::ProgramParser::new().parse(&mut context, tokens.into_iter().map(Ok)) {
        Ok(program) if context.errors.is_empty() => {
            return returns::check(&program).map(|()| program).map_err(Vec::from);
        }
        Ok(_) => {}
        Err(error) => context.report(error),
    }
    Err(context.errors)
}

impl<'a> Context<'a, '_> {
    pub fn span(&self, start: usize, end: usize) -> Span {
        Span::new(self.file, start..end)
    }

    pub fn expr(&mut self, start: usize, kind: ExprKind<'a>, end: usize) -> ExprId {
        self.exprs.push(Expr { kind, span: self.span(start, end) })
    }

    /// Where in the arena the expressions lie that have followed `start` so far.
    pub fn since(&self, start: Span) -> Range<usize> {
        let follows = |expr: &&Expr<'_>| expr.span.file == start.file && expr.span > start;
        self.exprs.len() - self.exprs.values().rev().take_while(follows).count()..self.exprs.len()
    }

    pub fn report(&mut self, error: Error<'_>) {
        let is_colon =
            matches!(error, ParseError::UnrecognizedToken { token: (_, Token::Word(":"), _), .. });
        let mut error = unexpected(self.file, error);
        error.help.extend(is_colon.then(|| "a range is written `start..end`".into()));
        if self.errors.len() < MAX_ERRORS {
            self.errors.push(error);
        }
    }
}

pub fn unexpected(file: FileId, error: Error<'_>) -> Diagnostic {
    let (start, token, end, expected) = match error {
        ParseError::UnrecognizedToken { token: (start, token, end), expected } => {
            (start, token, end, expected)
        }
        ParseError::ExtraToken { token: (start, token, end) } => (start, token, end, vec![]),
        ParseError::UnrecognizedEof { location, .. } | ParseError::InvalidToken { location } => {
            (location, Token::End, location, vec![])
        }
        ParseError::User { error } => return error,
    };
    let found = match token {
        Token::Name(text) | Token::Word(text) => format!("`{text}`"),
        Token::Number(number) => format!("`{number}`"),
        Token::End => "the end of the line".to_owned(),
    };
    let message = format!("expected {}, found {found}", describe(&expected));
    let error = Diagnostic::error(message).at(Span::new(file, start..end));
    match token {
        Token::Word("else") => error.help("`else` follows only the `}` of an `if`"),
        Token::Word(word) if word.starts_with(char::is_alphabetic) => {
            error.help(format!("`{word}` is a keyword; as a name it is written \"{word}\""))
        }
        _ => error,
    }
}

/// Sums up the terminals that may come next, which the parser names in quotes.
fn describe(expected: &[String]) -> String {
    let expected: Vec<&str> = expected.iter().map(|name| name.trim_matches('"')).collect();
    let has = |terminal| expected.contains(&terminal);
    let wholes = [("let", "a statement"), ("number", "an expression"), ("name", "a name")];
    if let Some((_, whole)) = wholes.into_iter().find(|(terminal, _)| has(*terminal)) {
        return whole.to_owned();
    }
    let mut names = vec![];
    if has("+") {
        names.push("an operator".to_owned());
    }
    let closers = ["=", ",", ")", "]", "{"];
    let shown = expected.iter().filter(|name| expected.len() <= 4 || closers.contains(name));
    names.extend(shown.filter(|name| **name != "end").map(|name| format!("`{name}`")));
    if has("end") || names.is_empty() {
        names.push("the end of the line".to_owned());
    }
    names.join(" or ")
}
