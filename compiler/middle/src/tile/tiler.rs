//! Searches for the tiling of each cluster, and remembers what it found. Fusion asks it what a
//! merge would cost.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tensim_diag::Diagnostic;
use tensim_isa::{Machine, Memory};

use super::attention::{self, Problem};
use super::graph::{Arrays, Built, Graph, Site, build};
use super::schedule::Pins;
use super::search::{self, Infeasible, Tiling};
use super::{Kernel, Layer, Residents, Room, Setting, Tiled};
use crate::array::{Program, Statement};
use crate::fusion::{Cluster, Fused, Fusion, Judge, LoopStructure, Obstacle};
use crate::{Options, Pass};

/// The most nodes that a [`Tiler`] remembers, which keeps the memory of a long program in bounds.
const MOST_REMEMBERED: usize = 1 << 15;

pub struct Tiler<'a> {
    pub(super) setting: Setting<'a>,
    pack_constants: bool,
    found: FxHashMap<(Graph, Room, Pins), Result<Arc<Tiling>, Infeasible>>,
    attentions: FxHashMap<(Problem, Room, Pins), Result<Arc<attention::Tiling>, Infeasible>>,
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
        let (found, attentions, feasible, remembered) = Default::default();
        let pack_constants = options.runs(Pass::Layout);
        Self { setting, pack_constants, found, attentions, feasible, remembered }
    }

    /// Whether a statement is an attention whose kernel can run on this machine.
    pub fn has_kernel(&self, program: &Program, statement: &Statement) -> bool {
        let problem = Problem::new(statement, program, &Residents::new());
        problem.is_some_and(|problem| attention::is_feasible(&problem, &self.setting))
    }

    /// Gives each cluster its best tiling, and a name of its own.
    pub fn tile(&mut self, fused: Fused) -> Result<Tiled, Diagnostic> {
        let (mut layers, mut uses) = (Vec::new(), FxHashMap::<String, usize>::default());
        for cluster in fused.blocks.iter().flat_map(Fusion::clusters) {
            let mut layer = self.layer(&cluster, &fused.program).map_err(|why| {
                let why = Obstacle::from(why).describe(&fused.program);
                cluster.principal().origin.error(&format!("cannot be tiled: {why}"))
            })?;
            let stem = layer.name.clone();
            while uses.contains_key(&layer.name) {
                let count = uses.entry(stem.clone()).and_modify(|count| *count += 1).or_default();
                layer.name = format!("{stem}#{count}");
            }
            uses.insert(layer.name.clone(), 1);
            layers.push(layer);
        }
        Ok(Tiled { fused, layers, residents: Residents::new() })
    }

    /// The best layer for a cluster whose arrays are all in DRAM.
    fn layer(&mut self, cluster: &Cluster, program: &Program) -> Result<Layer, Infeasible> {
        self.search(cluster, program, &Residents::new(), self.setting.room, &Pins::default())
    }

    /// A layer again, after its cluster, its arrays or its room has changed.
    pub(super) fn retile(
        &mut self,
        layer: &Layer,
        program: &Program,
        residents: &Residents,
        pins: &Pins,
    ) -> Result<Layer, Infeasible> {
        let new = self.search(&layer.cluster, program, residents, layer.room, pins)?;
        Ok(Layer { name: layer.name.clone(), ..new })
    }

    fn search(
        &mut self,
        cluster: &Cluster,
        program: &Program,
        residents: &Residents,
        room: Room,
        pins: &Pins,
    ) -> Result<Layer, Infeasible> {
        let (setting, name) =
            (Setting { room, ..self.setting }, cluster.principal().origin.name.to_string());
        let layer = |sites, stored, kernel| Layer {
            name,
            cluster: cluster.clone(),
            room,
            sites,
            stored,
            kernel,
        };
        if let [statement] = &cluster.statements[..]
            && let Some(problem) = Problem::new(statement, program, residents)
        {
            let known = self.attentions.entry((problem, room, pins.clone()));
            let found = known
                .or_insert_with_key(|key| attention::search(&key.0, &setting, pins).map(Arc::new));
            let sites =
                statement.views().map(|view| Site { statement: 0, view: Some(view.clone()) });
            return Ok(layer(sites.collect(), vec![true], Kernel::Attention(found.clone()?)));
        }
        let Built { graph, sites, stored } =
            self.build(cluster, program, residents).map_err(Infeasible::Illegal)?;
        let key = (graph, room, pins.clone());
        let found = self.found.get(&key).cloned().unwrap_or_else(|| {
            let found = search::search(&key.0, &setting, pins).map(Arc::new);
            self.make_room(&key.0);
            self.found.insert(key, found.clone());
            found
        });
        Ok(layer(sites, stored, Kernel::Nest(found?)))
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
            search::smallest(&graph, &self.0.setting)?;
            self.0.make_room(&graph);
            self.0.feasible.insert(graph);
        }
        Ok((structure, stored))
    }

    fn cost(&mut self, cluster: &Cluster) -> Result<f64, Obstacle> {
        Ok(self.0.layer(cluster, self.1)?.kernel.estimate().score())
    }
}
