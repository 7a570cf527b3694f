//! YAML, for machines, schedules and goldens.
//!
//! serde_yaml is no longer maintained, so no other module names it. It gives values, but not
//! where they were written, so those come from granit-parser, which is as lenient about
//! indentation. A key is a list of steps from the top of a document: a name in a map, or a position
//! in a list.

use std::fmt;

use granit_parser::{Event, Parser};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use serde_yaml::{Mapping, Value};
use tensim_diag::{Diagnostic, FileId, Sources, Span};

/// The parser's time grows with the square of the nesting, and it checks only afterwards.
pub(crate) const MAX_NESTING: usize = 128;

/// Reads a file. Errors name the key and point at it, and suggest a spelling for an unknown one.
pub fn read<T: DeserializeOwned>(sources: &Sources, file: FileId) -> Result<T, Diagnostic> {
    Tree::read(sources, file)?.decode().map_err(|error| error.within(sources, file))
}

/// Writes text that [`read`] turns back into `value`.
pub fn write(value: &impl Serialize) -> String {
    serde_yaml::to_string(value).expect("our formats hold only maps, lists and scalars")
}

/// Where `key` is written in a file; failing that, the nearest key that holds it.
pub fn locate(sources: &Sources, file: FileId, key: &[impl AsRef<str>]) -> Span {
    let events = events(&sources.get(file).text);
    let offset = descend(&events, key).and_then(|(name, _)| events[name].1.start.byte_offset());
    word_at(sources, file, offset.unwrap_or(0))
}

type Events<'a> = Vec<(Event<'a>, granit_parser::Span)>;

fn events(text: &str) -> Events<'_> {
    Parser::new_from_str(text).map_while(Result::ok).collect()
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

fn word_at(sources: &Sources, file: FileId, offset: usize) -> Span {
    let text = &sources.get(file).text;
    let start = (0..=offset).rev().find(|&at| text.is_char_boundary(at)).unwrap_or(0);
    let rest = &text[start..];
    let len = rest.find(|c: char| c.is_whitespace() || ":,]}".contains(c)).unwrap_or(rest.len());
    Span::new(file, start..start + len)
}

/// A fault in the value of a key, which has yet to be traced to a file.
#[derive(Debug)]
pub(crate) struct KeyError {
    pub key: Box<[String]>,
    /// Whether the fault is that no such key exists.
    pub unknown: bool,
    pub diagnostic: Diagnostic,
}

impl KeyError {
    /// `key` is dotted, and `problem` completes a sentence about it.
    pub fn new(key: &str, problem: impl fmt::Display) -> Self {
        let diagnostic = Diagnostic::error(format!("`{key}` {problem}"));
        Self { key: key.split('.').map(String::from).collect(), unknown: false, diagnostic }
    }

    pub fn within(self, sources: &Sources, file: FileId) -> Diagnostic {
        self.diagnostic.at(locate(sources, file, &self.key))
    }

    /// Rewords serde's message, which is all that it tells of an error.
    fn from_serde(mut key: Vec<String>, message: &str) -> Self {
        let dotted = key.join(".");
        let mut unknown = false;
        let choice = ["unknown field `", "unknown variant `"].map(|s| message.strip_prefix(s));
        let diagnostic = if let Some((name, known)) =
            choice[0].or(choice[1]).and_then(|rest| rest.rsplit_once("`, expected "))
        {
            let known: Vec<&str> = known.split('`').skip(1).step_by(2).collect();
            unknown = key.last().is_some_and(|last| last == name);
            let message = match unknown {
                true => format!("unknown key `{dotted}`"),
                false => format!("`{dotted}` cannot be `{name}`"),
            };
            let choices = format!("the choices are {}", known.join(", "));
            let error = Diagnostic::error(message).suggest(name, known);
            match name.split_once('.').filter(|_| unknown) {
                Some((outer, inner)) => {
                    error.help(format!("in a file, keys nest: `{outer}: {{ {inner}: ... }}`"))
                }
                None => error.help(choices),
            }
        } else if let Some(name) = message.strip_prefix("missing field `") {
            key.push(name.trim_end_matches('`').into());
            Diagnostic::error(format!("`{}` is missing", key.join(".")))
        } else {
            let message = [
                ("invalid type: ", "found "),
                ("invalid value: ", "found "),
                ("unit value", "nothing"),
                ("expected u64", "expected a whole number"),
                ("expected u32", "expected a whole number"),
                ("expected f64", "expected a number"),
                ("expected struct ", "expected the keys of "),
            ]
            .iter()
            .fold(message.to_owned(), |message, (serde, ours)| message.replace(serde, ours));
            Diagnostic::error(if key.is_empty() {
                message
            } else {
                format!("`{dotted}`: {message}")
            })
        };
        Self { key: key.into(), unknown, diagnostic }
    }
}

/// A document whose meaning is not yet known, so that it can be merged with others.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tree(Value);

impl Tree {
    pub fn of(value: &impl Serialize) -> Self {
        Self(serde_yaml::to_value(value).expect("our formats hold only maps, lists and scalars"))
    }

    /// On failure, returns the cause and its offset in `text`.
    pub fn parse(text: &str) -> Result<Self, (String, usize)> {
        let mut depth = 0usize;
        for (offset, byte) in text.bytes().enumerate() {
            depth += usize::from(b"[{".contains(&byte));
            depth = depth.saturating_sub(usize::from(b"]}".contains(&byte)));
            if depth > MAX_NESTING {
                return Err((format!("brackets nest more than {MAX_NESTING} deep"), offset));
            }
        }
        let explain = |error: serde_yaml::Error| {
            (error.to_string(), error.location().map_or(0, |location| location.index()))
        };
        let mut value: Value = serde_yaml::from_str(text).map_err(explain)?;
        untag_maps(&mut value);
        value.apply_merge().map_err(explain)?;
        Ok(Self(value))
    }

    /// An empty file is an empty map.
    pub fn read(sources: &Sources, file: FileId) -> Result<Self, Diagnostic> {
        match Self::parse(&sources.get(file).text) {
            Ok(Self(Value::Null)) => Ok(Self(Mapping::new().into())),
            Ok(tree) => Ok(tree),
            Err((cause, offset)) => {
                let span = word_at(sources, file, offset);
                Err(Diagnostic::error(format!("invalid YAML: {cause}")).at(span))
            }
        }
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, KeyError> {
        serde_path_to_error::deserialize(&self.0).map_err(|error| {
            let message = error.inner().to_string();
            let steps = error.path().iter().map_while(|step| match step {
                Segment::Seq { index } => Some(index.to_string()),
                Segment::Map { key } | Segment::Enum { variant: key } => Some(key.clone()),
                // A keyword as a key is not tracked. If it was itself refused, the message has it.
                Segment::Unknown => {
                    Some(message.strip_prefix("unknown variant `")?.split('`').next()?.into())
                }
            });
            KeyError::from_serde(steps.collect(), &message)
        })
    }

    /// The names at the top of a map.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.as_mapping().into_iter().flat_map(Mapping::keys).filter_map(Value::as_str)
    }

    /// The document in which `key` has this value.
    pub fn under(self, key: &[impl AsRef<str>]) -> Self {
        let wrap = |value, step: &str| Mapping::from_iter([(step.into(), value)]).into();
        Self(key.iter().rev().fold(self.0, |value, step| wrap(value, step.as_ref())))
    }

    /// How many steps of `key` lead somewhere.
    pub fn depth_of(&self, key: &[impl AsRef<str>]) -> usize {
        let steps = key.iter().scan(&self.0, |value, step| {
            *value = value.get(step.as_ref())?;
            Some(())
        });
        steps.count()
    }

    /// Refuses a key with nothing after it in `file`, which YAML would take for `null`.
    pub fn check_filled(&self, sources: &Sources, file: FileId) -> Result<(), Diagnostic> {
        let events = events(&sources.get(file).text);
        let is_blank = |(_, value): (_, usize)| matches!(&events[value], (Event::Scalar { .. }, span) if span.is_empty());
        let mut open = vec![(Vec::new(), &self.0)];
        while let Some((key, value)) = open.pop() {
            let entries = value.as_mapping().into_iter().flatten();
            open.extend(
                entries.filter_map(|(name, value)| {
                    Some(([&key[..], &[name.as_str()?]].concat(), value))
                }),
            );
            if value.is_null() && descend(&events, &key).is_some_and(is_blank) {
                let error = Diagnostic::error(format!("`{}` has no value", key.join(".")));
                let span = locate(sources, file, &key);
                return Err(error.at(span).help("write `null` to delete a key"));
            }
        }
        Ok(())
    }

    /// The value of `key`, unless it has none or `null`.
    pub fn get(&self, key: &[impl AsRef<str>]) -> Option<Self> {
        let value = key.iter().try_fold(&self.0, |value, step| value.get(step.as_ref()));
        value.filter(|value| !value.is_null()).cloned().map(Self)
    }

    pub fn remove(&mut self, key: &[impl AsRef<str>]) -> Option<Self> {
        let (last, parents) = key.split_last()?;
        let map =
            parents.iter().try_fold(&mut self.0, |value, step| value.get_mut(step.as_ref()))?;
        map.as_mapping_mut()?.shift_remove(last.as_ref()).map(Self)
    }

    /// Lays `upper` over this document: maps merge, `null` deletes, and all else replaces.
    /// Returns the keys that `upper` deletes but that were not there.
    pub fn merge(&mut self, upper: &Self) -> Vec<Vec<String>> {
        let mut absent = Vec::new();
        merge(&mut self.0, &upper.0, &[], &mut absent);
        absent
    }
}

/// A tag, as in `!name { ... }`, means nothing in our formats, and must not hide that a map is one.
fn untag_maps(value: &mut Value) {
    match value {
        Value::Tagged(tagged) if tagged.value.is_mapping() => {
            *value = std::mem::take(&mut tagged.value);
            untag_maps(value);
        }
        Value::Mapping(map) => map.values_mut().for_each(untag_maps),
        Value::Sequence(list) => list.iter_mut().for_each(untag_maps),
        _ => {}
    }
}

fn merge(lower: &mut Value, upper: &Value, key: &[String], absent: &mut Vec<Vec<String>>) {
    let Value::Mapping(upper) = upper else { return *lower = upper.clone() };
    if !matches!(lower, Value::Mapping(_)) {
        *lower = Mapping::new().into();
    }
    let Value::Mapping(lower) = lower else { unreachable!("just made a map") };
    for (name, value) in upper {
        let key = [key, &[name.as_str().unwrap_or("?").to_owned()]].concat();
        if !value.is_null() {
            merge(lower.entry(name.clone()).or_insert(Value::Null), value, &key, absent);
        } else if lower.shift_remove(name).is_none() {
            absent.push(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Node {
        name: String,
        #[serde(default)]
        tiles: Vec<u64>,
        #[serde(default)]
        children: Vec<Node>,
    }

    /// The message, the line and the text pointed at.
    fn error(text: &str) -> (String, u32, String) {
        let mut sources = Sources::default();
        let file = sources.add("test.yaml", text);
        let error = read::<Node>(&sources, file).unwrap_err();
        let span = error.labels[0].0;
        (error.message, sources.get(file).line_at(span.start), text[span.start..span.end].into())
    }

    #[test]
    fn what_is_written_reads_back() {
        let node = Node { name: "null: [".into(), tiles: vec![u64::MAX], children: vec![] };
        let mut sources = Sources::default();
        let file = sources.add("test.yaml", &write(&node));
        assert_eq!(read(&sources, file), Ok(node));
    }

    #[test]
    fn errors_point_into_maps_and_lists() {
        let unknown = error("name: é\nchildren:\n- name: b\n- name: c\n  tile: [1]\n");
        assert_eq!(unknown, ("unknown key `children.1.tile`".into(), 5, "tile".into()));
        let (message, line, text) = error("name: a\ntiles:\n- 1\n- -2\n");
        assert_eq!(message, "`tiles.1`: found integer `-2`, expected a whole number");
        assert_eq!((line, &*text), (4, "-2"));
        let (message, line, _) = error("name: a\nchildren:\n- name: b\n- tiles: []\n");
        assert_eq!((&*message, line), ("`children.1.name` is missing", 4));
    }

    #[test]
    fn a_key_is_found_past_wide_characters_and_through_an_alias() {
        let text =
            "# µ→\nfirst: &shared { x: [a, { y: 1 }] }\nsecond: *shared\nthird: !t {\nz: 2\n}\n";
        let mut sources = Sources::default();
        let file = sources.add("test.yaml", text);
        for (key, word) in
            [("second.x.1.y", "y"), ("first.x.0", "a"), ("first.x.7", "x"), ("third.z.w", "z")]
        {
            let span = locate(&sources, file, &Vec::from_iter(key.split('.')));
            assert_eq!(&text[span.start..span.end], word, "{key}");
        }
    }

    #[test]
    fn a_tagged_map_merges_like_any_other() {
        let tree = |text| Tree::parse(text).unwrap();
        let mut merged = tree("!a { x: !b { y: 1 }, z: !c 2 }");
        merged.merge(&tree("!d { x: !e { w: 3 }, z: { v: 4 } }"));
        assert_eq!(merged.0, tree("{ x: { y: 1, w: 3 }, z: { v: 4 } }").0);
    }

    #[test]
    fn damaged_text_is_refused() {
        assert!(error("name: a\nname: b\n").0.contains("duplicate"));
        assert_eq!(error("name: a\n\ttiles: []\n").1, 2);
        assert!(error(&"[".repeat(1 << 20)).0.contains("nest"));
    }
}
