//! Sorts the `-D` flags into macros and values of variables, and refuses one that would do nothing.

use std::collections::{BTreeMap, BTreeSet};

use tensim_diag::Diagnostic;

use super::Result;
use super::lex::{self, BEGIN, Lexed, Origin};
use super::parse::Parser;
use super::preprocess::Preprocessor;

type Defines = [(String, String)];

/// What a first pass finds, in which each number is defined as its own name: so it counts as
/// defined, and yet keeps that name.
#[derive(Default)]
pub struct Numbers<'a> {
    /// The defines that are values for integer variables, and not macros.
    pub sizes: BTreeMap<&'a str, i64>,
    /// Those whose names the code comes to, if only by pasting tokens.
    expanded: BTreeSet<&'a str>,
}

/// A number for any variable but a size is refused, since as a macro it would replace that name.
pub fn numbers<'a>(preprocessor: &Preprocessor, defines: &'a Defines) -> Result<Numbers<'a>> {
    let is_number =
        |value: &str| value.starts_with(|c: char| c.is_ascii_digit() || "+-.(".contains(c));
    let candidates = defines.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let candidates: BTreeMap<_, _> =
        candidates.filter(|(name, value)| is_number(value) && !name.contains('(')).collect();
    let mut numbers = Numbers::default();
    if candidates.is_empty() {
        return Ok(numbers);
    }
    let spell = |(name, value): &(String, String)| {
        format!("{name}={}", if candidates.contains_key(&**name) { name } else { value })
    };
    let text = preprocessor.run(&defines.iter().map(spell).collect::<Vec<_>>(), &[])?.text;
    let lexed = lex::lex(&text);
    let named = lexed.tokens.iter().filter_map(|token| candidates.get_key_value(token.text));
    numbers.expanded = named.map(|(name, _)| *name).collect();
    let mut parser = Parser::new(&lexed, preprocessor);
    loop {
        match parser.find_region() {
            Ok(true) => {}
            Ok(false) => break,
            // What is wrong with the file is for the second pass to say.
            Err(_) => return Ok(numbers),
        }
        for (&name, value) in &candidates {
            if parser.variable(name).is_some() {
                numbers.sizes.insert(name, size(&parser, name, value)?);
            }
        }
        parser.skip_region();
    }
    let macros = candidates.iter().filter(|(name, _)| !numbers.sizes.contains_key(*name));
    let mut hidden =
        macros.filter_map(|(name, value)| Some((name, value, parser.declaration(name)?)));
    if let Some((name, value, span)) = hidden.next() {
        let message = format!("-D {name}={value}: `{name}` is a variable that no region sees");
        return Err(Diagnostic::error(message).at(span).unused_define(name, []));
    }
    Ok(numbers)
}

fn size(parser: &Parser, name: &str, value: &str) -> Result<i64> {
    let (id, size) = parser.size(name).zip(value.parse::<i64>().ok()).ok_or_else(|| {
        Diagnostic::error(format!("-D {name}={value}: `{name}` is a variable"))
            .help("`-D` fixes only an integer that is not `const`, and only to a decimal")
            .help("`--in` gives any other input its value")
    })?;
    parser.unit.variables[id].check_holds(size).map(|()| size)
}

/// Refuses a macro that the source defines anew, or that neither it nor a header asks for.
pub fn check(
    preprocessor: &Preprocessor,
    defines: &Defines,
    numbers: &Numbers,
    lexed: &Lexed,
) -> Result<()> {
    let first_region = lexed.tokens.iter().position(|token| token.text == BEGIN);
    for (name, value) in defines.iter().filter(|(name, _)| !numbers.sizes.contains_key(&**name)) {
        let word = name.split('(').next().unwrap_or(name);
        let mut definitions = lexed.macros.iter().filter(|it| it.name == word);
        let given = definitions.find(|it| it.origin == Origin::Flag).map(|it| lex::words(it.body));
        let differs =
            |it: &&lex::Macro| it.origin != Origin::Flag && Some(lex::words(it.body)) != given;
        if let Some(anew) = definitions.find(differs).filter(|it| Some(it.position) <= first_region)
        {
            let error =
                Diagnostic::error(format!("-D {name}={value}: the source defines `{word}` anew"));
            let help = format!("put `#ifndef {word}` and `#endif` around that definition");
            return Err(error.at(preprocessor.span_of(anew.line)).help(help));
        }
        // Build scripts give these to every file.
        let is_customary = word.starts_with('_') || word == "NDEBUG";
        let is_asked = is_customary
            || numbers.expanded.contains(word)
            || defines.iter().any(|(_, other)| lex::words(other).contains(&word))
            || is_in_files(word, preprocessor, lexed);
        if !is_asked {
            let macros =
                lexed.macros.iter().filter(|it| it.origin == Origin::User).map(|it| it.name);
            let known = macros.chain(lex::words(&preprocessor.source.text));
            let error = Diagnostic::error(format!("-D {name}={value}: the source has no `{word}`"));
            return Err(error.unused_define(name, known.filter(|it| *it != word)));
        }
    }
    Ok(())
}

/// Whether the source or a header has a word where a macro would count. In the system's headers
/// that is only in conditions, since they are full of short names.
fn is_in_files(word: &str, preprocessor: &Preprocessor, lexed: &Lexed) -> bool {
    let is_in = |text: &str, origin: Origin| {
        lex::lines(text).iter().any(|line| match &line[..] {
            _ if lex::is_condition(line) => line.contains(&word),
            _ if origin == Origin::System => false,
            ["#", "define", _, "(", rest @ ..] => {
                // `#define TWICE(m) (m + m)` has its own `m`, unlike `#define TWICE (m + m)`.
                let close = rest.iter().position(|it| *it == ")").unwrap_or(0);
                let is_list = close + 1 < rest.len()
                    && rest[..close].iter().skip(1).step_by(2).all(|it| *it == ",");
                let is_parameter =
                    is_list && rest[..close].contains(&word) && rest[close..].contains(&word);
                rest.contains(&word) && !is_parameter
            }
            _ => line.contains(&word),
        })
    };
    let is_in_header = |(path, &origin): (&&str, &Origin)| {
        let bytes = tensim_diag::read_file(path.as_ref());
        bytes.is_ok_and(|bytes| is_in(&String::from_utf8_lossy(&bytes), origin))
    };
    is_in(&preprocessor.source.text, Origin::User) || lexed.headers.iter().any(is_in_header)
}
