//! Tokens. A quoted name keeps its quotes, and a mnemonic with its suffixes is one name. A line
//! that ends in a comma goes on.

use logos::Logos;
use tensim_diag::{FileId, unescape};
use tensim_isa::Number;

use crate::front::arr::{Lexed, Token, group, parse_number};

#[derive(Logos, Clone, Copy, PartialEq)]
#[logos(skip r"[ \t\f\u{a0}]+")]
#[logos(skip(r"#[^\n]*", allow_greedy = true))]
enum Class {
    #[regex(r"[A-Za-z_\u{a1}-\u{10ffff}][A-Za-z0-9_\u{a1}-\u{10ffff}]*(\.[a-zA-Z0-9_]+)*")]
    #[regex(r#""([^"\\\n]|\\[^\n])*""#, |lexer| unescape(lexer.slice()).is_some())]
    Name,
    #[regex(r"[0-9][0-9_]*(\.[0-9][0-9_]*)?([eE][+-]?[0-9]+)?")]
    #[regex(r"inf|nan", priority = 20)]
    Number,
    #[regex(r"param|let|ref|proc|for|in|by|if|else|layer|workload", priority = 20)]
    #[regex(r"[<>=!]=|<<|>>|\.\.|\+:|[-+*/%<>=&|^,:()\[\]{}]")]
    Word,
    #[regex(r"[\n;]")]
    End,
}

pub fn lex(file: FileId, text: &str) -> Lexed<'_> {
    let token = |class, slice| match class {
        Class::Name => Ok(Token::Name(slice)),
        // The least integer has no positive twin, and lowering takes this only after a minus.
        Class::Number if slice == "9223372036854775808" => Ok(Token::Number(Number::Int(i64::MIN))),
        Class::Number => parse_number(slice).map(Token::Number).ok_or(()),
        Class::Word => Ok(Token::Word(slice)),
        Class::End => Ok(Token::End),
    };
    let mut tokens = Class::lexer(text)
        .spanned()
        .map(|(class, bytes)| (class.and_then(|class| token(class, &text[bytes.clone()])), bytes));
    let mut tokens = group(file, text, &mut tokens)?;
    tokens.dedup_by(|next, last| last.1 == Token::Word(",") && &text[next.0..next.2] == "\n");
    Ok(tokens)
}
