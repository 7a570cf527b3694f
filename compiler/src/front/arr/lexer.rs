//! Tokens. A newline is one only outside round and square brackets.

use std::ops::Range;

use logos::Logos;
use tensim_diag::{Diagnostic, FileId, Span, check_decoded};
use tensim_isa::Number;
use unicode_ident::{is_xid_continue, is_xid_start};

const MAX_NESTING: usize = 100;

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"[ \t\f\u{a0}]+")]
#[logos(skip(r"#[^\n]*", allow_greedy = true))]
pub enum Token<'a> {
    #[regex(r"[A-Za-z_\u{a1}-\u{10ffff}][A-Za-z0-9_\u{a1}-\u{10ffff}]*")]
    #[regex(r#""[^"\n]+""#, |lexer| lexer.slice().trim_matches('"'))]
    Name(&'a str),
    #[regex(r"[0-9][0-9_]*", |lexer| parse_number(lexer.slice()))]
    #[regex(r"[0-9][0-9_]*\.[0-9][0-9_]*", |lexer| parse_number(lexer.slice()))]
    #[regex(r"[0-9][0-9_]*(\.[0-9][0-9_]*)?[eE][+-]?[0-9]+", |lexer| parse_number(lexer.slice()))]
    Number(Number),
    /// A keyword or punctuation.
    #[regex(r"param|input|output|var|const|let|region|fn|return|for|in|and|or|not", priority = 20)]
    #[regex(r"[-+*/<>=!]=|\*\*|//|<<|>>|\.\.|[-+*/%<>=&|^~@.,:()\[\]{}]")]
    Word(&'a str),
    #[regex(r"[\n;]")]
    End,
}

/// Refuses what is too large for i64 or f64.
pub fn parse_number(text: &str) -> Option<Number> {
    let text = text.replace('_', "");
    if text.trim_start_matches(['-', '+']).bytes().all(|byte| byte.is_ascii_digit()) {
        return text.parse().ok().map(Number::Int);
    }
    let is_word = !text.bytes().any(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|float: &f64| is_word || float.is_finite()).map(Number::Float)
}

/// A token between its first and last byte.
type Spanned<'a> = (usize, Token<'a>, usize);

/// Every token, or every fault.
pub type Lexed<'a> = Result<Vec<Spanned<'a>>, Vec<Diagnostic>>;

pub fn lex(file: FileId, text: &str) -> Lexed<'_> {
    Ok(mark_keywords(text, &group(file, text, &mut Token::lexer(text).spanned())?))
}

/// `if`, `else` and `import` are keywords only where a name cannot stand: at the start of a
/// statement that does not assign them. So programs may use them as names.
fn mark_keywords<'a>(text: &str, found: &[Spanned<'a>]) -> Vec<Spanned<'a>> {
    let mut tokens: Vec<Spanned<'a>> = Vec::with_capacity(found.len());
    for (at, &(start, mut token, end)) in found.iter().enumerate() {
        let is_first = matches!(
            tokens.last(),
            None | Some((_, Token::End | Token::Word("{" | "}" | "]" | "else"), _))
        );
        let is_assigned = matches!(
            found.get(at + 1),
            Some((_, Token::Word("=" | "+=" | "-=" | "*=" | "/=" | "["), _))
        );
        if let Token::Name(word @ ("if" | "else" | "import")) = token
            && is_first
            && !is_assigned
            && !text[start..].starts_with('"')
        {
            token = Token::Word(word);
        }
        // These must also be followed by the name that they declare.
        if let Token::Name(word @ ("module" | "learned" | "state" | "arg")) = token
            && is_first
            && matches!(found.get(at + 1), Some((_, Token::Name(_), _)))
            && !text[start..].starts_with('"')
        {
            token = Token::Word(word);
        }
        // `else` may start a line of its own.
        if token == Token::Word("else")
            && let Some(last) = tokens.iter().rposition(|earlier| earlier.1 != Token::End)
            && tokens[last].1 == Token::Word("}")
        {
            tokens.truncate(last + 1);
        }
        tokens.push((start, token, end));
    }
    tokens
}

/// Matches brackets, and drops the newlines inside them.
pub fn group<'a>(
    file: FileId,
    text: &str,
    found: &mut dyn Iterator<Item = (Result<Token<'a>, ()>, Range<usize>)>,
) -> Lexed<'a> {
    let (mut tokens, mut errors, mut open) = (vec![], vec![], Vec::<(&str, Span)>::new());
    for (token, bytes) in found {
        let (token, bytes) = match token {
            Ok(Token::Name(_)) => misfit(text, &bytes).map_or((token, bytes), |at| (Err(()), at)),
            _ => (token, bytes),
        };
        let span = Span::new(file, bytes.clone());
        if let Err(error) = check_decoded(&text[bytes.clone()]) {
            errors.push(error.at(span));
            continue;
        }
        let Ok(token) = token else {
            errors.push(stray(&text[bytes.start..], span));
            continue;
        };
        match token {
            Token::Word("(" | "[" | "{") if open.len() == MAX_NESTING => {
                let message = format!("brackets nest more than {MAX_NESTING} deep");
                return Err(Diagnostic::error(message).at(span).into());
            }
            Token::Word(bracket @ ("(" | "[" | "{")) => open.push((bracket, span)),
            Token::Word(closing @ (")" | "]" | "}")) => match (open.pop(), closing) {
                (Some(("(", _)), ")")
                | (Some(("[", _)), "]")
                | (Some(("{", _)), "}")
                | (None, _) => {}
                (Some(unclosed), _) => {
                    errors.push(never_closed(unclosed).label(span, "this does not match it"));
                    return Err(errors);
                }
            },
            Token::End
                if &text[bytes.clone()] == "\n" && matches!(open[..], [.., ("(" | "[", _)]) =>
            {
                continue;
            }
            _ => {}
        }
        tokens.push((bytes.start, token, bytes.end));
    }
    errors.extend(open.pop().map(never_closed));
    tokens.push((text.len(), Token::End, text.len()));
    if errors.is_empty() { Ok(tokens) } else { Err(errors) }
}

/// The first character that Unicode does not allow in a bare name. The lexers let all beyond ASCII
/// pass, since Unicode's classes would each become hundreds of functions to compile.
fn misfit(text: &str, name: &Range<usize>) -> Option<Range<usize>> {
    let fits =
        |at, c: char| c.is_ascii() || if at == 0 { is_xid_start(c) } else { is_xid_continue(c) };
    let bare = Some(&text[name.clone()]).filter(|name| !name.starts_with('"'))?;
    let (at, c) = bare.char_indices().find(|&(at, c)| !fits(at, c))?;
    Some(name.start + at..name.start + at + c.len_utf8())
}

fn never_closed((bracket, span): (&str, Span)) -> Diagnostic {
    Diagnostic::error(format!("this `{bracket}` is never closed")).at(span)
}

fn stray(rest: &str, span: Span) -> Diagnostic {
    let message = match rest.chars().next().unwrap_or_default() {
        '0'..='9' => "this number is too large".to_owned(),
        '"' => "a quoted name needs at least one character, and a closing `\"`".to_owned(),
        other => format!("unexpected character {other:?}"),
    };
    Diagnostic::error(message).at(span)
}
