//! Which products multiply in which precision, and the file that says so.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};
use tensim_diag::{Diagnostic, FileId, Sources, Span};
use tensim_isa::{Sparsity, TensorCore};

use super::{Formats, Precision};

/// The version of the file.
const FORMAT: u32 = 1;

/// The default changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// Those of the products which are not listed.
    pub formats: Formats,
    /// By the name of the array that a product writes.
    pub products: BTreeMap<String, Choice>,
}

/// How one product is computed. A precision of `None` is the source's own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object such as {\"precision\": \"f16\"}")]
pub struct Choice {
    pub precision: Option<Precision>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weights: Option<Precision>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sparsity: Option<Sparsity>,
    /// The precision of `columns`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub promote_to: Option<Precision>,
    /// Columns of a `matmul`'s result, or channels of a `conv`'s.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<u64>,
    /// Elements that keep the source's precision: each a row and a column of the array written.
    /// An array of more than two dimensions has a row for each index of all but its last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub points: Vec<[u64; 2]>,
}

impl Choice {
    pub fn formats(&self) -> Formats {
        let Self { precision, weights, sparsity, .. } = *self;
        Formats { precision, weights, sparsity, arithmetic: None }
    }

    /// Whether it treats the whole product alike.
    pub fn is_uniform(&self) -> bool {
        *self == self.formats().into()
    }
}

impl From<Formats> for Choice {
    fn from(Formats { precision, weights, sparsity, .. }: Formats) -> Self {
        Self { precision, weights, sparsity, ..Self::default() }
    }
}

/// What every format has. It is read first, since a later one may have other keys.
#[derive(Deserialize)]
#[serde(expecting = "a plan, such as {\"format\": 1, \"precision\": \"f16\"}")]
struct Header {
    format: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "format")]
    _format: IgnoredAny,
    precision: Option<Precision>,
    weights: Option<Precision>,
    sparsity: Option<Sparsity>,
    arithmetic: Option<TensorCore>,
    #[serde(default, deserialize_with = "each_once")]
    products: BTreeMap<String, Choice>,
}

impl Plan {
    /// The same for every product, as the flags ask.
    pub fn uniform(formats: impl Into<Formats>) -> Self {
        Self { formats: formats.into(), products: BTreeMap::new() }
    }

    /// Those of the products that write `array`, but for their promoted parts.
    pub fn formats_of(&self, array: &str) -> Formats {
        self.products.get(array).map_or(self.formats, Choice::formats)
    }

    pub fn parse(sources: &Sources, file: FileId) -> Result<Self, Diagnostic> {
        let source = sources.get(file);
        let located = |error: serde_json::Error| {
            let (text, place) = (error.to_string(), format!(" at line {}", error.line()));
            let cause = text.rsplit_once(&place).map_or(&*text, |(cause, _)| cause);
            let end = source.text.len();
            let line = source.line_range(error.line() as u32).unwrap_or(end..end);
            let column = (line.start + error.column().saturating_sub(1)).min(line.end);
            let at = (0..=column).rfind(|&at| source.text.is_char_boundary(at)).unwrap_or(0);
            Diagnostic::error(format!("invalid plan: {cause}")).at(Span::new(file, at..at))
        };
        let Header { format } = serde_json::from_str(&source.text).map_err(located)?;
        if format != FORMAT {
            let name = &source.name;
            let message = format!("{name} has format {format}; this tensim reads format {FORMAT}");
            return Err(Diagnostic::error(message));
        }
        let File { precision, weights, sparsity, arithmetic, products, .. } =
            serde_json::from_str(&source.text).map_err(located)?;
        Ok(Self { formats: Formats { precision, weights, sparsity, arithmetic }, products })
    }

    /// The file's text, with a line for each product.
    pub fn to_json(&self) -> String {
        fn json(value: &impl Serialize) -> String {
            serde_json::to_string(value).expect("it has no maps")
        }
        let line = |(name, choice)| format!("\n    {}: {}", json(name), json(choice));
        let products = self.products.iter().map(line).collect::<Vec<_>>().join(",");
        let Formats { precision, weights, sparsity, arithmetic } = self.formats;
        let mut header = format!("\"format\": {FORMAT},\n  \"precision\": {}", json(&precision));
        header.extend(weights.map(|it| format!(",\n  \"weights\": \"{it}\"")));
        header.extend(sparsity.map(|it| format!(",\n  \"sparsity\": \"{it}\"")));
        header.extend(arithmetic.map(|it| format!(",\n  \"arithmetic\": \"{it}\"")));
        format!("{{\n  {header},\n  \"products\": {{{products}\n  }}\n}}\n")
    }
}

/// Reads the products. Left to itself, serde would let the last entry of a name win.
fn each_once<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, Choice>, D::Error> {
    struct Products;

    impl<'de> de::Visitor<'de> for Products {
        type Value = BTreeMap<String, Choice>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object with a key for each product")
        }

        fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut products = BTreeMap::new();
            while let Some(name) = map.next_key::<String>()? {
                if products.contains_key(&name) {
                    return Err(de::Error::custom(format!("`{name}` is listed twice")));
                }
                products.insert(name, map.next_value()?);
            }
            Ok(products)
        }
    }
    from.deserialize_map(Products)
}
