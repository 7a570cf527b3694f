//! The stages that give each cluster its tiling, and the questions that earlier stages ask of them.

use rustc_hash::FxHashMap;
use tensim_diag::Diagnostic;
use tensim_isa::{Machine, Memory, Unit};

use super::attention::{self, Gathered, Problem};
use super::batch::{Request, Searches};
use super::forecast::Forecast;
use super::resident::keep_on_chip;
use super::schedule::Pins;
use super::search::{Estimate, Infeasible};
use super::{Effort, Layer, Residents, Setting, Tiled};
use crate::array::{Program, Statement};
use crate::fusion::{Fused, Fusion, Judge, Obstacle};
use crate::{Options, Pass};

/// A layer with this much of a program's time gets a thorough search.
const MAJOR_SHARE: f64 = 0.125;
/// Any other is not searched again if it keeps the matrix unit busy for this much of its own.
const SATURATED: f64 = 0.99;

pub struct Tiler<'a> {
    /// With all the room, and the least effort.
    pub(super) setting: Setting<'a>,
    searches: Searches<'a>,
    /// Whether each attention gets its kernel, by whether a run sets its lengths.
    kernels: FxHashMap<(Problem, bool), bool>,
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
        Self { setting, searches: Searches::new(setting, options), kernels: FxHashMap::default() }
    }

    /// Whether an attention should have its kernel. If not, it must be written out.
    pub fn prefers_kernel(&mut self, program: &Program, statement: &Statement) -> bool {
        let Some(alone) = Gathered::alone(statement) else { return false };
        let problem = Problem::new(&alone, program, &Residents::new());
        let key = (problem, statement.has_lengths());
        if let Some(&known) = self.kernels.get(&key) {
            return known;
        }
        let kernel = self.searches.attention(key.0.clone(), self.setting.room, &Pins::default());
        let is_best = kernel.is_ok_and(|it| !attention::is_beaten(&it, statement, program, self));
        *self.kernels.entry(key).or_insert(is_best)
    }

    /// Partitions each block in one of [`Fusion`]'s ways.
    pub fn fuse(&mut self, mut fused: Fused, how: fn(&mut Fusion, &mut dyn Judge)) -> Fused {
        let mut judge = Forecast::new(&mut self.searches, &fused.program);
        fused.blocks.iter_mut().for_each(|block| how(block, &mut judge));
        fused
    }

    /// Gives each cluster its best tiling, and a name of its own.
    pub fn tile(&mut self, fused: Fused) -> Result<Tiled, Diagnostic> {
        let clusters: Vec<_> = fused.blocks.iter().flat_map(Fusion::clusters).collect();
        let (room, effort) = (self.setting.room, Effort::Quick);
        let requests = clusters.iter().map(|cluster| Request { cluster, room, effort }).collect();
        let found =
            self.searches.all(requests, &fused.program, &Residents::new(), &Pins::default());
        let (mut layers, mut uses) = (Vec::new(), FxHashMap::<String, usize>::default());
        for (cluster, found) in clusters.into_iter().zip(found) {
            let origin = &cluster.principal().origin;
            let found = found.map_err(|why| {
                let why = Obstacle::from(why).describe(&fused.program);
                origin.error(&format!("cannot be tiled: {why}"))
            })?;
            let mut layer = found.into_layer(origin.name.to_string(), cluster, room);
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
        let effort = |layer: &Layer| {
            let Estimate { cycles, busy, .. } = layer.kernel.estimate();
            match layer.score() >= MAJOR_SHARE * total {
                true => Some(Effort::Thorough),
                false if busy.of(Unit::Matrix) >= SATURATED * cycles => None,
                false => Some(Effort::Careful),
            }
        };
        let (chosen, requests): (Vec<_>, _) = (layers.iter().enumerate())
            .filter_map(|(at, layer)| Some((at, Request::again(layer, effort(layer)?))))
            .unzip();
        let found = self.searches.all(requests, &fused.program, residents, &Pins::default());
        for (at, found) in chosen.into_iter().zip(found) {
            let refined = found.map(|it| it.in_place_of(&layers[at]));
            if let Some(better) = refined.ok().filter(|it| it.score() < layers[at].score()) {
                layers[at] = better;
            }
        }
        tiled
    }

    /// A layer again, after its cluster, its arrays or its room has changed.
    pub(super) fn retile(
        &mut self,
        layer: &Layer,
        program: &Program,
        residents: &Residents,
        pins: &Pins,
        effort: Effort,
    ) -> Result<Layer, Infeasible> {
        let requests = vec![Request::again(layer, effort)];
        let found = self.searches.all(requests, program, residents, pins).remove(0)?;
        Ok(found.in_place_of(layer))
    }
}
