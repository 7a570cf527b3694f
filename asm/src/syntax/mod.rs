//! Parses text a line at a time, so that an error in one line never hides the next.
//!
//! The tree holds spans and no text, and expressions live in one arena: hundreds of megabytes of
//! constants are not copied, and no nesting is too deep to drop.

mod lexer;
lalrpop_util::lalrpop_mod!(grammar, "/syntax/grammar.rs");

use std::ops::Index;

use lalrpop_util::ParseError;
use logos::Logos;
use tensim_diag::{Diagnostic, FileId, Sources, Span, check_decoded};
use tensim_isa::CompareOp;

use lexer::Token;
pub use lexer::{is_reserved, spell};
pub use tensim_diag::{quote, unquote};

pub struct Line {
    pub span: Span,
    pub labels: Vec<Span>,
    pub statement: Option<Statement>,
    /// Set if the line did not parse. Its `labels` are then the names that it may have defined.
    pub error: Option<Box<Diagnostic>>,
}

/// An instruction, a directive or a macro call.
pub struct Statement {
    pub head: Span,
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Copy)]
pub struct Argument {
    pub key: Key,
    pub value: ExprId,
}

#[derive(Clone, Copy)]
pub enum Key {
    None,
    /// `name = value`
    Named(Span),
    /// `name: value`
    Declared(Span),
}

#[derive(Clone, Copy)]
pub struct ExprId(usize);

pub struct Expr {
    pub span: Span,
    pub kind: ExprKind,
}

pub enum ExprKind {
    Number,
    Name,
    Unary(Unary, ExprId),
    Binary(Binary, ExprId, ExprId),
    Compare(CompareOp, ExprId, ExprId),
    /// `min(a, b)`
    Call(ExprId, Vec<ExprId>),
    /// `(a, b)`
    List(Vec<ExprId>),
    /// `dram[a]` or `f16[a, b]`
    Index(ExprId, Vec<ExprId>),
}

#[derive(Clone, Copy)]
pub enum Unary {
    Plus,
    Neg,
    Not,
    IsZero,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Shl,
    Shr,
    And,
    Xor,
    Or,
    /// `&&`
    Both,
    /// `||`
    Either,
    Min,
    Max,
}

#[derive(Default)]
pub struct Exprs(Vec<Expr>);

impl Exprs {
    fn add(&mut self, span: Span, kind: ExprKind) -> ExprId {
        self.0.push(Expr { span, kind });
        ExprId(self.0.len() - 1)
    }
}

impl Index<ExprId> for Exprs {
    type Output = Expr;

    fn index(&self, id: ExprId) -> &Expr {
        &self.0[id.0]
    }
}

pub fn text(sources: &Sources, span: Span) -> &str {
    &sources.get(span.file).text[span.start..span.end]
}

pub fn parse_file(sources: &Sources, file: FileId, exprs: &mut Exprs) -> Vec<Line> {
    let mut start = 0;
    let lines = sources.get(file).text.split_terminator('\n').map(|line| {
        let span = Span::new(file, start..start + line.len());
        start = span.end + 1;
        match grammar::LineParser::new().parse(file, exprs, tokens(sources, span)) {
            Ok((labels, statement)) => Line { span, labels, statement, error: None },
            Err(error) => {
                let error = Some(explain(sources, span, error).into());
                Line { span, labels: defined_names(sources, span), statement: None, error }
            }
        }
    });
    lines.collect()
}

/// Parses a whole file as one expression.
pub fn parse_expr(
    sources: &Sources,
    file: FileId,
    exprs: &mut Exprs,
) -> Result<ExprId, Diagnostic> {
    let span = Span::new(file, 0..sources.get(file).text.len());
    let parsed = grammar::ExprParser::new().parse(file, exprs, tokens(sources, span));
    parsed.map_err(|error| explain(sources, span, error))
}

fn tokens(
    sources: &Sources,
    line: Span,
) -> impl Iterator<Item = Result<(usize, Token, usize), Diagnostic>> {
    let lexer = Token::lexer(text(sources, line)).spanned();
    lexer.take_while(|(token, _)| *token != Ok(Token::Comment)).map(move |(token, bytes)| {
        let (start, end) = (line.start + bytes.start, line.start + bytes.end);
        let span = Span::new(line.file, start..end);
        check_decoded(text(sources, span)).map_err(|error| error.at(span))?;
        token.map(|token| (start, token, end)).map_err(|()| bad_token(sources, line.file, start))
    })
}

fn bad_token(sources: &Sources, file: FileId, start: usize) -> Diagnostic {
    let first = sources.get(file).text[start..].chars().next().unwrap_or_default();
    let unexpected = Diagnostic::error(format!("unexpected character {first:?}"));
    let error = match first {
        '"' => Diagnostic::error("this quoted name is not closed, or has an unknown escape")
            .help(r#"the escapes are \", \\ and \u{HEX}"#),
        '#' => unexpected.help("a comment starts with `;`"),
        _ => unexpected,
    };
    error.at(Span::new(file, start..start + first.len_utf8()))
}

fn defined_names(sources: &Sources, line: Span) -> Vec<Span> {
    let tokens: Vec<_> = tokens(sources, line).flatten().collect();
    let pairs = tokens.windows(2).filter(|pair| matches!(pair[1].1, Token::Colon | Token::Equals));
    pairs.map(|pair| Span::new(line.file, pair[0].0..pair[0].2)).collect()
}

fn explain(
    sources: &Sources,
    line: Span,
    error: ParseError<usize, Token, Diagnostic>,
) -> Diagnostic {
    let (bytes, expected) = match error {
        ParseError::User { error } => return error,
        ParseError::UnrecognizedToken { token, expected } => (token.0..token.2, expected),
        ParseError::ExtraToken { token } => (token.0..token.2, Vec::new()),
        ParseError::UnrecognizedEof { location, expected } => (location..location, expected),
        ParseError::InvalidToken { location } => (location..location, Vec::new()),
    };
    let span = Span::new(line.file, bytes);
    let found = match text(sources, span) {
        "" => "end of line".to_owned(),
        token => format!("`{token}`"),
    };
    // The parser lists every operator that could follow; the likely slip is among these.
    let likely = [
        ("a mnemonic", "an instruction, a directive or a label"),
        ("a number", "an operand"),
        (")", "`,` or `)`"),
        ("]", "`,` or `]`"),
        (",", "`,`"),
        ("a name", "a name"),
    ];
    let wanted = likely.iter().find(|(token, _)| expected.contains(&format!("\"{token}\"")));
    let message = match wanted {
        Some((_, wanted)) => format!("expected {wanted}, found {found}"),
        None => format!("unexpected {found}"),
    };
    Diagnostic::error(message).at(span)
}
