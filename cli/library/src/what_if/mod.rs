//! Advice that is measured: the same run on machines with one or two resources doubled.
//!
//! There are more resources and pairs than the [`BUDGET`] allows, so reports decide which are worth a trial.
//! Such estimates only choose the rows. Every figure in a row comes from its own run.

mod resource;

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use tensim_isa::Instr;
use tensim_sim::report::format::share;
use tensim_sim::report::{FailedTrial, Report, Trial};

use self::resource::Resource;
use crate::program::Aids;
use crate::run::NamedTensor;
use crate::{ErrorKind, Inputs, Machine, Program, Result, Run, RunOptions};

/// What the trials of one table may cost the host, in runs for timing. It leaves a margin, so that
/// the whole command takes no longer than a dozen.
const BUDGET: f64 = 10.0;
/// The part of it that single resources may take. Pairs get the rest.
const FOR_SINGLES: f64 = 6.5;
/// What a trial with more cores costs, as the tile search must also share each layer out.
const WITH_MORE_CORES: f64 = 1.5;
/// A doubling that cannot save this share of a run is not tried.
const NEGLIGIBLE: f64 = 0.01;
/// Trials share little more than the plans of one compilation.
const SHARED_BYTES: usize = 32 << 20;

/// Hears how many trials are done, and of how many at most.
pub type Listener<'a> = &'a (dyn Fn(usize, usize) + Sync);

impl Program {
    /// [Runs](Program::run) the program, and then times it on ten machines at most, each with one or
    /// two resources doubled. They are in [`Report::what_if`](crate::Report::what_if).
    ///
    /// If the program was compiled for `machine`, it is compiled again for each of them.
    pub fn what_if(&self, machine: &Machine, inputs: &Inputs, options: &RunOptions) -> Result<Run> {
        let offers = inputs.open()?;
        let program = self.with_all_initializers(&offers)?;
        let values = offers.values(&program, options)?;
        let mut run = program.run_cancellably(machine, values.as_deref(), None, options)?;
        program.add_what_if(&mut run, machine, values.as_deref(), options, &|_, _| {})?;
        Ok(run)
    }

    /// Adds the table to a `run` that was made with the other arguments.
    #[doc(hidden)]
    pub fn add_what_if(
        &self,
        run: &mut Run,
        machine: &Machine,
        values: Option<&[NamedTensor]>,
        options: &RunOptions,
        listener: Listener,
    ) -> Result<()> {
        let report = &mut run.report.0;
        let is_target = self.recipe.as_ref().is_some_and(|it| it.machine.inner == machine.inner);
        let RunOptions { arguments, full_timing, max_instructions, cancel, .. } = options.clone();
        let study = Study {
            program: self,
            machine,
            values,
            options: RunOptions {
                arguments,
                full_timing,
                max_instructions,
                cancel,
                ..RunOptions::default()
            },
            recompiles: is_target && self.source.needs_compiling(),
            aids: Aids::sharing(SHARED_BYTES),
            base: report,
            done: AtomicUsize::new(0),
            listener,
        };
        let (mut trials, mut failed) = (vec![], vec![]);
        for Outcome { set, report: changed, .. } in study.outcomes()? {
            match changed {
                Ok(changed) => trials.push(Trial::new(set, &changed, report)),
                Err(reason) => failed.push(FailedTrial::new(set, reason)),
            }
        }
        trials.sort_by(|a, b| a.cycles.cmp(&b.cycles).then(a.area_mm2.total_cmp(&b.area_mm2)));
        (report.what_if, report.what_if_failed) = (Some(trials), failed);
        Ok(())
    }

    fn has(&self, wanted: impl Fn(&Instr) -> bool) -> bool {
        self.code().code.iter().any(wanted)
    }
}

/// A run, and all that it takes to make it again on another machine.
struct Study<'a> {
    program: &'a Program,
    machine: &'a Machine,
    values: Option<&'a [NamedTensor]>,
    options: RunOptions,
    recompiles: bool,
    aids: Aids,
    base: &'a Report,
    done: AtomicUsize,
    listener: Listener<'a>,
}

/// What came of doubling some resources.
struct Outcome {
    doubled: Vec<Resource>,
    set: Vec<String>,
    report: Result<Report, String>,
}

fn cost(doubled: &[Resource]) -> f64 {
    if doubled.contains(&Resource::Cores) { WITH_MORE_CORES } else { 1.0 }
}

impl Study<'_> {
    /// The single resources, and then the pairs. Neither depends on the number of threads.
    fn outcomes(&self) -> Result<Vec<Outcome>> {
        let resources = Vec::from_iter(Resource::ALL.into_iter().filter(|&it| self.can_use(it)));
        let singles = resources.iter().map(|&it| (vec![it], it.promise(self.base)));
        let singles = singles.filter(|&(_, promise)| promise >= NEGLIGIBLE);
        let mut outcomes = self.try_best(singles.collect(), FOR_SINGLES)?;
        let spent: f64 = outcomes.iter().map(|it| cost(&it.doubled)).sum();
        outcomes.extend(self.try_best(self.pairs(&resources, &outcomes), BUDGET - spent)?);
        Ok(outcomes)
    }

    /// Whether the machine has it, and the program would notice more of it.
    fn can_use(&self, resource: Resource) -> bool {
        let adapts = match resource {
            Resource::Capacity => self.recompiles,
            // Without `core.count`, the new cores would repeat the others' work, or run past its end.
            Resource::Cores if !self.recompiles => {
                self.program.code().needs.cores.is_none()
                    && self.program.has(|it| matches!(it, Instr::CoreCount { .. }))
            }
            _ => true,
        };
        adapts && !resource.doubled(self.base).is_empty()
    }

    /// Each measured resource with each other one, and the share of the run that they may save.
    ///
    /// The second is judged by the run in which the first is doubled, as well as by what it saved
    /// alone. So a matrix unit and a DRAM that are both saturated make a pair, though neither helps alone.
    fn pairs(&self, resources: &[Resource], singles: &[Outcome]) -> Vec<(Vec<Resource>, f64)> {
        let alone = |it: Resource| singles.iter().find(|single| single.doubled == [it]);
        let saved = |report: &Report| 1.0 - share(report.cycles, self.base.cycles);
        let hope = |first, second: Resource| {
            let after = alone(first)?.report.as_ref().ok()?;
            let promise = Some(second.promise(after)).filter(|&it| it >= NEGLIGIBLE)?;
            let saved_alone = match alone(second) {
                Some(single) => saved(single.report.as_ref().ok()?),
                None => 0.0,
            };
            // Compiling again can relieve what is in the way, so that only halves the hope.
            let further = promise.midpoint(saved_alone) * second.headroom(after).midpoint(1.0);
            Some(1.0 - (1.0 - saved(after)) * (1.0 - further))
        };
        let mut pairs = vec![];
        for (index, &a) in resources.iter().enumerate() {
            for &b in &resources[index + 1..] {
                let best = hope(a, b).into_iter().chain(hope(b, a)).reduce(f64::max);
                pairs.extend(best.map(|hope| (vec![a, b], hope)));
            }
        }
        pairs
    }

    /// Tries the candidates with the highest scores that the `budget` can pay for.
    fn try_best(
        &self,
        mut candidates: Vec<(Vec<Resource>, f64)>,
        mut budget: f64,
    ) -> Result<Vec<Outcome>> {
        candidates.sort_by(|a, b| b.1.total_cmp(&a.1));
        candidates.retain(|(doubled, _)| {
            let is_affordable = cost(doubled) <= budget;
            budget -= if is_affordable { cost(doubled) } else { 0.0 };
            is_affordable
        });
        candidates.into_par_iter().with_max_len(1).map(|(doubled, _)| self.trial(doubled)).collect()
    }

    /// It fails only if it is cancelled.
    fn trial(&self, doubled: Vec<Resource>) -> Result<Outcome> {
        let set = Vec::from_iter(doubled.iter().flat_map(|it| it.doubled(self.base)));
        let report = match self.time(&set) {
            Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
            report => report.map_err(|error| error.diagnostics()[0].message().into()),
        };
        (self.listener)(self.done.fetch_add(1, Ordering::Relaxed) + 1, BUDGET as usize);
        Ok(Outcome { doubled, set, report })
    }

    fn time(&self, set: &[String]) -> Result<Report> {
        let machine = &self.machine.with(set)?;
        let program = match self.recompiles {
            true => self.program.retargeted(machine, self.aids.clone())?,
            false => self.program.clone(),
        };
        let run = |values| program.run_cancellably(machine, values, None, &self.options);
        // Races are found only with values, and only the compiler's own sharing is sure to have none.
        let [before, after] = [(self.program, self.machine), (&program, machine)]
            .map(|(program, machine)| program.code().needs.cores_on(&machine.inner));
        let may_race = after != before && !program.source.has_oracle();
        let run = match run(self.values.filter(|_| may_race)) {
            // The path through a program that loads scalars may depend on them.
            Err(error) if error.kind() == ErrorKind::Input && !may_race && self.loads_values() => {
                run(self.values)
            }
            run => run,
        };
        Ok(run?.report.0)
    }

    fn loads_values(&self) -> bool {
        self.values.is_some() && self.program.has(|it| matches!(it, Instr::Load { .. }))
    }
}
