//! The scalar core and the five units. All times are in cycles.
//!
//! Each unit has the three keys of a [`Pipeline`] beside its own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Listed;
use crate::op::GemmShape;
use crate::{Arithmetic, DType, Sparsity, Window};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Core {
    /// What passes before the first instruction, such as a host's call.
    pub startup: u64,
    /// What each instruction takes in the core, tensor instructions included.
    pub issue: u64,
    /// What a scalar `load` or `store` in a scratchpad takes beyond `issue`.
    pub access: u64,
}

/// How instructions pass through a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pipeline {
    /// The most instructions that its queue holds.
    pub queue: u64,
    /// What each instruction occupies the unit for, beyond its work.
    pub startup: u64,
    /// From leaving the unit until the result can be used.
    pub latency: u64,
}

/// The load unit or the store unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Dma {
    pub queue: u64,
    pub startup: u64,
    pub latency: u64,
}

keywords! {
    /// What stays in the array while the rest streams through.
    #[non_exhaustive]
    pub enum Dataflow {
        /// Weight-stationary.
        Ws = "ws",
        /// Output-stationary.
        Os = "os",
        /// Input-stationary.
        Is = "is",
        /// Multipliers and an adder tree for each column, as in DianNao.
        Tree = "tree",
    }
}

keywords! {
    /// What of a convolution's k is spread over the array's rows.
    #[non_exhaustive]
    pub enum ConvMapping {
        /// Channel × row × column.
        Flat = "flat",
        /// The channels, for one filter position at a time.
        PerTap = "per-tap",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Matrix {
    pub rows: u64,
    pub cols: u64,
    /// How many such arrays share the work of each product.
    #[serde(default = "super::dram::one")]
    pub count: u64,
    pub dataflow: Dataflow,
    /// Whether a fold's fill and drain hide behind its neighbours.
    pub overlap: bool,
    pub conv: ConvMapping,
    /// MACs per PE per cycle. An absent type is unsupported.
    #[serde(default)]
    pub rate: BTreeMap<DType, f64>,
    /// Whether it applies a factor's scales and zero points itself.
    pub scales: bool,
    /// The patterns whose absent terms take it no time.
    #[serde(default = "Listed::none")]
    pub sparsity: Listed<Sparsity>,
    /// The ways in which it can add up a product's terms. That of integers is `fused`.
    #[serde(default = "Listed::any")]
    pub arithmetic: Listed<Arithmetic>,
    /// A product must match one of these, unless there are none.
    #[serde(default)]
    pub shapes: Vec<Multiples>,
    /// The fewest cycles that a fold takes; under `ws` and `per-tap`, each step of a convolution's.
    pub min_fold: u64,
    pub queue: u64,
    pub startup: u64,
    pub latency: u64,
}

/// The products whose sizes are multiples of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Multiples {
    pub m: u64,
    pub n: u64,
    pub k: u64,
}

impl Multiples {
    pub fn divide(&self, shape: GemmShape) -> bool {
        let Self { m, n, k } = *self;
        shape.m.is_multiple_of(m) && shape.n.is_multiple_of(n) && shape.k.is_multiple_of(k)
    }
}

impl Matrix {
    /// The processing elements of all its arrays.
    pub fn pes(&self) -> u64 {
        self.count * self.rows * self.cols
    }

    pub fn takes(&self, dtype: DType) -> bool {
        self.rate.contains_key(&dtype)
    }

    /// The type in which it multiplies elements of `dtype`: that one if it takes it, or else the
    /// fastest of those that `suit`, and of those the narrowest.
    pub fn carrier(&self, dtype: DType, suit: impl Fn(DType) -> bool) -> Option<DType> {
        if self.takes(dtype) && suit(dtype) {
            return Some(dtype);
        }
        let wide = self.rate.iter().filter(|(wide, _)| suit(**wide));
        wide.min_by(|a, b| b.1.total_cmp(a.1).then(a.0.bits().cmp(&b.0.bits())))
            .map(|(wide, _)| *wide)
    }

    /// Whether the terms that a product of this sparsity lacks take it no time.
    pub fn skips(&self, pattern: Sparsity) -> bool {
        self.sparsity.contains(&pattern)
    }

    pub fn implements(&self, arithmetic: Arithmetic) -> bool {
        self.arithmetic.contains(&arithmetic)
    }

    /// Whether `shape` meets the shape constraint.
    pub fn fits(&self, shape: GemmShape) -> bool {
        self.shapes.is_empty() || self.shapes.iter().any(|multiples| multiples.divide(shape))
    }

    /// How much of m, n and k an array holds at a time. `None` for the one that streams through.
    pub fn fold(&self) -> [Option<u64>; 3] {
        let (rows, cols) = (Some(self.rows), Some(self.cols));
        match self.dataflow {
            Dataflow::Ws | Dataflow::Tree => [None, cols, rows],
            Dataflow::Is => [cols, None, rows],
            Dataflow::Os => [rows, cols, None],
        }
    }

    /// Into how many parts a convolution's k is cut, each of which is folded on its own.
    pub fn conv_passes(&self, window: &Window) -> u64 {
        match self.conv {
            ConvMapping::Flat => 1,
            ConvMapping::PerTap => window.size[0].saturating_mul(window.size[1]).max(1),
        }
    }

    /// MACs per PE per cycle on operands of these types: the slower one's.
    pub fn rate_of(&self, a: DType, b: DType) -> Option<f64> {
        Some(self.rate.get(&a)?.min(*self.rate.get(&b)?))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Vector {
    /// Each does one operation or MAC a cycle, unless `rate` says otherwise.
    pub lanes: u64,
    pub rate: Rates,
    pub queue: u64,
    pub startup: u64,
    pub latency: u64,
}

/// Results per lane per cycle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Rates {
    /// Also the remainder.
    pub div: f64,
    pub pow: f64,
    pub sqrt: f64,
    pub exp: f64,
    pub log: f64,
    pub tanh: f64,
    pub erf: f64,
    pub sin: f64,
    pub cos: f64,
    pub atan: f64,
    /// MACs in a Tensor Core's arithmetic. It is at most 1.
    #[serde(default = "full_rate")]
    pub tensor_core: f64,
}

fn full_rate() -> f64 {
    1.0
}

/// The convert unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Converter {
    /// Each converts or moves one element a cycle.
    pub lanes: u64,
    pub queue: u64,
    pub startup: u64,
    pub latency: u64,
}
