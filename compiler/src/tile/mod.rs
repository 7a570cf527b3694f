//! Cuts each cluster into tiles that fit the scratchpads, and lowers it to tensor IR.
//!
//! ```text
//! cluster ─build─► Graph ─way─► Routed ─demand, steps─► Plan ─fit, estimate─► Tiling ─lower─► loops
//!                               └───────────────────── search ─────────────────────┘
//! ```

mod axes;
mod build;
mod demand;
mod estimate;
mod fit;
mod graph;
mod kernel;
mod lag;
mod layout;
mod lower;
mod memo;
mod pack;
mod plan;
mod price;
mod resident;
mod schedule;
mod search;
mod select;
mod space;
mod span;
mod steps;
mod way;

use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use tensim_isa::{Machine, Memory};

use self::build::{Arrays, Built, build};
use self::fit::Room;
use self::graph::{Graph, Site};
pub use self::layout::choose_layouts;
pub use self::lower::lower;
pub use self::resident::keep_on_chip;
use self::schedule::Pins;
pub use self::schedule::Schedule;
pub use self::space::Infeasible;
use self::space::{Setting, Tiling};
use crate::array::{ArrayId, Program};
use crate::fusion::{Cluster, Judge, LoopStructure, Obstacle, Outcome};
use crate::{Options, Pass};

/// A cluster, and how it runs.
#[derive(Clone, Debug)]
pub struct Layer {
    pub name: String,
    pub cluster: Cluster,
    /// The bytes of NBin below the arrays that live there.
    nbin: u64,
    sites: Vec<Site>,
    stored: Vec<bool>,
    tiling: Arc<Tiling>,
}

/// The address in NBin of each array that lives there.
pub type Residents = SecondaryMap<ArrayId, Option<u64>>;

/// The most nodes that a [`Tiler`] remembers, which keeps the memory of a long program in bounds.
const MOST_REMEMBERED: usize = 1 << 15;

/// Searches for tilings, and remembers them.
pub struct Tiler<'a> {
    setting: Setting<'a>,
    pack_constants: bool,
    found: FxHashMap<(Graph, Room, Pins), Result<Arc<Tiling>, Infeasible>>,
    /// The graphs that are known to have some tiling in all the room.
    feasible: FxHashSet<Graph>,
    /// How many nodes the graphs in both have.
    remembered: usize,
}

impl<'a> Tiler<'a> {
    pub fn new(machine: &'a Machine, options: &Options) -> Self {
        let setting = Setting {
            machine,
            room: Memory::ALL.map(|memory| machine.size(memory)),
            pipeline: options.runs(Pass::Pipeline),
            hoist: options.runs(Pass::Rle),
            pad: options.runs(Pass::Pad),
            halos: true,
        };
        let (found, feasible, remembered) = Default::default();
        Self { setting, pack_constants: options.runs(Pass::Layout), found, feasible, remembered }
    }

    /// The best layer for a cluster whose arrays are all in DRAM.
    pub fn layer(&mut self, cluster: &Cluster, program: &Program) -> Result<Layer, Obstacle> {
        let nbin = self.setting.room[Memory::NBin as usize];
        self.tile(cluster, program, &Residents::new(), nbin, &Pins::default())
    }

    /// A layer again, after its cluster, its arrays or its room has changed.
    fn retile(
        &mut self,
        layer: &Layer,
        program: &Program,
        residents: &Residents,
        pins: &Pins,
    ) -> Result<Layer, Obstacle> {
        let new = self.tile(&layer.cluster, program, residents, layer.nbin, pins)?;
        Ok(Layer { name: layer.name.clone(), ..new })
    }

    fn tile(
        &mut self,
        cluster: &Cluster,
        program: &Program,
        residents: &Residents,
        nbin: u64,
        pins: &Pins,
    ) -> Result<Layer, Obstacle> {
        let Built { graph, sites, stored } = self.build(cluster, program, residents)?;
        let mut setting = self.setting;
        setting.room[Memory::NBin as usize] = nbin;
        let key = (graph, setting.room, pins.clone());
        let found = self.found.get(&key).cloned().unwrap_or_else(|| {
            let found = search::search(&key.0, &setting, pins).map(Arc::new);
            self.make_room(&key.0);
            self.found.insert(key, found.clone());
            found
        });
        let tiling = found.map_err(Obstacle::Tiling)?;
        let name = cluster.principal().origin.name.to_string();
        Ok(Layer { name, cluster: cluster.clone(), nbin, sites, stored, tiling })
    }

    fn make_room(&mut self, graph: &Graph) {
        if self.remembered > MOST_REMEMBERED {
            (self.found, self.feasible, self.remembered) = Default::default();
        }
        self.remembered += graph.nodes.len();
    }

    fn build(
        &self,
        cluster: &Cluster,
        program: &Program,
        residents: &Residents,
    ) -> Result<Built, Obstacle> {
        build(cluster, Arrays { program, residents, pack_constants: self.pack_constants })
    }
}

impl Judge for (&mut Tiler<'_>, &Program) {
    fn admit(&mut self, cluster: &Cluster) -> Result<(LoopStructure, Vec<bool>), Obstacle> {
        let Built { graph, stored, .. } = self.0.build(cluster, self.1, &Residents::new())?;
        let structure = graph.structure.clone();
        if !self.0.feasible.contains(&graph) {
            search::smallest(&graph, &self.0.setting).map_err(Obstacle::Tiling)?;
            self.0.make_room(&graph);
            self.0.feasible.insert(graph);
        }
        Ok((structure, stored))
    }

    fn cost(&mut self, cluster: &Cluster) -> Result<f64, Obstacle> {
        Ok(self.0.layer(cluster, self.1)?.tiling.estimate.score())
    }
}

impl Layer {
    /// In cycles, over all the times that the layer runs.
    pub fn estimate(&self) -> f64 {
        self.tiling.estimate.cycles * self.cluster.trips()
    }

    /// The estimate's score, over all the times that the layer runs.
    fn score(&self) -> f64 {
        self.tiling.estimate.score() * self.cluster.trips()
    }

    /// The arrays that it loads, stores or gathers from.
    fn arrays(&self) -> impl Iterator<Item = ArrayId> + '_ {
        self.sites.iter().filter_map(|site| Some(site.view.as_ref()?.array))
    }

    pub fn outcome(&self, residents: &Residents) -> Outcome<'_> {
        let home = |array| if residents[array].is_some() { Memory::NBin } else { Memory::Dram };
        let statements = self.cluster.statements.iter().zip(&self.stored);
        let homes =
            statements.map(|(each, &stored)| stored.then(|| home(each.dst.array))).collect();
        Outcome { layer: &self.name, structure: &self.tiling.routed.graph.structure, homes }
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
