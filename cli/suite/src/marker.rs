//! Finds the `TEST:` comments of a case, and those that were meant to be one.
//!
//! A misspelt one must not pass for a remark: the case would run without its flags, and be blessed.

pub const MARKER: &str = "TEST:";

/// What a line means to the suite. Each has the text from there to the end of the line.
#[derive(Debug, PartialEq, Eq)]
pub enum Marked<'a> {
    Flags(&'a str),
    Misspelt(&'a str),
}

/// `comment` is what starts one in the line's language.
pub fn find<'a>(line: &'a str, comment: &str) -> Option<Marked<'a>> {
    let exact = line.split_once(MARKER).filter(|(before, _)| before.trim_end().ends_with(comment));
    if let Some((_, flags)) = exact {
        return Some(Marked::Flags(flags.trim_start()));
    }
    let words = |text: &'a str| text.trim_start_matches(|c: char| !c.is_alphanumeric());
    let starts = [comment, "/*"].into_iter().flat_map(|opener| line.match_indices(opener));
    let mut remarks = starts.map(|(at, _)| words(&line[at..]));
    let remark = remarks.find_map(|text| {
        let capitals = text.match_indices("TEST").map(|(at, _)| &text[at..]);
        let mut labels = capitals.filter(|it| it.split_once(':').is_some_and(|it| is_flag(it.1)));
        resembles(text, true).then_some(text).or_else(|| labels.next())
    });
    // A line within one of C's block comments cannot be told from code, where `test:` is a label.
    remark.or(Some(words(line)).filter(|text| resembles(text, false))).map(Marked::Misspelt)
}

/// The flags of a comment that has nothing else. After a marker's line, they look like its rest.
pub fn continuation<'a>(line: &'a str, comment: &str) -> Option<&'a str> {
    line.trim_start().strip_prefix(comment).map(str::trim_start).filter(|text| is_flag(text))
}

fn is_flag(text: &str) -> bool {
    let text = text.trim_start();
    let name = text.strip_prefix("--").or(text.strip_prefix('-'));
    name.is_some_and(|name| name.starts_with(char::is_alphabetic))
}

/// Whether `text` starts with something like the word and goes on with flags. In a remark, the
/// word and a colon are enough.
fn resembles(text: &str, is_remark: bool) -> bool {
    let (word, rest) = text.split_at(text.find(|c: char| !c.is_alphabetic()).unwrap_or(text.len()));
    let slips = strsim::osa_distance(&word.to_lowercase(), "test");
    let has_colon = rest.trim_start().starts_with([':', '：']);
    // As in `TEST 2:` or `TEST;`.
    let flags = rest.trim_start_matches(|c: char| !c.is_alphabetic() && c != '-');
    let is_hyphenated = flags.len() == rest.len() && word != "TEST";
    let flags = flags.strip_prefix("- ").unwrap_or(flags);
    let has_flags = !is_hyphenated && is_flag(flags);
    match is_remark {
        true => (slips == 0 && has_colon) || (slips <= 1 && has_flags),
        false => slips == 0 && has_flags && (has_colon || word == "TEST") && !rest.contains(';'),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_is_found_in_any_place_of_a_comment() {
        for (line, comment) in
            [("#TEST:-O0", "#"), ("halt ;; TEST: -O0", ";"), ("/// TEST: -O0", "//")]
        {
            assert_eq!(find(line, comment), Some(Marked::Flags("-O0")), "{line}");
        }
    }

    #[test]
    fn a_misspelt_marker_is_no_remark() {
        for comment in ["#", ";", "//"] {
            for text in [
                "TEST -D n=8",
                "test: -D n=8",
                "Test: --skip",
                "test: n=8",
                "TEST : -O0",
                "TESTS: -O0",
                "TSET: -O0",
                "TEST 2: -O0",
                "TEST; -O0",
                "TEST - -O0",
                "TEST-D n=8",
                "! TEST: -O0",
                "TEST(big): -D n=8",
                "TESTING: -O0",
                "A small one. TEST: -O0",
            ] {
                let line = format!("{comment} {text}");
                assert!(matches!(find(&line, comment), Some(Marked::Misspelt(_))), "{line}");
            }
        }
        for line in ["/* TEST: -O0 */", " * TEST: -D N=8", "TEST: -D N=8", "int n; /** test -O0 */"]
        {
            assert!(matches!(find(line, "//"), Some(Marked::Misspelt(_))), "{line}");
        }
    }

    #[test]
    fn remarks_and_code_are_left_alone() {
        for (line, comment) in [
            ("# Tests that -1 wraps", "#"),
            ("# test-only helper", "#"),
            ("# Test the --check flag", "#"),
            ("# rest: zeros", "#"),
            ("# Each TEST: line is a run", "#"),
            ("test = -x", "#"),
            ("test: branch r1, test", ";"),
            ("test: --n;", "//"),
        ] {
            assert_eq!(find(line, comment), None, "{line}");
        }
    }
}
