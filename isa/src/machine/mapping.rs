//! Which parts of an address choose the channel, rank, bank group, bank, row and column.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::device::Part;

keywords! {
    /// One digit of a burst's number.
    pub enum AddressField {
        Channel = "channel",
        Rank = "rank",
        Group = "group",
        Bank = "bank",
        Column = "column",
    }
}

impl AddressField {
    /// How many values the field takes.
    pub fn radix(self, part: &Part, channels: u64) -> u64 {
        match self {
            Self::Channel => channels,
            Self::Rank => part.ranks,
            Self::Group => part.groups,
            Self::Bank => part.banks,
            Self::Column => part.row_bytes / part.burst_bytes,
        }
    }
}

/// The order of the fields, written from the most significant down, as in
/// `row-rank-bank-column-group-channel`. The row takes whatever is left, so it comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Mapping([AddressField; 5]);

impl Mapping {
    /// The fields below the row, least significant first.
    pub fn ascending(&self) -> impl Iterator<Item = AddressField> {
        self.0.into_iter().rev()
    }
}

/// Consecutive bursts alternate between channels, then between bank groups.
impl Default for Mapping {
    fn default() -> Self {
        use AddressField::*;
        Self([Rank, Bank, Column, Group, Channel])
    }
}

impl TryFrom<String> for Mapping {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let names = text.strip_prefix("row-").map(|rest| rest.split('-'));
        let fields: Option<Vec<_>> =
            names.and_then(|names| names.map(AddressField::from_name).collect());
        let fields: Option<[_; 5]> = fields.and_then(|fields| fields.try_into().ok());
        let complete = |fields: &[_; 5]| AddressField::ALL.iter().all(|f| fields.contains(f));
        fields.filter(complete).map(Self).ok_or_else(|| {
            let example = Self::default();
            format!("`{text}` is not a mapping: write `{example}`, or reorder its last five fields")
        })
    }
}

impl fmt::Display for Mapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "row-{}", self.0.map(AddressField::name).join("-"))
    }
}

impl From<Mapping> for String {
    fn from(mapping: Mapping) -> Self {
        mapping.to_string()
    }
}
