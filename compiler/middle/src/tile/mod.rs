//! Cuts each cluster into tiles that fit the scratchpads, and lowers it to tensor IR.
//!
//! | Room | Makes | Which has |
//! |---|---|---|
//! | `graph` | a `Graph` of a cluster | whole-array values, and each product's mapping |
//! | `plan` | a `KernelPlan` of a graph | loops, buffers and instructions, for tiles of any size |
//! | `search` | a `Tiling` | the mappings, loop order, tile sizes and cores that are estimated to be best |
//! | `attention` | a `Tiling` of an attention | a kernel of its own, in place of a graph and a plan |
//! | `lower` | tensor IR of the tilings | indices, ragged edges and barriers written out |
//!
//! Each room uses only those above it. docs/tiler.md follows a matmul through them.

/// Declares a typed index, which prints as its prefix and its number.
macro_rules! id {
    ($(#[$doc:meta])* $Id:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $Id(u32);
        const _: () = {
            use cranelift_entity::entity_impl;
            entity_impl!($Id, $prefix);
        };
    };
}

mod attention;
mod batch;
mod forecast;
mod graph;
mod layout;
mod lower;
mod plan;
mod reloads;
mod resident;
mod schedule;
mod search;
mod tiler;

use std::fmt;
use std::sync::Arc;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use tensim_diag::Diagnostic;
use tensim_isa::{Machine, Memory};

use self::graph::{Node, Site, SiteId};
pub use self::layout::choose_layouts;
pub use self::lower::lower;
pub use self::reloads::explain_reloads;
pub use self::resident::{Residents, keep_on_chip};
pub use self::schedule::Schedule;
pub use self::search::SearchCache;
use self::search::{Estimate, Tiling};
pub use self::tiler::Tiler;
use crate::array::ArrayId;
use crate::fusion::{Cluster, Fused, Outcome};

/// A program with a tiling for each cluster.
#[derive(Clone, Debug, Default)]
pub struct Tiled {
    pub fused: Fused,
    /// One for each cluster, in order.
    pub layers: Vec<Layer>,
    pub residents: Residents,
    /// How many the machine has.
    pub cores: u64,
    /// One for each layer whose pins were dropped.
    pub warnings: Vec<Diagnostic>,
}

/// A cluster, and how it runs.
#[derive(Clone, Debug)]
pub struct Layer {
    pub name: String,
    pub cluster: Cluster,
    /// What the arrays that live on chip leave for its buffers.
    room: Room,
    sites: PrimaryMap<SiteId, Site>,
    /// For each statement, whether its result is written to its array.
    stored: Vec<bool>,
    kernel: Kernel,
}

#[derive(Clone, Debug)]
enum Kernel {
    Nest(Arc<Tiling>),
    Attention(Arc<attention::Tiling>),
}

/// How many of `cores` get some of `tiles`, if each but the last takes as many as the busiest must.
/// Four cores share 5 tiles as 2, 2 and 1.
fn engaged(tiles: u64, cores: u64) -> u64 {
    tiles.div_ceil(tiles.div_ceil(cores))
}

impl Kernel {
    fn estimate(&self) -> Estimate {
        match self {
            Self::Nest(tiling) => tiling.estimate,
            Self::Attention(tiling) => tiling.estimate,
        }
    }
}

/// Bytes of each memory, in the order of [`Memory::ALL`].
type Room = [u64; Memory::ALL.len()];

/// What a search must keep to.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub machine: &'a Machine,
    pub room: Room,
    /// Whether buffers may be doubled.
    pub pipeline: bool,
    /// Whether a tile that an inner loop does not change may stay on chip throughout that loop.
    pub hoist: bool,
    pub pad: bool,
    /// Whether loads that lie a halo apart share one tile.
    pub halos: bool,
    /// Whether a loop's body may be cut into stages, so that units overlap.
    pub stages: bool,
    pub effort: Effort,
}

/// How hard a search looks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Effort {
    /// One climb, which is enough to compare the many layers that a program might have.
    Quick,
    /// Several, for the layers that it does have.
    Careful,
    /// More, or every tiling if there are few, for a layer that takes much of the program's time.
    Thorough,
}

impl Tiled {
    fn score(&self) -> f64 {
        self.layers.iter().map(Layer::score).sum()
    }

    pub fn verify(&self, machine: &Machine) -> Result<(), String> {
        self.layers.iter().try_for_each(|layer| {
            let Kernel::Nest(tiling) = &layer.kernel else { return Ok(()) };
            let checked = tiling.sized().verify(machine, &layer.room);
            checked.map_err(|fault| format!("layer `{}`: {fault}", layer.name))
        })
    }
}

impl fmt::Display for Tiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.layers.iter().try_for_each(|layer| {
            write!(f, "layer {}: about {:.0} cycles", layer.name, layer.estimate())?;
            match layer.cores() {
                1 => writeln!(f)?,
                cores => writeln!(f, " on {cores} cores")?,
            }
            let array = |node: &Node| Some(layer.sites[node.site].view.as_ref()?.array);
            let name =
                |node: &Node| array(node).map(|id| self.fused.program.arrays[id].name.clone());
            match &layer.kernel {
                Kernel::Nest(tiling) => {
                    tiling.sized().print(f, &|node| name(node).unwrap_or_default())
                }
                Kernel::Attention(tiling) => write!(f, "{tiling}"),
            }
        })
    }
}

impl Layer {
    /// In cycles, over all the times that the layer runs.
    pub fn estimate(&self) -> f64 {
        self.kernel.estimate().cycles * self.cluster.trips()
    }

    /// How many share its tiles. They are the first of the machine's.
    fn cores(&self) -> u64 {
        self.kernel.estimate().cores
    }

    /// The estimate's score, over all the times that the layer runs.
    fn score(&self) -> f64 {
        self.kernel.estimate().score() * self.cluster.trips()
    }

    /// The arrays that it loads, stores, gathers from or scatters to.
    fn arrays(&self) -> impl Iterator<Item = ArrayId> + '_ {
        self.sites.values().filter_map(|site| Some(site.view.as_ref()?.array))
    }

    pub fn outcome(&self, residents: &Residents) -> Outcome<'_> {
        let home = |array| residents[array].map_or(Memory::Dram, |home| home.memory);
        let statements = self.cluster.statements.iter().zip(&self.stored);
        let homes =
            statements.map(|(each, &stored)| stored.then(|| home(each.dst.array))).collect();
        let structure = match &self.kernel {
            Kernel::Nest(tiling) => Some(&tiling.routed.graph.structure),
            Kernel::Attention(_) => None,
        };
        Outcome { layer: &self.name, structure, homes }
    }
}

/// For each array, the layers that touch it in memory, in order.
fn users(layers: &[Layer]) -> SecondaryMap<ArrayId, Vec<usize>> {
    let mut users = SecondaryMap::<ArrayId, Vec<usize>>::new();
    for (index, layer) in layers.iter().enumerate() {
        for array in layer.arrays() {
            if users[array].last() != Some(&index) {
                users[array].push(index);
            }
        }
    }
    users
}

/// The layers from one to another, with the rest of any loop that either is in.
fn life(layers: &[Layer], first: usize, last: usize) -> std::ops::Range<usize> {
    let outermost = |index: usize| layers[index].cluster.loops.first();
    let same_loop = |a, b| outermost(a).is_some() && outermost(a) == outermost(b);
    let start = (0..first).rev().take_while(|&index| same_loop(index, first)).last();
    let end = (last + 1..layers.len()).take_while(|&index| same_loop(index, last)).last();
    start.unwrap_or(first)..end.unwrap_or(last) + 1
}
