//! The `dram:` key of a machine: which device, how many channels, and how requests reach them.
//!
//! Everything here assumes that [`Dram::check`] has passed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::device::{Device, Overrides, Part};
use super::mapping::Mapping;
use super::quantity::{Bandwidth, Bytes, Hertz};
use crate::Memory;

keywords! {
    /// How closely a real device is simulated.
    #[non_exhaustive]
    #[derive(Default)]
    pub enum DramModel {
        /// A step per run of bursts in a row.
        #[default]
        Fast = "fast",
        /// A step per command.
        Detailed = "detailed",
    }
}

/// Main memory, and the two DMA engines in front of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Dram {
    pub device: Device,
    pub size: Bytes,
    /// The ideal device has no channels, so this, `model` and `mapping` have no effect on it.
    #[serde(default = "one")]
    pub channels: u64,
    #[serde(default)]
    pub model: DramModel,
    #[serde(default)]
    pub mapping: Mapping,
    /// The ideal device's bandwidth, which is unlimited if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bandwidth: Option<Bandwidth>,
    /// Machine cycles that every access takes beyond the device's own time.
    #[serde(default)]
    pub latency: u64,
    /// The most bursts in flight at a real device.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outstanding: Option<u64>,
    /// The most bytes of one contiguous run that a DMA engine moves in a cycle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub width: Option<Bytes>,
    /// The most that a transfer moves in its turn, while others wait.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slice: Option<Bytes>,
    /// The scratchpads that have a link of their own to DRAM, and what each link carries.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub links: BTreeMap<Memory, Bandwidth>,
    /// Changes to a real device's geometry, timings and controller.
    #[serde(default, skip_serializing_if = "Overrides::is_empty")]
    pub params: Overrides,
    /// In front of the ideal device, the nearest first. `bandwidth` is then that of hits.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caches: Vec<Cache>,
}

/// A set-associative cache, which replaces the line that was used longest ago.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Cache {
    pub size: Bytes,
    pub ways: u64,
    pub line: Bytes,
    /// The cycles that a transfer loses for each line that it misses.
    pub read_miss: u64,
    pub write_miss: u64,
}

impl Cache {
    pub fn sets(&self) -> u64 {
        self.size.0 / (self.ways * self.line.0)
    }

    fn check(&self, index: usize) -> Result<(), DramError> {
        let key = |name| format!("caches.{index}.{name}");
        DramError::unless_within(&key("ways"), self.ways, 1, 64)?;
        DramError::unless_within(&key("line"), self.line.0, 1, 1 << 16)?;
        DramError::unless_within(&key("size"), self.size.0, 1, self.line.0 << 24)?;
        DramError::unless_within(&key("read_miss"), self.read_miss, 0, 1 << 20)?;
        DramError::unless_within(&key("write_miss"), self.write_miss, 0, 1 << 20)?;
        if !self.line.0.is_power_of_two() {
            return Err(DramError::new(key("line"), "must be a power of two"));
        }
        if !self.size.0.is_multiple_of(self.ways * self.line.0) || !self.sets().is_power_of_two() {
            return Err(DramError::new(key("size"), "must be `ways` × `line` × a power of two"));
        }
        Ok(())
    }
}

pub(super) fn one() -> u64 {
    1
}

/// A key under `dram:` whose value cannot be simulated.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`dram.{key}` {problem}")]
pub struct DramError {
    pub key: String,
    pub problem: String,
}

impl DramError {
    pub(super) fn new(key: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { key: key.into(), problem: problem.into() }
    }

    pub(super) fn unless_within(key: &str, value: u64, min: u64, max: u64) -> Result<(), Self> {
        if (min..=max).contains(&value) {
            return Ok(());
        }
        Err(Self::new(key, format!("must be between {min} and {max}, but is {value}")))
    }
}

impl Dram {
    /// One channel of `device`, with every other key at its default.
    pub fn new(device: Device, size: Bytes) -> Self {
        Self {
            device,
            size,
            channels: one(),
            model: DramModel::default(),
            mapping: Mapping::default(),
            bandwidth: None,
            latency: 0,
            outstanding: None,
            width: None,
            slice: None,
            links: BTreeMap::new(),
            params: Overrides::default(),
            caches: Vec::new(),
        }
    }

    /// One channel of the device with `params` applied, or `None` for the ideal device.
    pub fn part(&self) -> Option<Part> {
        self.device.part().map(|part| self.params.apply(part))
    }

    /// What one core's transfers cannot beat, or `None` if nothing limits them.
    pub fn peak_bytes_per_cycle(&self, clock: Hertz) -> Option<f64> {
        self.peak_for(1, Memory::SCRATCHPADS, clock)
    }

    /// The same for several cores, each with its own engines, and links to these `scratchpads`.
    pub(super) fn peak_for(
        &self,
        cores: u64,
        scratchpads: impl IntoIterator<Item = Memory>,
        clock: Hertz,
    ) -> Option<f64> {
        let device = match self.part() {
            Some(part) => {
                let bytes = self.channels * part.burst_bytes * part.clock().0;
                Some(bytes as f64 / part.burst_cycles as f64 / clock.0 as f64)
            }
            None => self.bandwidth.map(|bandwidth| bandwidth.per_cycle(clock)),
        };
        let engines = self.width.map(|width| 2.0 * width.0 as f64);
        let link = |memory| Some(self.links.get(&memory)?.per_cycle(clock));
        let links: Option<f64> = scratchpads.into_iter().map(link).sum();
        let own = engines.into_iter().chain(links).map(|each| each * cores as f64);
        own.chain(device).reduce(f64::min)
    }

    /// `slice`, or else about half a microsecond's worth. That is long enough for a turn to pay for
    /// opening its rows and for turning the bus round.
    pub fn slice_bytes(&self, clock: Hertz) -> u64 {
        match (self.slice, self.part(), self.bandwidth) {
            (Some(slice), ..) => slice.0,
            (None, Some(_), _) => self.channels << 14,
            (None, None, Some(bandwidth)) => {
                let (bytes, cycles) = bandwidth.ratio(clock);
                (bytes.saturating_mul(512) / cycles).max(1)
            }
            (None, None, None) => u64::MAX,
        }
    }

    /// Whether no key bounds the bytes that move in a cycle.
    pub fn is_unlimited(&self) -> bool {
        let has_limit = self.bandwidth.is_some() || self.width.is_some() || !self.links.is_empty();
        self.device == Device::Ideal && !has_limit
    }

    pub fn check(&self) -> Result<(), DramError> {
        DramError::unless_within("size", self.size.0, 1, 1 << 60)?;
        DramError::unless_within("channels", self.channels, 1, 256)?;
        DramError::unless_within("latency", self.latency, 0, 1 << 20)?;
        DramError::unless_within("outstanding", self.outstanding.unwrap_or(1), 1, 1 << 16)?;
        DramError::unless_within("width", self.width.map_or(1, |width| width.0), 1, 1 << 40)?;
        DramError::unless_within("slice", self.slice.map_or(1, |slice| slice.0), 1, 1 << 50)?;
        if self.links.contains_key(&Memory::Dram) {
            return Err(DramError::new("links.dram", "is no scratchpad"));
        } else if self.caches.len() > 4 {
            return Err(DramError::new("caches", "lists more than 4"));
        }
        self.caches.iter().enumerate().try_for_each(|(index, cache)| cache.check(index))?;
        let only = |key, which| Err(DramError::new(key, format!("applies only to {which}")));
        match self.part() {
            Some(_) if self.bandwidth.is_some() => only("bandwidth", "`device: ideal`"),
            Some(_) if !self.caches.is_empty() => only("caches", "`device: ideal`"),
            Some(part) => part.check(),
            None if self.outstanding.is_some() => only("outstanding", "real devices"),
            None if !self.params.is_empty() => only("params", "real devices"),
            None => Ok(()),
        }
    }
}
