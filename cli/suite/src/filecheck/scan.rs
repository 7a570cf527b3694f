//! Finds the directive in a line, or what was meant to be one.

use tensim_diag::Diagnostic;

use super::DEFAULT_PREFIX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// So many matches, one after another. A plain `CHECK:` asks for one.
    Count(u32),
    Next,
    Same,
    Empty,
    Not,
    Dag,
    Label,
}

const SUFFIXES: [(&str, Mode); 7] = [
    ("", Mode::Count(1)),
    ("-NEXT", Mode::Next),
    ("-SAME", Mode::Same),
    ("-EMPTY", Mode::Empty),
    ("-NOT", Mode::Not),
    ("-DAG", Mode::Dag),
    ("-LABEL", Mode::Label),
];

/// Starts a comment that holds no directive, whatever follows.
const REMARK: &str = "COM:";

pub enum Found<'a> {
    Directive { prefix: &'a str, name: &'a str, mode: Mode, is_literal: bool, pattern: &'a str },
    NearMiss(Diagnostic),
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

/// Reads a value of `--check-prefix`.
pub fn prefix(text: &str) -> Result<String, &'static str> {
    match text {
        "TEST" | "COM" => Err("that word has another meaning in a comment"),
        _ if text.starts_with(char::is_alphabetic) && text.chars().all(is_word) => Ok(text.into()),
        _ => Err("expected a letter, and then letters, digits, `-` or `_`"),
    }
}

fn mode(suffix: &str) -> Option<Mode> {
    match suffix.strip_prefix("-COUNT-") {
        Some(count) => count.parse().ok().filter(|&count| count > 0).map(Mode::Count),
        None => SUFFIXES.iter().find(|(name, _)| *name == suffix).map(|&(_, mode)| mode),
    }
}

/// With the place in `line` at which it starts. `comment` is what starts one in its language.
pub fn find<'a>(line: &'a str, comment: &str, prefixes: &[String]) -> Option<(usize, Found<'a>)> {
    let opened = |at: usize| line[at..].trim_start_matches(|c| comment.contains(c)).trim_start();
    let start = |rest: &str| line.len() - rest.len();
    for rest in line.match_indices(comment).map(|(at, _)| opened(at)) {
        if rest.starts_with(REMARK) || rest.starts_with(crate::marker::MARKER) {
            return None;
        }
        if let Some(found) = directive(rest, prefixes) {
            return Some((start(rest), found));
        }
    }
    let openers = [comment, "/*"].into_iter().filter_map(|opener| line.find(opener));
    // A line within one of C's block comments has no opener.
    let remark = openers.min().map(|at| &line[at..]);
    let words = remark.unwrap_or(line).trim_start_matches(|c: char| !c.is_alphanumeric());
    let help = format!("write `{comment} PREFIX: PATTERN`, or start a remark with `{REMARK}`");
    let misplaced = words.char_indices().map(|(at, _)| (&words[..at], &words[at..]));
    let misplaced = misplaced.take(if remark.is_some() { usize::MAX } else { 1 });
    let mut misplaced = misplaced.filter(|(before, _)| !before.ends_with(is_word));
    if let Some((_, rest)) = misplaced.find(|(_, rest)| directive(rest, prefixes).is_some()) {
        let error = Diagnostic::error(format!("a directive must start a `{comment}` comment"));
        return Some((start(rest), Found::NearMiss(error.help(help))));
    }
    let error = remark.and_then(|_| misspelt(words, prefixes))?;
    Some((start(words), Found::NearMiss(error.help(help))))
}

fn directive<'a>(text: &'a str, prefixes: &[String]) -> Option<Found<'a>> {
    let (head, pattern) = text.split_once(':')?;
    let name = head.strip_suffix("{LITERAL}").unwrap_or(head);
    prefixes.iter().find_map(|prefix| {
        let mode = mode(name.strip_prefix(prefix.as_str())?)?;
        let (prefix, is_literal) = (&name[..prefix.len()], name != head);
        Some(Found::Directive { prefix, name, mode, is_literal, pattern })
    })
}

/// What is wrong with a remark that starts nearly as a directive does.
fn misspelt(text: &str, prefixes: &[String]) -> Option<Diagnostic> {
    let (word, rest) = text.split_at(text.find(|c| !is_word(c)).unwrap_or(text.len()));
    let has_colon = rest.trim_start().starts_with([':', '：']);
    let (upper, is_capitals) = (word.to_uppercase(), !word.contains(char::is_lowercase));
    let unsuffixed = word.match_indices('-').find(|(at, _)| mode(&word[*at..]).is_some());
    let stem = unsuffixed.map_or(word, |(at, _)| &word[..at]);
    let is_near = |prefix: &String| {
        let rest = upper.strip_prefix(&prefix.to_uppercase());
        let is_extended = rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '_']));
        // Without a colon, a short prefix such as `A` may well start a sentence.
        let is_long = prefix.len() >= 4;
        let is_slip = is_long && strsim::osa_distance(stem, prefix) <= 1;
        let is_run_on = rest.is_some_and(|rest| mode(&format!("-{rest}")).is_some());
        match has_colon {
            true => is_extended || is_slip || is_run_on,
            false => is_extended && is_capitals && (is_long || unsuffixed.is_some()),
        }
    };
    if let Some(prefix) = prefixes.iter().find(|prefix| is_near(prefix)) {
        let suffixes = SUFFIXES[1..].iter().map(|(suffix, _)| *suffix).chain(["-COUNT-n"]);
        let help = format!("the suffixes are {}", tensim_diag::list(suffixes));
        return Some(Diagnostic::error(format!("this is nearly a `{prefix}:` line")).help(help));
    }
    let is_directive = has_colon && is_capitals && (unsuffixed.is_some() || stem == DEFAULT_PREFIX);
    is_directive.then(|| {
        let error = Diagnostic::error(format!("no run reads the prefix `{stem}`"));
        error.help(format!("name it in a run's `--check-prefix {stem}`"))
    })
}
