//! A `config.json`, whose keys are taken one by one, so that none is passed over unseen.

use serde_json::{Map, Value};
use tensim_diag::{Diagnostic, FileId, Sources, Span};
use tensim_isa::yaml;

pub type Result<T> = std::result::Result<T, Diagnostic>;

/// The keys of one JSON object that have not been taken yet. A `null` counts as absent.
pub struct Config<'a> {
    sources: &'a Sources,
    file: FileId,
    /// The keys that lead to the object.
    path: Vec<String>,
    keys: Map<String, Value>,
}

impl<'a> Config<'a> {
    pub fn read(sources: &'a Sources, file: FileId) -> Result<Self> {
        let source = sources.get(file);
        let keys = serde_json::from_str(&source.text).map_err(|cause| {
            let line = source.line_range(cause.line().max(1) as u32).unwrap_or(0..0);
            Diagnostic::error(format!("invalid JSON: {cause}")).at(Span::new(file, line))
        })?;
        Ok(Self { sources, file, path: vec![], keys })
    }

    /// Where a key is written, or else the start of its object.
    pub fn span(&self, key: &str) -> Span {
        yaml::locate(self.sources, self.file, &[&self.path[..], &[key.into()]].concat())
    }

    /// `problem` completes a sentence about the key.
    pub fn error(&self, key: &str, problem: impl std::fmt::Display) -> Diagnostic {
        let name = [&self.path[..], &[key.into()]].concat().join(".");
        Diagnostic::error(format!("`{name}` {problem}")).at(self.span(key))
    }

    pub fn missing(&self, key: &str) -> Diagnostic {
        let error = self.error(key, "is missing");
        match tensim_diag::nearest(key, self.keys.keys().map(String::as_str)) {
            Some(near) if near != key && strsim::osa_distance(near, key) <= 2 => {
                error.label(self.span(near), "is this meant?")
            }
            _ => error,
        }
    }

    /// Whether the key is written as `null`, which for some means "none" and not "the default".
    pub fn is_null(&self, key: &str) -> bool {
        self.keys.get(key).is_some_and(Value::is_null)
    }

    pub fn remaining(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.keys.iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (&**key, value))
    }

    pub fn take<T>(
        &mut self,
        key: &str,
        expected: &str,
        read: impl FnOnce(&Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let value = self.keys.shift_remove(key).filter(|value| !value.is_null());
        let misfit = |value| self.error(key, format_args!("must be {expected}, not {value}"));
        value.map(|value| read(&value).ok_or_else(|| misfit(value))).transpose()
    }

    pub fn count(&mut self, key: &str) -> Result<Option<u64>> {
        self.take(key, "a whole number from 0 up", whole)
    }

    pub fn size(&mut self, key: &str) -> Result<Option<u64>> {
        self.take(key, "a whole number from 1 up", |value| whole(value).filter(|&size| size > 0))
    }

    pub fn required_size(&mut self, key: &str) -> Result<u64> {
        self.size(key)?.ok_or_else(|| self.missing(key))
    }

    pub fn positive(&mut self, key: &str) -> Result<Option<f64>> {
        self.take(key, "a number above 0", |value| value.as_f64().filter(|&it| it > 0.0))
    }

    pub fn flag(&mut self, key: &str) -> Result<Option<bool>> {
        self.take(key, "true or false", Value::as_bool)
    }

    pub fn text(&mut self, key: &str) -> Result<Option<String>> {
        self.take(key, "a string", |value| value.as_str().map(String::from))
    }

    pub fn object(&mut self, key: &str) -> Result<Option<Self>> {
        let keys = self.take(key, "an object", |value| value.as_object().cloned())?;
        let path = [&self.path[..], &[key.into()]].concat();
        Ok(keys.map(|keys| Self { sources: self.sources, file: self.file, path, keys }))
    }

    /// What a string stands for among those that are `known`.
    pub fn choice<T: Copy>(&mut self, key: &str, known: &[(&str, T)]) -> Result<Option<T>> {
        let meaning = |text: String| {
            known.iter().find(|it| it.0 == text).map(|it| it.1).ok_or_else(|| {
                let known = tensim_diag::list(known.iter().map(|it| it.0));
                let lacking = self.error(key, format_args!("is `{text}`, which tensim lacks"));
                lacking.help(format!("it has {known}"))
            })
        };
        let text = self.keys.get(key).and_then(Value::as_str).map(String::from);
        let meaning = text.map(meaning).transpose()?;
        self.text(key).map(|_| meaning)
    }

    /// A key with two spellings, which must agree if both are there.
    pub fn either<T: PartialEq>(
        &mut self,
        [key, other]: [&str; 2],
        read: impl Fn(&mut Self, &str) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        match (read(self, key)?, read(self, other)?) {
            (Some(a), Some(b)) if a != b => Err(self
                .error(key, format_args!("disagrees with `{other}`"))
                .label(self.span(other), "this is another spelling of it")),
            (a, b) => Ok(a.or(b)),
        }
    }
}

/// Some tools write every number with a point.
fn whole(value: &Value) -> Option<u64> {
    let number = value.as_f64().filter(|it| it.fract() == 0.0 && (0.0..1e15).contains(it))?;
    Some(number as u64)
}
