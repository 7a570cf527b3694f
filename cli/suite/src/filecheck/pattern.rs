//! A directive's pattern: plain text, `{{regex}}`, `[[NAME:regex]]`, `[[NAME]]` and `[[#NUMBER]]`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use regex_lite::{Regex, escape};

pub type Variables = BTreeMap<String, String>;

pub struct Pattern(Vec<Piece>);

enum Piece {
    Regex(String),
    Define {
        name: String,
        regex: String,
    },
    Use(String),
    /// Terms, each with its sign. A term is a number or a variable.
    Sum(Vec<(i128, String)>),
}

pub struct Match {
    pub range: Range<usize>,
    pub defined: Variables,
}

/// Makes each run of spaces and tabs one space, as is done to both patterns and texts.
pub fn squeeze(text: &str) -> String {
    let mut squeezed = String::new();
    for c in text.chars().map(|c| if c == '\t' { ' ' } else { c }) {
        if c != ' ' || !squeezed.ends_with(' ') {
            squeezed.push(c);
        }
    }
    squeezed
}

fn compile(regex: &str) -> Result<Regex, String> {
    Regex::new(&format!("(?m){regex}")).map_err(|cause| format!("bad regular expression: {cause}"))
}

/// As in FileCheck, a negated class such as `[^,]` stays within its line.
fn user_regex(text: &str) -> Result<String, String> {
    compile(text)?;
    let (mut regex, mut rest) = (String::new(), text);
    while let Some(c) = rest.chars().next() {
        if let Some(class) = rest.strip_prefix("[^") {
            regex += if class.starts_with([']', '-']) { r"[^\n\" } else { r"[^\n" };
            rest = class;
            continue;
        }
        let length = rest.chars().take(1 + usize::from(c == '\\')).map(char::len_utf8).sum();
        regex += &rest[..length];
        rest = &rest[length..];
    }
    Ok(regex)
}

/// Splits at the two `close`s that end a piece, which may hold pairs of its own.
fn enclosed(text: &str, [open, close]: [char; 2]) -> Result<(&str, &str), String> {
    let (mut depth, mut chars) = (0u32, text.char_indices());
    while let Some((at, c)) = chars.next() {
        match c {
            '\\' => drop(chars.next()),
            _ if c == close && depth == 0 && text[at + 1..].starts_with(close) => {
                return Ok((&text[..at], &text[at + 2..]));
            }
            _ if c == close => depth = depth.saturating_sub(1),
            _ if c == open => depth += 1,
            _ => {}
        }
    }
    Err(format!("`{open}{open}` is not closed; for plain text, write `CHECK{{LITERAL}}:`"))
}

fn name(text: &str) -> Result<String, String> {
    let word = text.strip_prefix('$').unwrap_or(text);
    let is_name = word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then(|| text.to_owned()).ok_or_else(|| format!("`{text}` is not a variable's name"))
}

/// What stands between `[[#` and `]]`.
fn numeric(text: &str) -> Result<Piece, String> {
    let (text, digits) = (text.replace(' ', ""), "[0-9]+".to_owned());
    let advise = |cause| format!("{cause}; the forms are `[[#]]`, `[[#N:]]` and `[[#N + 1]]`");
    if text.is_empty() {
        return Ok(Piece::Regex(digits));
    } else if let Some(defined) = text.strip_suffix(':') {
        return Ok(Piece::Define { name: name(defined).map_err(advise)?, regex: digits });
    }
    let term = |term: &str| {
        let (sign, term) = term.strip_prefix('-').map_or((1, term), |term| (-1, term));
        let term = if term.parse::<u64>().is_ok() { term.into() } else { name(term)? };
        Ok((sign, term))
    };
    let terms = text.replace('-', "+-").split('+').map(term).collect::<Result<_, String>>();
    terms.map(Piece::Sum).map_err(advise)
}

impl Pattern {
    pub fn parse(text: &str, is_literal: bool) -> Result<Self, String> {
        let text = squeeze(text.trim());
        let (mut pattern, mut rest) = (Self(vec![]), text.as_str());
        while !rest.is_empty() {
            // In `nbin[[[A]]]`, the first bracket is text.
            let opens = |rest: &str| {
                rest.starts_with("{{") || rest.starts_with("[[") && !rest.starts_with("[[[")
            };
            let mut places = rest.char_indices().map(|(at, _)| at);
            let plain = places.find(|&at| !is_literal && opens(&rest[at..])).unwrap_or(rest.len());
            let (piece, after) = if plain > 0 {
                (Piece::Regex(escape(&rest[..plain])), &rest[plain..])
            } else if let Some(inner) = rest.strip_prefix("{{") {
                let (regex, after) = enclosed(inner, ['{', '}'])?;
                (Piece::Regex(user_regex(regex)?), after)
            } else {
                let (inner, after) = enclosed(&rest[2..], ['[', ']'])?;
                let piece = match (inner.strip_prefix('#'), inner.split_once(':')) {
                    (Some(number), _) => numeric(number)?,
                    (_, Some((it, regex))) => {
                        Piece::Define { name: name(it)?, regex: user_regex(regex)? }
                    }
                    _ => Piece::Use(name(inner)?),
                };
                (piece, after)
            };
            pattern.push(piece)?;
            rest = after;
        }
        Ok(pattern)
    }

    fn push(&mut self, piece: Piece) -> Result<(), String> {
        let is_defined = |name: &str| self.definitions().any(|it| it == name);
        match &piece {
            Piece::Define { name, .. } if is_defined(name) => {
                return Err(format!("`{name}` is defined twice in one line"));
            }
            Piece::Sum(terms) if terms.iter().any(|(_, term)| is_defined(term)) => {
                return Err("a number cannot be used in the line that defines it".into());
            }
            _ => self.0.push(piece),
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn definitions(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Define { name, .. } => Some(name.as_str()),
            _ => None,
        })
    }

    /// The regular expression of `name`, if a piece before the one at `index` defines it.
    fn defined_before(&self, index: usize, name: &str) -> Option<&str> {
        self.0[..index].iter().find_map(|piece| match piece {
            Piece::Define { name: own, regex } if own == name => Some(regex.as_str()),
            _ => None,
        })
    }

    /// The variables that it takes from earlier lines.
    pub fn needs(&self) -> BTreeSet<&str> {
        let mut names = BTreeSet::new();
        for (index, piece) in self.0.iter().enumerate() {
            match piece {
                Piece::Use(name) if self.defined_before(index, name).is_none() => {
                    names.insert(name.as_str());
                }
                Piece::Sum(terms) => {
                    let terms = terms.iter().map(|(_, term)| term.as_str());
                    names.extend(terms.filter(|term| term.parse::<u64>().is_err()));
                }
                _ => {}
            }
        }
        names
    }

    /// The first match in `text`. `variables` holds all that it [needs](Self::needs).
    pub fn find(&self, text: &str, variables: &Variables) -> Result<Option<Match>, String> {
        self.search(text, variables, &Variables::new())
    }

    /// The engine has no back-references. So a variable that is used in the line that defines it
    /// is `guessed`: each text that occurs twice in a likely line is tried as its value.
    fn search(
        &self,
        text: &str,
        variables: &Variables,
        guessed: &Variables,
    ) -> Result<Option<Match>, String> {
        let regex = self.regex(variables, guessed)?;
        let open = self.0.iter().enumerate().find_map(|(index, piece)| match piece {
            Piece::Use(name) if !guessed.contains_key(name) => {
                self.defined_before(index, name).map(|regex| (name, regex))
            }
            _ => None,
        });
        let Some((name, own)) = open else {
            return Ok(regex.captures(text).map(|groups| {
                let value = |(index, name): (usize, &str)| {
                    (name.to_owned(), groups[&*format!("tensim{index}")].to_owned())
                };
                let defined = self.definitions().enumerate().map(value).collect();
                Match { range: groups.get(0).expect("it is the whole match").range(), defined }
            }));
        };
        let (own, mut from) = (compile(&format!(r"\A(?:{own})\z"))?, 0);
        while let Some(likely) = text.get(from..).and_then(|rest| regex.find(rest)) {
            let end = from + likely.end();
            let end = text[end..].find('\n').map_or(text.len(), |at| end + at);
            let start =
                text[from..from + likely.start()].rfind('\n').map_or(from, |at| from + at + 1);
            let (line, mut matches) = (&text[start..end], vec![]);
            for value in repeated(line).into_iter().filter(|value| own.is_match(value)) {
                let mut guessed = guessed.clone();
                guessed.insert(name.clone(), value.into());
                matches.extend(self.search(line, variables, &guessed)?);
            }
            let rank = |it: &Match| (it.range.start, std::cmp::Reverse(it.range.end));
            if let Some(Match { range, defined }) = matches.into_iter().min_by_key(rank) {
                return Ok(Some(Match { range: start + range.start..start + range.end, defined }));
            }
            from = end + 1;
        }
        Ok(None)
    }

    fn regex(&self, variables: &Variables, guessed: &Variables) -> Result<Regex, String> {
        let (mut whole, mut definitions) = (String::new(), 0);
        for (index, piece) in self.0.iter().enumerate() {
            whole += &match piece {
                Piece::Regex(regex) => format!("(?:{regex})"),
                Piece::Define { name, regex } => {
                    definitions += 1;
                    let regex = guessed.get(name).map_or(regex.clone(), |value| escape(value));
                    format!("(?P<tensim{}>{regex})", definitions - 1)
                }
                Piece::Use(name) if self.defined_before(index, name).is_some() => {
                    guessed.get(name).map_or(".*".into(), |value| escape(value))
                }
                Piece::Use(name) => escape(&variables[name]),
                Piece::Sum(terms) => {
                    let number = |(sign, term): &(i128, String)| {
                        let value = variables.get(term).unwrap_or(term);
                        let number = value.parse::<i64>().map(i128::from);
                        let number = number.or_else(|_| value.parse::<u64>().map(i128::from));
                        let cause =
                            |_| format!("`{term}` is `{value}`, which is no 64-bit integer");
                        number.map(|number| sign * number).map_err(cause)
                    };
                    terms.iter().map(number).sum::<Result<i128, _>>()?.to_string()
                }
            };
        }
        compile(&whole)
    }
}

/// Each part of `line` that occurs in it again later, and the empty text.
fn repeated(line: &str) -> BTreeSet<&str> {
    let mut parts = BTreeSet::from([""]);
    for (start, _) in line.char_indices() {
        let ends = line[start..].char_indices().map(|(at, c)| start + at + c.len_utf8());
        let ends = ends.take_while(|&end| line[end..].contains(&line[start..end]));
        parts.extend(ends.map(|end| &line[start..end]));
    }
    parts
}
