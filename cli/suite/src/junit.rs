//! The outcomes of a suite as JUnit XML, with a test case for each run.

use super::{Outcome, Verdict};

pub fn junit(outcomes: &[Outcome]) -> String {
    let count = |tag| outcomes.iter().filter(|outcome| element(outcome) == Some(tag)).count();
    let counts = format!(
        r#"name="tensim" tests="{}" failures="{}" errors="{}" skipped="{}""#,
        outcomes.len(),
        count("failure"),
        count("error"),
        count("skipped"),
    );
    let cases: String = outcomes.iter().map(case).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
         <testsuites>\n<testsuite {counts}>\n{cases}</testsuite>\n</testsuites>\n"
    )
}

fn element(outcome: &Outcome) -> Option<&'static str> {
    match outcome.verdict() {
        Verdict::Passed => None,
        Verdict::Skipped | Verdict::ExpectedFailure => Some("skipped"),
        Verdict::Slower | Verdict::UnexpectedPass | Verdict::NotCompiled | Verdict::Wrong => {
            Some("failure")
        }
        Verdict::Refused | Verdict::Faulted => Some("error"),
    }
}

fn case(outcome: &Outcome) -> String {
    let (name, seconds) = (attribute(&outcome.job.name), outcome.time.as_secs_f64());
    let body = element(outcome).map_or(String::new(), |tag| {
        let (message, details) = (outcome.verdict().label(), escape(&outcome.details()));
        format!(r#"<{tag} message="{message}">{details}</{tag}>"#)
    });
    format!(
        "<testcase classname=\"tensim\" name=\"{name}\" time=\"{seconds:.3}\">{body}</testcase>\n"
    )
}

/// A reader would turn white space in an attribute into plain spaces.
fn attribute(text: &str) -> String {
    escape(text).replace('\n', "&#10;").replace('\t', "&#9;")
}

fn escape(text: &str) -> String {
    let forbidden = |c: char| {
        (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{fffe}' | '\u{ffff}')
    };
    let entities = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;")];
    entities
        .iter()
        .fold(text.replace(forbidden, "\u{fffd}"), |text, (c, entity)| text.replace(c, entity))
}
