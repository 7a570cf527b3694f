//! What a user may choose about a compilation.

use std::fmt::{Debug, Display};
use std::sync::Arc;
use std::time::Duration;

use crate::Schedule;
use crate::tensor::Alias;

/// An optimisation that can be turned off. None changes a program's results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// Chooses how arrays lie in DRAM.
    Layout,
    /// Pads, transposes or folds a product to suit the matrix unit.
    Pad,
    /// Runs several statements in one nest of loops.
    Fuse,
    /// Keeps what only a fused nest reads out of DRAM.
    Contract,
    /// Doubles buffers, so that units overlap.
    Pipeline,
    /// Does not load again a tile that is still on chip.
    Rle,
}

impl Pass {
    pub const ALL: [Self; 6] =
        [Self::Layout, Self::Pad, Self::Fuse, Self::Contract, Self::Pipeline, Self::Rle];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Layout => "layout",
            Self::Pad => "pad",
            Self::Fuse => "fuse",
            Self::Contract => "contract",
            Self::Pipeline => "pipeline",
            Self::Rle => "rle",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|pass| pass.name() == name)
    }
}

/// The default runs every pass, and pins nothing.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub disabled: Vec<Pass>,
    pub schedule: Option<Schedule>,
    /// What `rle` knows of which tiles are distinct.
    pub alias: Alias,
    /// Whether the result of each stage is verified. In a debug build it always is.
    pub verify: bool,
    pub observer: Option<Arc<dyn Observer>>,
}

/// Hears of each [stage](crate::STAGES) that has run.
pub trait Observer: Debug + Send + Sync {
    fn stage(&self, name: &'static str, time: Duration, result: &dyn Display);
}

impl Options {
    pub(crate) fn runs(&self, pass: Pass) -> bool {
        !self.disabled.contains(&pass)
    }
}
