//! Sizes, frequencies, bandwidths and processes, as machine files write them: `256 KiB`, `0.98 GHz`,
//! `34 GB/s`, `7 nm`. Decimals are read exactly, so that cycle counts do not depend on rounding.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Suffixes and what they stand for, smallest first.
type Units = &'static [(&'static str, u64)];

const SIZES: Units =
    &[("B", 1), ("KiB", 1 << 10), ("MiB", 1 << 20), ("GiB", 1 << 30), ("TiB", 1 << 40)];
const FREQUENCIES: Units = &[("Hz", 1), ("kHz", 1000), ("MHz", 1_000_000), ("GHz", 1_000_000_000)];
const PER_SECOND: Units =
    &[("B/s", 1), ("MB/s", 1_000_000), ("GB/s", 1_000_000_000), ("TB/s", 1_000_000_000_000)];
const LENGTHS: Units = &[("nm", 1)];
const MILLION: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hertz(pub u64);

/// A manufacturing process, by the nanometres in its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Process(pub u64);

/// The one at which a machine gives its coefficients of energy, area and leakage.
impl Default for Process {
    fn default() -> Self {
        Self(45)
    }
}

/// A positive rate. A bare number means bytes per cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bandwidth {
    BytesPerMillionCycles(u64),
    BytesPerSecond(u64),
}

impl Bandwidth {
    pub fn per_cycle(self, clock: Hertz) -> f64 {
        let (bytes, cycles) = self.ratio(clock);
        bytes as f64 / cycles as f64
    }

    /// How long `bytes` take, in whole cycles.
    pub fn cycles_for(self, bytes: u64, clock: Hertz) -> u64 {
        let (moved, cycles) = self.ratio(clock);
        let scaled = u128::from(bytes) * u128::from(cycles);
        scaled.div_ceil(moved.into()).try_into().unwrap_or(u64::MAX)
    }

    /// So many bytes in so many cycles of `clock`.
    pub fn ratio(self, clock: Hertz) -> (u64, u64) {
        match self {
            Self::BytesPerMillionCycles(bytes) => (bytes, MILLION),
            Self::BytesPerSecond(bytes) => (bytes, clock.0),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let positive = |units| parse(text, units).filter(|&bytes| bytes > 0);
        let per_cycle = positive(&[("B/cycle", MILLION)]).map(Self::BytesPerMillionCycles);
        per_cycle.or_else(|| positive(PER_SECOND).map(Self::BytesPerSecond))
    }
}

/// Reads a decimal and a suffix, which defaults to the first. The result must be whole.
fn parse(text: &str, units: Units) -> Option<u64> {
    let text = text.trim();
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, suffix) = (&text[..digits], text[digits..].trim_start());
    let (_, unit) = units.iter().find(|(name, _)| suffix.is_empty() || *name == suffix)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let scaled = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul((*unit).into())?;
    let scale = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    (scaled % scale == 0).then_some(scaled / scale)?.try_into().ok()
}

/// Writes `value` in the largest unit that divides it.
fn print(f: &mut fmt::Formatter<'_>, value: u64, units: Units) -> fmt::Result {
    let divides = |(_, unit): &&(_, u64)| value > 0 && value.is_multiple_of(*unit);
    let (name, unit) = units.iter().rfind(divides).unwrap_or(&units[0]);
    f.pad(&format!("{} {name}", value / unit))
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print(f, self.0, SIZES)
    }
}

impl fmt::Display for Hertz {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print(f, self.0, FREQUENCIES)
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print(f, self.0, LENGTHS)
    }
}

impl fmt::Display for Bandwidth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::BytesPerSecond(bytes) => print(f, bytes, PER_SECOND),
            Self::BytesPerMillionCycles(bytes) => {
                let number = format!("{}.{:06}", bytes / MILLION, bytes % MILLION);
                write!(f, "{} B/cycle", number.trim_end_matches('0').trim_end_matches('.'))
            }
        }
    }
}

/// Reads a quantity from a string or from a bare number.
struct Visitor<T> {
    expected: &'static str,
    parse: fn(&str) -> Option<T>,
}

impl<T> de::Visitor<'_> for Visitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.expected)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        (self.parse)(text).ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}

macro_rules! serde_as_text {
    ($Type:ty, $expected:literal, $parse:expr) => {
        impl Serialize for $Type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $Type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(Visitor { expected: $expected, parse: $parse })
            }
        }
    };
}

serde_as_text!(Bytes, "a size in B, KiB, MiB, GiB or TiB", |text| parse(text, SIZES).map(Bytes));
serde_as_text!(Hertz, "a frequency such as `700 MHz`", |text| parse(text, FREQUENCIES).map(Hertz));
serde_as_text!(Process, "a process such as `7 nm`", |text| parse(text, LENGTHS).map(Process));
serde_as_text!(Bandwidth, "a positive rate such as `16 B/cycle` or `34 GB/s`", Bandwidth::parse);
