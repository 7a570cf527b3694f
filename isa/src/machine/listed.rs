//! Keys that list what a unit can do, such as `matrix.sparsity: ["2:4"]`.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Some values, or `any`. A single one needs no brackets, so that a sweep can take `2:4,any`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Listed<T> {
    Only(Vec<T>),
    Any,
}

const ANY: &str = "any";

impl<T: PartialEq> Listed<T> {
    pub fn contains(&self, value: &T) -> bool {
        *self == Self::Any || self.named().contains(value)
    }
}

impl<T> Listed<T> {
    /// Those that it lists by name.
    pub fn named(&self) -> &[T] {
        if let Self::Only(values) = self { values } else { &[] }
    }

    pub(super) fn none() -> Self {
        Self::Only(vec![])
    }

    pub(super) fn any() -> Self {
        Self::Any
    }
}

impl<T: Display> Serialize for Listed<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Only(values) => to.collect_seq(values.iter().map(T::to_string)),
            Self::Any => to.collect_seq([ANY]),
        }
    }
}

impl<'de, T: FromStr<Err = String>> Deserialize<'de> for Listed<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let names = from.deserialize_any(Names)?;
        let named = names.iter().filter(|name| *name != ANY).map(|name| name.parse());
        let values = named.collect::<Result<Vec<T>, _>>().map_err(de::Error::custom)?;
        Ok(if values.len() < names.len() { Self::Any } else { Self::Only(values) })
    }
}

struct Names;

impl<'de> de::Visitor<'de> for Names {
    type Value = Vec<String>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name, a list of them, or `any`")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Self::Value, E> {
        Ok(vec![name.into()])
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, names: A) -> Result<Self::Value, A::Error> {
        Deserialize::deserialize(de::value::SeqAccessDeserializer::new(names))
    }
}
