//! Tokens, and the quoting of names. A token carries no text: its span finds that.

use logos::{Lexer, Logos};
use tensim_diag::{quote, unescape};
use tensim_isa::CompareOp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Logos)]
#[logos(skip r"[ \t\x0c\u{a0}]+")]
pub enum Token {
    #[regex(r"[A-Za-z_][A-Za-z0-9_]*")]
    Word,
    #[token("\"", close_quote)]
    Quoted,
    #[regex(r"[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z0-9_]+)+")]
    Dotted,
    #[regex(r"\.[A-Za-z_][A-Za-z0-9_]*")]
    Directive,
    /// Whatever starts like a number, so that `12ab` is one bad number and not two good tokens.
    #[regex(r"\.?[0-9][0-9A-Za-z_.]*")]
    #[regex(r"\.?[0-9][0-9_.]*[eE][+-][0-9A-Za-z_.]*")]
    Number,
    #[token(".macro")]
    Macro,
    #[token(";")]
    Comment,
    #[token(",")]
    Comma,
    #[token(":")]
    Colon,
    #[token("=")]
    Equals,
    #[token("(")]
    OpenParen,
    #[token(")")]
    CloseParen,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("+")]
    Plus,
    #[token("-")]
    Minus,
    #[token("*")]
    Star,
    #[token("/")]
    Slash,
    #[token("%")]
    Percent,
    #[token("<<")]
    ShiftLeft,
    #[token(">>")]
    ShiftRight,
    #[token("&")]
    Ampersand,
    #[token("^")]
    Caret,
    #[token("|")]
    Bar,
    #[token("~")]
    Tilde,
    #[token("!")]
    Bang,
    #[token("&&")]
    AndAnd,
    #[token("||")]
    OrOr,
    #[token("==", |_| CompareOp::Eq)]
    #[token("!=", |_| CompareOp::Ne)]
    #[token("<", |_| CompareOp::Lt)]
    #[token("<=", |_| CompareOp::Le)]
    #[token(">", |_| CompareOp::Gt)]
    #[token(">=", |_| CompareOp::Ge)]
    Compare(CompareOp),
}

/// Takes the rest of a quoted name. Constants are quoted too, so this searches and does not step.
fn close_quote(lexer: &mut Lexer<Token>) -> bool {
    let rest = lexer.remainder();
    let escaped = |at| (at - rest[..at].trim_end_matches('\\').len()) % 2 == 1;
    let close = rest.match_indices('"').map(|(at, _)| at).find(|&at| !escaped(at));
    lexer.bump(close.map_or(rest.len(), |at| at + 1));
    close.is_some_and(|at| unescape(&rest[..at]).is_some())
}

/// A name as it must be written: bare if it can be.
pub fn spell(name: &str) -> String {
    let mut lexer = Token::lexer(name);
    let is_word = lexer.next() == Some(Ok(Token::Word)) && lexer.slice() == name;
    if is_word && !is_reserved(name) { name.to_owned() } else { quote(name) }
}

/// Whether a bare word has a fixed meaning: `inf`, `nan`, or anything spelled like a register.
pub fn is_reserved(word: &str) -> bool {
    let is_index = |digits: &str| !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_digit());
    matches!(word, "inf" | "nan") || word.strip_prefix(['r', 't']).is_some_and(is_index)
}
