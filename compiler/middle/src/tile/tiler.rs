//! Searches for the tiling of each cluster, and remembers what it found. Fusion asks it what a
//! merge would cost.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tensim_diag::Diagnostic;
use tensim_isa::{Machine, Memory, Unit};

use super::attention::{self, Gathered, Problem};
use super::graph::{Arrays, Built, Graph, Site, build};
use super::resident::{keep_on_chip, likely_residents};
use super::schedule::Pins;
use super::search::{self, Estimate, Infeasible, Tiling};
use super::{Effort, Kernel, Layer, Residents, Room, Setting, Tiled};
use crate::array::{Program, Statement};
use crate::fusion::{Cluster, Fused, Fusion, Judge, LoopStructure, Obstacle};
use crate::{Options, Pass};

/// The most nodes that a [`Tiler`] remembers, which keeps the memory of a long program in bounds.
const MOST_REMEMBERED: usize = 1 << 15;

/// A layer with this much of a program's time gets a thorough search.
const MAJOR_SHARE: f64 = 0.125;
/// Any other is not searched again if it keeps the matrix unit busy for this much of its own.
const SATURATED: f64 = 0.99;

/// The chance that an array which is likely to stay on chip goes to DRAM and back after all.
const RISK: f64 = 0.125;

/// What a search ends with.
type Found<T> = Result<Arc<T>, Infeasible>;

pub struct Tiler<'a> {
    pub(super) setting: Setting<'a>,
    pack_constants: bool,
    found: FxHashMap<(Graph, Room, Pins, Effort), Found<Tiling>>,
    attentions: FxHashMap<(Problem, Room, Pins), Found<attention::Tiling>>,
    /// Whether each attention gets its kernel, by whether a run sets its lengths.
    kernels: FxHashMap<(Problem, bool), bool>,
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
            stages: true,
            effort: Effort::Quick,
        };
        let (found, attentions, kernels, feasible, remembered) = Default::default();
        let pack_constants = options.runs(Pass::Layout);
        Self { setting, pack_constants, found, attentions, kernels, feasible, remembered }
    }

    /// Whether an attention should have its kernel. If not, it must be written out.
    pub fn prefers_kernel(&mut self, program: &Program, statement: &Statement) -> bool {
        let Some(alone) = Gathered::alone(statement) else { return false };
        let problem = Problem::new(&alone, program, &Residents::new());
        let key = (problem, statement.has_lengths());
        if let Some(&known) = self.kernels.get(&key) {
            return known;
        }
        let kernel = self.attention(key.0.clone(), self.setting.room, &Pins::default());
        let is_best = kernel.is_ok_and(|it| !attention::is_beaten(&it, statement, program, self));
        *self.kernels.entry(key).or_insert(is_best)
    }

    /// Partitions each block in one of [`Fusion`]'s ways.
    pub fn fuse(&mut self, mut fused: Fused, how: fn(&mut Fusion, &mut dyn Judge)) -> Fused {
        let (program, likely) = (&fused.program, likely_residents(&fused, self.setting.machine));
        let mut judge = Forecast { tiler: self, program, likely };
        fused.blocks.iter_mut().for_each(|block| how(block, &mut judge));
        fused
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
        let cores = self.setting.machine.cores;
        Ok(Tiled { fused, layers, residents: Residents::new(), cores, warnings: vec![] })
    }

    /// A program fused and tiled on trial, if it can be.
    pub(super) fn sketch(&mut self, program: Program) -> Option<Tiled> {
        let passes = [Fusion::for_contraction, Fusion::for_locality].into_iter();
        let fused = passes.fold(Fused::new(program, true), |fused, how| self.fuse(fused, how));
        self.tile(fused).ok()
    }

    /// About what a program would cost once compiled, for a rewrite that may or may not pay.
    pub fn cost(&mut self, program: &Program) -> f64 {
        self.sketch(program.clone()).map_or(f64::INFINITY, |it| keep_on_chip(it, self).score())
    }

    /// Searches each layer again, with an effort that goes by its share of the time.
    pub fn refine(&mut self, mut tiled: Tiled) -> Tiled {
        let total = tiled.score();
        let Tiled { fused, layers, residents, .. } = &mut tiled;
        for layer in layers {
            let is_major = layer.score() >= MAJOR_SHARE * total;
            let Estimate { cycles, busy, .. } = layer.kernel.estimate();
            if !is_major && busy.of(Unit::Matrix) >= SATURATED * cycles {
                continue;
            }
            self.setting.effort = if is_major { Effort::Thorough } else { Effort::Careful };
            let refined = self.retile(layer, &fused.program, residents, &Pins::default());
            if let Some(better) = refined.ok().filter(|it| it.score() < layer.score()) {
                *layer = better;
            }
        }
        // All that can follow is the search under a schedule's pins.
        self.setting.effort = Effort::Thorough;
        tiled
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
        if let Some(gathered) = Gathered::of(cluster, program) {
            let tiling = self.attention(Problem::new(&gathered, program, residents), room, pins)?;
            let statement = cluster.statements.len() - 1;
            let views = gathered.views();
            let sites = views.map(|view| Site { statement, view: Some(view.clone()) }).collect();
            return Ok(layer(sites, only_last(cluster), Kernel::Attention(tiling)));
        }
        let Built { graph, sites, stored } =
            self.build(cluster, program, residents).map_err(Infeasible::Illegal)?;
        let key = (graph, room, pins.clone(), setting.effort);
        let found = self.found.get(&key).cloned().unwrap_or_else(|| {
            let found = search::search(&key.0, &setting, pins).map(Arc::new);
            self.make_room(&key.0);
            self.found.insert(key, found.clone());
            found
        });
        Ok(layer(sites, stored, Kernel::Nest(found?)))
    }

    fn attention(&mut self, problem: Problem, room: Room, pins: &Pins) -> Found<attention::Tiling> {
        let setting = Setting { room, ..self.setting };
        let known = self.attentions.entry((problem, room, pins.clone()));
        known
            .or_insert_with_key(|key| attention::search(&key.0, &setting, pins).map(Arc::new))
            .clone()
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

/// Which statements are stored, in a cluster that ends in an attention.
fn only_last(cluster: &Cluster) -> Vec<bool> {
    (1..=cluster.statements.len()).map(|count| count == cluster.statements.len()).collect()
}

/// Judges a cluster as it will probably run, once small arrays have been kept on chip. Otherwise
/// fusion would spend its few products on saving traffic that there will never be.
struct Forecast<'t, 'a> {
    tiler: &'t mut Tiler<'a>,
    program: &'t Program,
    likely: Residents,
}

impl Judge for Forecast<'_, '_> {
    fn admit(&mut self, cluster: &Cluster) -> Result<(LoopStructure, Vec<bool>), Obstacle> {
        let Self { tiler, program, .. } = self;
        if Gathered::of(cluster, program).is_some() {
            return Ok((LoopStructure(Default::default()), only_last(cluster)));
        }
        let Built { graph, stored, .. } = tiler.build(cluster, program, &Residents::new())?;
        let structure = graph.structure.clone();
        if !tiler.feasible.contains(&graph) {
            search::smallest(&graph, &tiler.setting)?;
            tiler.make_room(&graph);
            tiler.feasible.insert(graph);
        }
        Ok((structure, stored))
    }

    fn cost(&mut self, cluster: &Cluster) -> Result<f64, Obstacle> {
        let Self { tiler, program, likely } = self;
        let (mut room, mut counted) = (tiler.setting.room, vec![]);
        for (statement, &is_stored) in cluster.statements.iter().zip(&cluster.live_out) {
            counted.extend((!is_stored).then_some(statement.dst.array));
            for id in statement.views().map(|view| view.array) {
                if likely[id].is_some() && !counted.contains(&id) {
                    let (array, room) = (&program.arrays[id], &mut room[Memory::NBin as usize]);
                    *room = room.saturating_sub(array.bytes());
                    counted.push(id);
                }
            }
        }
        let layer = tiler.search(cluster, program, likely, room, &Pins::default())?;
        let stored = cluster.statements.iter().zip(&layer.stored).filter(|it| *it.1);
        let kept = stored.map(|it| &it.0.dst).filter(|dst| likely[dst.array].is_some());
        let bytes: u64 =
            kept.map(|dst| program.arrays[dst.array].dtype.bytes_for(dst.elements())).sum();
        let bandwidth = tiler.setting.machine.peak_bytes_per_cycle().unwrap_or(f64::INFINITY);
        Ok(layer.kernel.estimate().score() + RISK * 2.0 * bytes as f64 / bandwidth)
    }

    /// A cache is narrow to save DRAM, which a wide copy of it would take again.
    fn insists(&self, cluster: &Cluster) -> bool {
        Gathered::of(cluster, self.program).is_some_and(|it| it.widens_cache(self.program))
    }
}
