//! The compiler's stages, in order. Each takes a value and returns one, which can be verified and
//! printed.

use std::fmt::Display;
use std::time::Instant;

use tensim_diag::{Diagnostic, Sources};
use tensim_isa::Machine;

use crate::array::{self, normalise::normalise, prune::prune, zeros::spell_zeros};
use crate::array::{expand_attention, forward::forward_copies, inplace::lay_in_place};
use crate::array::{
    group_by_expert, shuffle::gather_shuffles, strip::strip_mine, workload::workload,
};
use crate::fusion::{Fused, Fusion};
use crate::tile::{self, Tiled, Tiler};
use crate::{Compiled, Options, Pass, back, tensor};

/// The name of every stage, in order.
pub const STAGES: [&str; 21] = [
    "inplace",
    "attention",
    "zeros",
    "normalise",
    "prune",
    "experts",
    "shuffles",
    "strips",
    "dependences",
    "fuse-contraction",
    "fuse-locality",
    "fuse-greedy",
    "tile",
    "layout",
    "residents",
    "refine",
    "pin",
    "lower",
    "rle",
    "place",
    "emit",
];

/// Compiles a valid program. `sources` has the files that its spans point into.
pub fn compile(
    program: &array::Program,
    sources: &Sources,
    machine: &Machine,
    options: &Options,
) -> Result<Compiled, Diagnostic> {
    Job { sources, machine, options }.compile(program)
}

/// Verifies and compiles a program that was written in the tensor IR. The stages of the result
/// that come before it are empty.
pub fn compile_tensor(
    program: tensor::Program,
    sources: &Sources,
    machine: &Machine,
    options: &Options,
) -> Result<Compiled, Vec<Diagnostic>> {
    if let Err(errors) = tensor::verify(&program, machine) {
        let declared = tensor::verify_declarations(&program).ok();
        let misfit = declared.and_then(|()| back::isa::place(program, machine, false).err());
        return Err(errors.into_iter().chain(misfit).collect());
    }
    Ok(Job { sources, machine, options }.finish(Tiled::default(), program)?)
}

#[derive(Clone, Copy)]
struct Job<'a> {
    sources: &'a Sources,
    machine: &'a Machine,
    options: &'a Options,
}

type Outcome<T> = Result<T, Diagnostic>;

impl Job<'_> {
    /// `pad`, `pipeline` and the hoisting of loads are no stages of their own: they widen the tile
    /// search, which weighs them together.
    fn compile(self, source: &array::Program) -> Outcome<Compiled> {
        use Pass::{Contract, Fuse, Layout};
        let Self { sources, machine, options } = self;
        let tiler = &mut Tiler::new(machine, options);

        let it = self.pass("inplace", &[Pass::Inplace], source.clone(), lay_in_place)?;
        let it = forward_copies(it);
        // The lower bound is the source's, so it is taken before any choice that the machine sways.
        let workload = Some(workload(&prune(normalise(spell_zeros(it.clone()))?)));
        // An attention that is written out leaves statements for all the passes that follow.
        let fuses = options.runs(Fuse) && options.runs(Contract);
        let it = self.stage("attention", || {
            expand_attention(it, &mut |program, it| !(fuses && tiler.prefers_kernel(program, it)))
        })?;
        let it = self.stage("zeros", || Ok(spell_zeros(it)))?;
        // Windows are tightened first, so that pruning sees which rows they read.
        let it = self.stage("normalise", || normalise(it))?;
        let it = self.stage("prune", || Ok(prune(it)))?;
        let it =
            self.pass("experts", &[Pass::Rle], it, |it| prune(group_by_expert(it, machine)))?;
        let it = self.pass("shuffles", &[Fuse, Contract], it, |it| prune(gather_shuffles(it)))?;
        let it = self.pass("strips", &[Fuse, Contract], it, |it| {
            strip_mine(it, machine, &mut |it| tiler.cost(it))
        })?;
        let it = self.stage("dependences", || Ok(Fused::new(it, options.runs(Contract))))?;
        // Contraction has first claim: a merge for locality can stand in the way of one for it.
        let it = self.pass("fuse-contraction", &[Fuse, Contract], it, |it| {
            tiler.fuse(it, Fusion::for_contraction)
        })?;
        let it =
            self.pass("fuse-locality", &[Fuse], it, |it| tiler.fuse(it, Fusion::for_locality))?;
        let it = self.pass("fuse-greedy", &[Fuse], it, |it| tiler.fuse(it, Fusion::greedily))?;
        let it = self.stage("tile", || tiler.tile(it))?;
        // These two tile again the layers that they touch, and keep a change only if it pays.
        let it = self.pass("layout", &[Layout], it, |it| tile::choose_layouts(it, tiler))?;
        let pins = options.schedule.as_ref().map(|schedule| (schedule, it.clone()));
        let it =
            self.pass("residents", &[Fuse, Contract], it, |it| tile::keep_on_chip(it, tiler))?;
        // So far, quick searches have compared many layers. Those that are left get a harder one.
        let mut it = self.stage("refine", || Ok(tiler.refine(it)))?;
        // Pins come last, so that a schedule as it was emitted gives the same program again.
        if let Some((schedule, roomier)) = pins {
            it = self.stage("pin", || schedule.apply(it, roomier, tiler, sources))?;
        }
        let tensor =
            self.stage("lower", || Ok(tensor::Program { workload, ..tile::lower(&it) }))?;
        self.finish(it, tensor)
    }

    /// What a program in the tensor IR goes through, whoever wrote it.
    fn finish(self, tiled: Tiled, it: tensor::Program) -> Outcome<Compiled> {
        let Self { sources, machine, options } = self;
        // Before buffers share addresses, a write to one cannot disturb another.
        let it = self.pass("rle", &[Pass::Rle], it, |it| {
            tensor::remove_redundant_loads(it, options.alias)
        })?;
        let stagger = options.runs(Pass::Layout);
        let place = |it| back::isa::place(it, machine, stagger);
        let tensor = self.stage("place", || match options.may_drop_symbols {
            true => place(it.clone()).or_else(|_| place(tensor::without_symbols(it))),
            false => place(it),
        })?;
        let program = self.stage("emit", || back::isa::emit(&tensor, sources, machine))?;
        Ok(Compiled { program, tensor, tiled })
    }

    /// A stage that is skipped unless all of `passes` run.
    fn pass<T: Ir>(
        self,
        name: &'static str,
        passes: &[Pass],
        input: T,
        run: impl FnOnce(T) -> T,
    ) -> Outcome<T> {
        let runs = passes.iter().all(|&pass| self.options.runs(pass));
        if runs { self.stage(name, || Ok(run(input))) } else { Ok(input) }
    }

    fn stage<T: Ir>(self, name: &'static str, run: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        let start = Instant::now();
        let result = run()?;
        if let Some(observer) = &self.options.observer {
            observer.stage(name, start.elapsed(), &result);
        }
        if self.options.verify || cfg!(debug_assertions) {
            result.verify(self.machine).map_err(|fault| {
                Diagnostic::error(format!("the compiler's stage `{name}` went wrong: {fault}"))
            })?;
        }
        Ok(result)
    }
}

/// What a stage returns.
trait Ir: Display {
    fn verify(&self, machine: &Machine) -> Result<(), String>;
}

impl Ir for array::Program {
    fn verify(&self, _: &Machine) -> Result<(), String> {
        array::verify(self).map_err(|error| error.to_string())
    }
}

impl Ir for Fused {
    fn verify(&self, _: &Machine) -> Result<(), String> {
        self.verify()
    }
}

impl Ir for Tiled {
    fn verify(&self, machine: &Machine) -> Result<(), String> {
        self.verify(machine)
    }
}

impl Ir for tensor::Program {
    fn verify(&self, machine: &Machine) -> Result<(), String> {
        tensor::verify(self, machine).map_err(|errors| errors[0].message.clone())
    }
}

impl Ir for tensim_isa::Program {
    fn verify(&self, _: &Machine) -> Result<(), String> {
        self.validate().map_err(|error| error.to_string())
    }
}
