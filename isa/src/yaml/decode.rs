//! Turns a document into a typed value. serde_yaml can do that too, but its errors are only text.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Expected, IntoDeserializer, Unexpected, Visitor};
use serde_path_to_error::Segment;
use serde_yaml::Value;
use tensim_diag::Diagnostic;

use super::KeyError;

pub(super) fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, KeyError> {
    serde_path_to_error::deserialize(Decoder(value)).map_err(|error| {
        let steps = error.path().iter().map_while(|step| match (step, error.inner()) {
            (Segment::Seq { index }, _) => Some(index.to_string()),
            (Segment::Map { key } | Segment::Enum { variant: key }, _) => Some(key.clone()),
            // A keyword as a key is not tracked. If it was itself refused, the fault has it.
            (Segment::Unknown, Fault::Unknown(name, _)) => Some(name.clone()),
            (Segment::Unknown, _) => None,
        });
        let mut key: Vec<_> = steps.collect();
        let (dotted, fault) = (key.join("."), error.into_inner());
        let unknown = matches!(&fault, Fault::Unknown(name, _) if key.last() == Some(name));
        let diagnostic = match fault {
            Fault::Unknown(name, known) => {
                let error = Diagnostic::error(match unknown {
                    true => format!("unknown key `{dotted}`"),
                    false => format!("`{dotted}` cannot be `{name}`"),
                });
                let help = match name.split_once('.').filter(|_| unknown) {
                    Some((a, b)) => format!("in a file, keys nest: `{a}: {{ {b}: ... }}`"),
                    None => format!("the choices are {}", known.join(", ")),
                };
                error.suggest(&name, known.iter().copied()).help(help)
            }
            Fault::Missing(name) => {
                key.push(name.into());
                Diagnostic::error(format!("`{}` is missing", key.join(".")))
            }
            Fault::Other(message) if key.is_empty() => Diagnostic::error(message),
            Fault::Other(message) => Diagnostic::error(format!("`{dotted}`: {message}")),
        };
        KeyError { key: key.into(), unknown, diagnostic }
    })
}

#[derive(Debug, thiserror::Error)]
#[error("{self:?}")]
enum Fault {
    /// A key or a keyword, and those that there are.
    Unknown(String, Names),
    Missing(&'static str),
    Other(String),
}

impl de::Error for Fault {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        Self::Other(message.to_string())
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        let found = if found == Unexpected::Unit { Unexpected::Other("nothing") } else { found };
        let expected = match &*expected.to_string() {
            "u32" | "u64" => "a whole number".into(),
            "f64" => "a number".into(),
            other => other.replace("struct ", "the keys of "),
        };
        Self::Other(format!("found {found}, expected {expected}"))
    }

    fn invalid_value(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(name: &str, known: Names) -> Self {
        Self::Unknown(name.into(), known)
    }

    fn unknown_field(name: &str, known: Names) -> Self {
        Self::Unknown(name.into(), known)
    }

    fn missing_field(name: &'static str) -> Self {
        Self::Missing(name)
    }
}

#[derive(Clone, Copy)]
struct Decoder<'a>(&'a Value);

impl Decoder<'_> {
    fn word(self) -> String {
        self.0
            .as_str()
            .map_or_else(|| serde_json::to_string(self.0).unwrap_or_default(), String::from)
    }
}

impl<'de> IntoDeserializer<'de, Fault> for Decoder<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

type Names = &'static [&'static str];
type Decoded<'de, V> = Result<<V as Visitor<'de>>::Value, Fault>;

impl<'de> de::Deserializer<'de> for Decoder<'de> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Decoded<'de, V> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(value), _) => visitor.visit_u64(value),
                (_, Some(value)) => visitor.visit_i64(value),
                _ => visitor.visit_f64(number.as_f64().unwrap_or(f64::NAN)),
            },
            Value::String(text) => visitor.visit_str(text),
            Value::Sequence(_) => self.deserialize_seq(visitor),
            Value::Mapping(_) => self.deserialize_map(visitor),
            Value::Tagged(tagged) => Self(&tagged.value).deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Decoded<'de, V> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Decoded<'de, V> {
        match self.0.as_sequence() {
            None if !self.0.is_null() => self.deserialize_any(visitor),
            items => visitor.visit_seq(SeqDeserializer::new(items.into_iter().flatten().map(Self))),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Decoded<'de, V> {
        let entries = self.0.as_mapping().into_iter().flatten().map(|(a, b)| (Self(a), Self(b)));
        match self.0 {
            Value::Null | Value::Mapping(_) => visitor.visit_map(MapDeserializer::new(entries)),
            Value::Tagged(tagged) => Self(&tagged.value).deserialize_map(visitor),
            // Serde would fill a struct from a list.
            Value::Sequence(_) => Err(de::Error::invalid_type(Unexpected::Seq, &visitor)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: Names, it: V) -> Decoded<'de, V> {
        self.deserialize_map(it)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: Names, it: V) -> Decoded<'de, V> {
        it.visit_enum(self.word().into_deserializer())
    }

    /// Serde would take a number for the key at that position.
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Decoded<'de, V> {
        visitor.visit_str(&self.word())
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct ignored_any
    }
}
