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
    let remark = remarks.find(|text| resembles(text, true));
    // A line within one of C's block comments cannot be told from code, where `test:` is a label.
    remark.or(Some(words(line)).filter(|text| resembles(text, false))).map(Marked::Misspelt)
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
    let flag = flags.strip_prefix("--").or(flags.strip_prefix('-'));
    let has_flags = !is_hyphenated && flag.is_some_and(|it| it.starts_with(char::is_alphabetic));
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
            ("test = -x", "#"),
            ("test: branch r1, test", ";"),
            ("test: --n;", "//"),
        ] {
            assert_eq!(find(line, comment), None, "{line}");
        }
    }
}
