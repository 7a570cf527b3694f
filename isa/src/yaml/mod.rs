//! YAML, for machines, schedules and goldens.
//!
//! serde_yaml is no longer maintained, so nothing outside this folder names it. A key is a list of
//! steps from the top of a document: a name in a map, or a position in a list.

mod decode;
mod place;

use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_yaml::{Mapping, Value};
use tensim_diag::{Diagnostic, FileId, Sources};

pub use self::place::locate;
use self::place::{is_blank, standard, word_at};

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
        decode::decode(&self.0)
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
        let text = standard(&sources.get(file).text);
        let is_blank = is_blank(&text);
        let mut open = vec![(Vec::new(), &self.0)];
        while let Some((key, value)) = open.pop() {
            let entries = value.as_mapping().into_iter().flatten();
            open.extend(
                entries.filter_map(|(name, value)| {
                    Some(([&key[..], &[name.as_str()?]].concat(), value))
                }),
            );
            if value.is_null() && is_blank(&key) {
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
    fn what_only_serde_yaml_takes_hides_no_error() {
        assert_eq!(error("name: \"a\"#b\ntiles: [1]#c\nnames: 2\n").1, 3);
        assert!(error("name: a\nchildren: [!t [b]]\n").0.contains("found sequence"));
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
