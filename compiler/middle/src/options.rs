//! What a user may choose about a compilation.

use std::fmt::{Debug, Display};
use std::sync::Arc;
use std::time::Duration;

use crate::tensor::Alias;
use crate::tile::{Schedule, SearchCache};

tensim_isa::keywords! {
    /// An optimisation that can be turned off. None changes a program's results.
    pub enum Pass {
        /// Lays an output over the input that it extends or updates.
        Inplace = "inplace",
        /// Chooses how arrays lie in DRAM.
        Layout = "layout",
        /// Pads, transposes or folds a product to suit the matrix unit.
        Pad = "pad",
        /// Runs several statements in one nest of loops.
        Fuse = "fuse",
        /// Keeps what only a fused nest reads out of DRAM.
        Contract = "contract",
        /// Doubles buffers, so that units overlap.
        Pipeline = "pipeline",
        /// Does not load again a tile that is still on chip.
        Rle = "rle",
    }
}

/// The default runs every pass, and pins nothing.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub disabled: Vec<Pass>,
    pub schedule: Option<Schedule>,
    /// What `rle` knows of which tiles are distinct.
    pub alias: Alias,
    /// Whether inputs and outputs may give way to each other if DRAM cannot hold them all. The program
    /// can then only be timed.
    pub may_drop_symbols: bool,
    /// Whether the result of each stage is verified. In a debug build it always is.
    pub verify: bool,
    pub observer: Option<Arc<dyn Observer>>,
    /// Shared with other compilations, to save time. It never changes a result.
    pub cache: Option<Arc<SearchCache>>,
}

/// Hears of each stage that has run.
pub trait Observer: Debug + Send + Sync {
    fn stage(&self, name: &'static str, time: Duration, result: &dyn Display);
}

impl Options {
    pub fn runs(&self, pass: Pass) -> bool {
        !self.disabled.contains(&pass)
    }
}
