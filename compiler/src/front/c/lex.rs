//! Splits the preprocessor's text into tokens, each with the line of the source that it came from.

use std::collections::BTreeSet;

use logos::Logos;
use rustc_hash::FxHashMap;

use super::preprocess::MAIN_FILE;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\f\x0b]+")]
pub enum Class {
    #[regex(r"[A-Za-z_$][A-Za-z0-9_$]*")]
    Word,
    #[regex(r"\.?[0-9]([0-9A-Za-z_.]|[eEpP][+-])*")]
    Number,
    #[regex(r#""([^"\\]|\\.)*"|'([^'\\]|\\.)*'"#)]
    Quoted,
    #[regex(r"(<<|>>|[-+*/%&|^<>=!])=?|\+\+|--|&&|\|\||->|[\[\](){}.,;:?~]")]
    Symbol,
}

/// The text of the tokens that open and close a region.
pub const BEGIN: &str = "#pragma scop";
pub const END: &str = "#pragma endscop";

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub class: Class,
    pub text: &'a str,
    /// In the source itself: for a token of a header, near where that was included.
    pub line: u32,
}

#[derive(Default)]
pub struct Lexed<'a> {
    pub tokens: Vec<Token<'a>>,
    /// What follows the name of each macro that is defined where the last region begins.
    pub macros: FxHashMap<&'a str, &'a str>,
    /// Each file that a line marker names, from the folder that the preprocessor ran in.
    pub files: BTreeSet<&'a str>,
}

pub fn lex(text: &str) -> Lexed<'_> {
    let mut lexed = Lexed::default();
    let mut macros = FxHashMap::default();
    let (mut line, mut is_main) = (1_u32, true);
    for row in text.lines() {
        let symbol = |text| Token { class: Class::Symbol, text, line };
        let directive = row.trim_start().strip_prefix('#');
        let parts: Vec<_> = pieces(directive.unwrap_or("")).map(|(_, text)| text).collect();
        match parts[..] {
            _ if directive.is_none() => {
                lexed.tokens.extend(pieces(row).map(|(class, text)| Token { class, text, line }));
            }
            ["pragma", "scop"] if is_main => {
                lexed.tokens.push(symbol(BEGIN));
                lexed.macros.clone_from(&macros);
            }
            ["pragma", "endscop"] if is_main => lexed.tokens.push(symbol(END)),
            ["define", name, ..] => {
                let body = row.split_once("define").and_then(|(_, rest)| rest.split_once(name));
                macros.extend(body.map(|(_, body)| (name, body)));
            }
            ["undef", name] => _ = macros.remove(name),
            [number, name, ..] if number.parse::<u32>().is_ok() => {
                let name = name.trim_matches('"');
                is_main = name == MAIN_FILE;
                lexed.files.insert(name);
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
