//! The compiler's stages, in order.

use rustc_hash::FxHashMap;
use tensim_diag::{Diagnostic, Sources};
use tensim_isa::Machine;

use crate::array::block::{Exposure, blocks};
use crate::array::{
    self, normalise::normalise, prune::prune, workload::workload, zeros::spell_zeros,
};
use crate::fusion::{Fusion, Obstacle};
use crate::tile::{self, Layer, Residents, Tiler};
use crate::{Compiled, Options, Pass, emit, tensor};

type Stage = fn(&mut Job) -> Result<(), Diagnostic>;

/// Each stage, and the passes without which it is skipped. `pad`, `pipeline` and the hoisting of
/// loads are no stages of their own: they widen the tile search, which weighs them together.
const ARRAY_STAGES: &[(&[Pass], Stage)] = &[
    // Windows are tightened first, so that pruning sees which rows they read.
    (&[], |job| job.normalise()),
    (&[], |job| job.analyse()),
    // Contraction has first claim: a merge for locality can stand in the way of one for it.
    (&[Pass::Fuse, Pass::Contract], |job| job.fuse(Fusion::for_contraction)),
    (&[Pass::Fuse], |job| job.fuse(Fusion::for_locality)),
    (&[Pass::Fuse], |job| job.fuse(Fusion::greedily)),
    (&[], |job| job.tile()),
    // These two tile again the layers that they touch, and keep a change only if it pays.
    (&[Pass::Layout], |job| job.choose_layouts()),
    (&[Pass::Fuse, Pass::Contract], |job| job.keep_on_chip()),
    // Pins come last, so that a schedule as it was emitted gives the same program again.
    (&[], |job| job.pin()),
    (&[], |job| job.lower()),
];

/// What a program in the tensor IR goes through, whoever wrote it.
const TENSOR_STAGES: &[(&[Pass], Stage)] = &[
    // Before buffers share addresses, a write to one cannot disturb another.
    (&[Pass::Rle], |job| job.remove_redundant_loads()),
    (&[], |job| tensor::place(&mut job.tensor, job.machine, job.options.runs(Pass::Layout))),
];

/// One compilation, as far as it has come.
pub struct Job<'a> {
    machine: &'a Machine,
    options: &'a Options,
    sources: &'a Sources,
    tiler: Tiler<'a>,
    source: array::Program,
    exposure: Exposure,
    blocks: Vec<Fusion>,
    layers: Vec<Layer>,
    /// The layers as they were with every array in DRAM, if some have since moved on chip.
    roomier: Option<Vec<Layer>>,
    residents: Residents,
    tensor: tensor::Program,
}

impl<'a> Job<'a> {
    pub fn new(sources: &'a Sources, machine: &'a Machine, options: &'a Options) -> Self {
        let tiler = Tiler::new(machine, options);
        let (source, exposure, blocks, layers, roomier, residents, tensor) = Default::default();
        Self {
            machine,
            options,
            sources,
            tiler,
            source,
            exposure,
            blocks,
            layers,
            roomier,
            residents,
            tensor,
        }
    }

    pub fn compile(mut self, source: &array::Program) -> Result<Compiled, Diagnostic> {
        self.source = source.clone();
        self.run(ARRAY_STAGES)?;
        self.finish()
    }

    pub fn compile_tensor(mut self, source: &tensor::Program) -> Result<Compiled, Diagnostic> {
        self.tensor = source.clone();
        self.finish()
    }

    fn finish(mut self) -> Result<Compiled, Diagnostic> {
        self.run(TENSOR_STAGES)?;
        let program = emit::emit(&self.tensor, self.sources, self.machine)?;
        let Self { source, blocks, layers, residents, tensor, .. } = self;
        Ok(Compiled { program, source, blocks, layers, residents, tensor })
    }

    fn run(&mut self, stages: &[(&[Pass], Stage)]) -> Result<(), Diagnostic> {
        for (passes, stage) in stages {
            if passes.iter().all(|&pass| self.options.runs(pass)) {
                stage(self)?;
            }
        }
        Ok(())
    }

    fn normalise(&mut self) -> Result<(), Diagnostic> {
        spell_zeros(&mut self.source);
        normalise(&mut self.source)
    }

    fn analyse(&mut self) -> Result<(), Diagnostic> {
        prune(&mut self.source);
        debug_assert_eq!(array::verify(&self.source).map_err(|error| error.to_string()), Ok(()));
        let (blocks, arrays) = (blocks(&self.source.body), &self.source.arrays);
        self.exposure = Exposure::of(&blocks, arrays);
        self.tensor.workload = Some(workload(&blocks, arrays));
        let contract = self.options.runs(Pass::Contract);
        let start = |block| Fusion::new(block, &self.source, &self.exposure, contract);
        self.blocks = blocks.into_iter().map(start).collect();
        Ok(())
    }

    fn fuse(
        &mut self,
        how: fn(&mut Fusion, &mut dyn crate::fusion::Judge),
    ) -> Result<(), Diagnostic> {
        self.blocks.iter_mut().for_each(|block| how(block, &mut (&mut self.tiler, &self.source)));
        Ok(())
    }

    fn tile(&mut self) -> Result<(), Diagnostic> {
        let mut uses = FxHashMap::<String, usize>::default();
        for cluster in self.blocks.iter().flat_map(Fusion::clusters) {
            let mut layer = self.tiler.layer(&cluster, &self.source).map_err(|why: Obstacle| {
                let why = why.describe(&self.source);
                cluster.principal().origin.error(&format!("cannot be tiled: {why}"))
            })?;
            let stem = layer.name.clone();
            while uses.contains_key(&layer.name) {
                let count = uses.entry(stem.clone()).and_modify(|count| *count += 1).or_default();
                layer.name = format!("{stem}#{count}");
            }
            uses.insert(layer.name.clone(), 1);
            self.layers.push(layer);
        }
        Ok(())
    }

    fn choose_layouts(&mut self) -> Result<(), Diagnostic> {
        tile::choose_layouts(&mut self.tiler, &mut self.layers, &mut self.source);
        Ok(())
    }

    fn keep_on_chip(&mut self) -> Result<(), Diagnostic> {
        self.roomier = self.options.schedule.as_ref().map(|_| self.layers.clone());
        self.residents =
            tile::keep_on_chip(&mut self.tiler, &mut self.layers, &self.source, &self.exposure);
        Ok(())
    }

    fn pin(&mut self) -> Result<(), Diagnostic> {
        let Some(schedule) = &self.options.schedule else { return Ok(()) };
        let Self { tiler, layers, source, residents, sources, .. } = self;
        match (schedule.apply(tiler, layers, source, residents, sources), self.roomier.take()) {
            // The pinned tiles may need the room that the arrays on chip have taken.
            (Err(_), Some(roomier)) => {
                (self.layers, self.residents) = (roomier, Residents::new());
                self.pin()
            }
            (outcome, _) => outcome,
        }
    }

    fn remove_redundant_loads(&mut self) -> Result<(), Diagnostic> {
        tensor::remove_redundant_loads(&mut self.tensor, self.options.alias);
        Ok(())
    }

    fn lower(&mut self) -> Result<(), Diagnostic> {
        let lowered = tile::lower(&self.layers, &self.source, &self.exposure, &self.residents);
        self.tensor = tensor::Program { workload: self.tensor.workload.take(), ..lowered };
        Ok(())
    }
}
