//! Splits the preprocessor's text into tokens, each with the line of the source that it came from.

use std::collections::BTreeMap;

use logos::Logos;

use super::preprocess::MAIN_FILE;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\f\x0b]+|\\\r?\n")]
#[logos(skip r"/\*([^*]|\*+[^*/])*\*+/")]
#[logos(skip(r"//[^\n]*", allow_greedy = true))]
pub enum Class {
    #[regex(r"[A-Za-z_$][A-Za-z0-9_$]*")]
    Word,
    #[regex(r"\.?[0-9]([0-9A-Za-z_.]|[eEpP][+-])*")]
    Number,
    #[regex(r#""([^"\\\n]|\\.)*"|'([^'\\\n]|\\.)*'"#)]
    Quoted,
    #[regex(r"(<<|>>|[-+*/%&|^<>=!])=?|\+\+|--|&&|\|\||->|[\[\](){}.,;:?~#]")]
    Symbol,
}

/// The text of the tokens that open and close a region.
pub const BEGIN: &str = "#pragma scop";
pub const END: &str = "#pragma endscop";

/// Who wrote a piece of the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The compiler, or the makers of its headers.
    System,
    /// A `-D`.
    Flag,
    User,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub class: Class,
    pub text: &'a str,
    /// In the source itself: for a token of a header, near where that was included.
    pub line: u32,
    pub origin: Origin,
}

/// A `#define`.
#[derive(Clone, Copy, Debug)]
pub struct Macro<'a> {
    pub name: &'a str,
    /// What follows the name.
    pub body: &'a str,
    pub line: u32,
    pub origin: Origin,
    /// How many tokens come before it.
    pub position: usize,
}

#[derive(Default)]
pub struct Lexed<'a> {
    pub tokens: Vec<Token<'a>>,
    pub macros: Vec<Macro<'a>>,
    /// The path of each file that is included.
    pub headers: BTreeMap<&'a str, Origin>,
}

pub fn lex(text: &str) -> Lexed<'_> {
    let mut lexed = Lexed::default();
    let (mut line, mut is_main, mut origin) = (1_u32, true, Origin::User);
    for row in text.lines() {
        let token = |(class, text)| Token { class, text, line, origin };
        let directive = row.trim_start().strip_prefix('#');
        match words(directive.unwrap_or(""))[..] {
            _ if directive.is_none() => lexed.tokens.extend(pieces(row).map(token)),
            ["pragma", "scop"] if is_main => lexed.tokens.push(token((Class::Symbol, BEGIN))),
            ["pragma", "endscop"] if is_main => lexed.tokens.push(token((Class::Symbol, END))),
            ["define", name, ..] => {
                let body = row.split_once("define").and_then(|(_, rest)| rest.split_once(name));
                let (body, position) = (body.map_or("", |(_, body)| body), lexed.tokens.len());
                lexed.macros.push(Macro { name, body, line, origin, position });
            }
            [number, name, ref flags @ ..] if number.parse::<u32>().is_ok() => {
                let name = name.trim_matches('"');
                is_main = name == MAIN_FILE;
                origin = match name {
                    MAIN_FILE => Origin::User,
                    "<command-line>" | "<command line>" => Origin::Flag,
                    _ if name == "<built-in>" || flags.contains(&"3") => Origin::System,
                    _ => Origin::User,
                };
                if flags.contains(&"1") && !name.starts_with('<') && !is_main {
                    lexed.headers.insert(name, origin);
                }
                line = number.parse().ok().filter(|_| is_main).unwrap_or(line);
                continue;
            }
            _ => {}
        }
        line = line.saturating_add(is_main.into());
    }
    lexed
}

/// The tokens of any C text. What C does not know counts as a symbol, for the parser to refuse.
pub fn pieces(text: &str) -> impl Iterator<Item = (Class, &str)> {
    let piece = |(class, bytes): (Result<Class, ()>, _)| {
        (class.unwrap_or(Class::Symbol), text.get(bytes).unwrap_or("?"))
    };
    Class::lexer(text).spanned().map(piece)
}

pub fn words(text: &str) -> Vec<&str> {
    pieces(text).map(|(_, text)| text).collect()
}

/// The tokens of each line of text that has not been preprocessed. A backslash joins two lines.
pub fn lines(text: &str) -> Vec<Vec<&str>> {
    let (mut lines, mut line, mut end) = (vec![], vec![], 0);
    for (_, bytes) in Class::lexer(text).spanned() {
        let gap = text.get(end..bytes.start).unwrap_or("");
        if gap.split_inclusive('\n').any(|it| it.ends_with('\n') && !it.trim_end().ends_with('\\'))
        {
            lines.push(std::mem::take(&mut line));
        }
        end = bytes.end;
        line.push(text.get(bytes).unwrap_or("?"));
    }
    lines.push(line);
    lines
}

/// Whether one of [`lines`] is an `#if` or the like.
pub fn is_condition(line: &[&str]) -> bool {
    matches!(line, ["#", name, ..] if name.starts_with("if") || name.starts_with("elif"))
}

/// `text`, with each word replaced by what `rename` gives for it, if anything.
pub fn rename_words(text: &str, rename: impl Fn(&str) -> Option<String>) -> String {
    let (mut renamed, mut copied) = (String::new(), 0);
    for (_, bytes) in Class::lexer(text).spanned().filter(|(class, _)| *class == Ok(Class::Word)) {
        if let Some(word) = rename(&text[bytes.clone()]) {
            renamed.extend([&text[copied..bytes.start], &word]);
            copied = bytes.end;
        }
    }
    renamed + &text[copied..]
}
