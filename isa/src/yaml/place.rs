//! Where keys are written. serde_yaml gives values without their places, so those come from
//! granit-parser, which is as lenient about indentation.

use granit_parser::{ErrorKind, Event, Parser};
use tensim_diag::{FileId, Sources, Span};

/// Each costs one more pass over the text.
const MOST_TOUCHING_COMMENTS: usize = 256;

/// Where `key` is written in a file; failing that, the nearest key that holds it.
pub fn locate(sources: &Sources, file: FileId, key: &[impl AsRef<str>]) -> Span {
    let text = standard(&sources.get(file).text);
    let events = events(&text);
    let offset = descend(&events, key).and_then(|(name, _)| events[name].1.start.byte_offset());
    word_at(sources, file, offset.unwrap_or(0))
}

/// A test for whether a key of a [`standard`] text has nothing after it.
pub(super) fn is_blank(text: &str) -> impl Fn(&[&str]) -> bool {
    let events = events(text);
    move |key| {
        let value = descend(&events, key).map(|(_, value)| &events[value]);
        matches!(value, Some((Event::Scalar { .. }, span)) if span.is_empty())
    }
}

type Events<'a> = Vec<(Event<'a>, granit_parser::Span)>;

fn events(text: &str) -> Events<'_> {
    Parser::new_from_str(text).map_while(Result::ok).collect()
}

/// `text` with spaces in place of the comments that touch a value, as in `"a"#b`. serde_yaml takes
/// those, though YAML does not.
pub(super) fn standard(text: &str) -> String {
    let mut text = text.to_owned();
    for _ in 0..MOST_TOUCHING_COMMENTS {
        let error = Parser::new_from_str(&text).find_map(Result::err);
        let touching = error.filter(|it| matches!(it.kind(), ErrorKind::CommentNotSeparated));
        let Some(at) = touching.and_then(|it| it.marker().byte_offset()) else { break };
        let len = text[at..].find('\n').unwrap_or(text.len() - at);
        text.replace_range(at..at + len, &" ".repeat(len));
    }
    text
}

/// The [`child`] at the last step of `key` that the document has.
fn descend(events: &Events, key: &[impl AsRef<str>]) -> Option<(usize, usize)> {
    // The root follows the start of the stream and that of the document.
    let steps = key.iter().scan(2, |node, step| {
        child(events, *node, step.as_ref()).inspect(|&(_, value)| *node = value)
    });
    steps.last()
}

/// Takes one step into the map or the list that starts at the event `node`. Returns the events at
/// which its name and its value start; for an item of a list they are the same.
fn child(events: &Events, node: usize, step: &str) -> Option<(usize, usize)> {
    match events.get(node)?.0 {
        Event::SequenceStart { .. } => {
            children(events, node).get(step.parse::<usize>().ok()?).map(|&item| (item, item))
        }
        Event::MappingStart { .. } => {
            let is_step =
                |at: usize| matches!(&events[at].0, Event::Scalar { value, .. } if value == step);
            children(events, node).chunks_exact(2).map(|it| (it[0], it[1])).find(|it| is_step(it.0))
        }
        Event::Alias { anchor_id: id, .. } => {
            let is_anchor = |(event, _): &(Event, _)| event.anchor_id() == Some(id);
            child(events, events[..node].iter().position(is_anchor)?, step)
        }
        _ => None,
    }
}

/// The events that start the items of a list, or the names and values of a map in turn.
fn children(events: &Events, node: usize) -> Vec<usize> {
    let (mut starts, mut depth) = (vec![], 0);
    for (at, (event, _)) in events.iter().enumerate().skip(node + 1) {
        let change = match event {
            Event::MappingStart { .. } | Event::SequenceStart { .. } => 1,
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } if depth == 0 => break,
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => -1,
            _ => 0,
        };
        starts.extend((depth == 0).then_some(at));
        depth += change;
    }
    starts
}

pub(super) fn word_at(sources: &Sources, file: FileId, offset: usize) -> Span {
    let text = &sources.get(file).text;
    let start = (0..=offset).rev().find(|&at| text.is_char_boundary(at)).unwrap_or(0);
    let rest = &text[start..];
    let len = rest.find(|c: char| c.is_whitespace() || ":,]}".contains(c)).unwrap_or(rest.len());
    Span::new(file, start..start + len)
}
