//! Searches for the fastest plan whose outputs stay within an error budget.

use fastrand::Rng;
use tensim_diag::Diagnostic;
use tensim_isa::Machine;

use super::error::{has_scale, worst};
use super::model::{Group, groups, promising};
use super::path::Path;
use super::{
    Baseline, Bench, BudgetReport, Candidate, HeatMap, Measured, ProductPrecision, Sample, live,
};
use crate::array::Program;
use crate::precision::site::Site;
use crate::precision::{
    Choice, Formats, Peaks, Plan, Precision, Tensors, apply, overflowing_constants,
};

/// The share of the budget that the tuning inputs may use. The rest is for other inputs.
const MARGIN: f64 = 0.8;
/// The share of that for a plan that treats several products differently. It leans on how little
/// some of them mattered on the tuning inputs, and can err twice as much on others.
const FITTED: f64 = 0.4;
/// How many plans may fail on held-out inputs before the source's precision is kept.
const ATTEMPTS: u64 = 4;
/// Stands in for an infinite error, which would make every way of a group look alike.
const HUGE_ERROR: f64 = 1e10;

/// A plan, its cycles, and its error on the worst of some samples.
#[derive(Clone)]
struct Trial {
    plan: Plan,
    cycles: u64,
    error: f64,
}

/// A sample, with the source's outputs.
type Reference = (Sample, Tensors);

struct Search<'a, B: Bench> {
    program: &'a Program,
    /// The same, with its attentions written out.
    plain: &'a Program,
    bench: &'a B,
    source: B::Built,
    tuning: Vec<Reference>,
    /// All that were run on the tuning inputs. The source's own comes first.
    trials: Vec<Trial>,
}

/// `max_error` is that of each output, relative and in the Frobenius norm. Neither count of
/// samples is 0.
pub fn within_budget<B: Bench>(
    program: &Program,
    machine: &Machine,
    max_error: f64,
    [tuning_samples, held_out_samples]: [u64; 2],
    bench: &B,
) -> Result<(Plan, BudgetReport), B::Error> {
    let [program, plain] = &live(program, bench)?;
    let source = bench.build(program)?;
    let mut search = Search { program, plain, bench, source, tuning: vec![], trials: vec![] };
    search.tuning = search.references((0..tuning_samples).map(Sample::Tuning))?;
    search.attempt(Plan::default())?;
    let groups = search.groups(machine)?;
    search.try_uniform(&groups)?;
    let panels = [None, Some(machine.matrix.cols as usize)];
    let paths = panels.map(|panel| Path::new(&groups, panel));
    let fitted = if groups.len() > 1 { FITTED } else { 1.0 };

    let (mut target, mut first) = (MARGIN * max_error, 0);
    loop {
        paths.iter().try_for_each(|path| search.bisect(path, fitted * target))?;
        let limit = |plan: &Plan| if plan.products.is_empty() { target } else { fitted * target };
        let is_patient = first < ATTEMPTS * held_out_samples;
        let passing =
            search.trials.iter().filter(|trial| is_patient && trial.error <= limit(&trial.plan));
        let best = passing.min_by_key(|trial| trial.cycles).unwrap_or(&search.trials[0]).clone();
        let samples = (first..first + held_out_samples).map(Sample::HeldOut);
        let held_out = search.references(samples)?;
        let (checked, heat_map) = search.judge(&best.plan, &held_out)?;
        if checked.error <= max_error {
            let random = shuffled(&best.plan, &groups).map(|plan| search.judge(&plan, &held_out));
            let random = random.transpose()?.map(|(trial, _)| trial);
            let report = BudgetReport {
                max_error,
                lowered: best.plan != Plan::default(),
                source_cycles: search.trials[0].cycles,
                cycles: best.cycles,
                tuning_error: best.error,
                held_out_error: checked.error,
                uniform: search.fastest_uniform(max_error).map(|it| it.beside(&best)),
                random: random.map(|it| Baseline { cycles: it.cycles, held_out_error: it.error }),
                curve: search.curve().map(|trial| trial.beside(&best)).collect(),
                products: groups.iter().map(|group| describe(group, &best.plan)).collect(),
                heat_map,
            };
            return Ok((best.plan, report));
        }
        // Those inputs have now had a say in the choice, so the next check takes others.
        target = best.error * (MARGIN * max_error / checked.error).max(0.5);
        first += held_out_samples;
    }
}

impl<B: Bench> Search<'_, B> {
    fn references(
        &self,
        samples: impl Iterator<Item = Sample>,
    ) -> Result<Vec<Reference>, B::Error> {
        let run = |sample| Ok((sample, self.bench.run(&self.source, sample)?.outputs));
        let references: Vec<_> = samples.map(run).collect::<Result<_, B::Error>>()?;
        if references.iter().any(|(_, outputs)| has_scale(outputs)) {
            return Ok(references);
        }
        let error = Diagnostic::error("every output is zero, infinite or NaN on these inputs")
            .help("a relative error says nothing there: give inputs like those that you will run");
        Err(self.bench.error(error))
    }

    /// Runs a plan on each sample, and maps the errors of the worst.
    fn judge(&self, plan: &Plan, references: &[Reference]) -> Result<(Trial, HeatMap), B::Error> {
        let lowered = apply(self.program, plan).map_err(|why| self.bench.error(why))?;
        let built = self.bench.build(&lowered)?;
        let spoils_constants = !overflowing_constants(self.program, &lowered, plan).is_empty();
        let mut trial = Trial { plan: plan.clone(), cycles: 0, error: 0.0 };
        let mut heat_map = HeatMap::default();
        for (sample, exact) in references {
            let Measured { outputs, cycles, overflowed } = self.bench.run(&built, *sample)?;
            // Running a plan that overflows fails, however well the outputs hide it.
            let fails = overflowed || spoils_constants;
            let error = if fails { f64::INFINITY } else { worst(&outputs, exact).1 };
            if error >= trial.error {
                (trial.cycles, trial.error) = (cycles, error);
                heat_map = HeatMap::of_errors(&outputs, exact);
            }
        }
        Ok((trial, heat_map))
    }

    /// The error of a plan on the tuning inputs.
    fn attempt(&mut self, plan: Plan) -> Result<f64, B::Error> {
        let plan = self.plainest(plan);
        if let Some(trial) = self.trials.iter().find(|trial| trial.plan == plan) {
            return Ok(trial.error);
        }
        let (trial, _) = self.judge(&plan, &self.tuning)?;
        self.trials.push(trial.clone());
        Ok(trial.error)
    }

    /// A plan that gives all its products one precision is that uniform plan.
    fn plainest(&self, plan: Plan) -> Plan {
        let Some(first) = plan.products.values().next() else { return plan };
        let is_uniform = plan.products.values().all(|it| *it == Choice::from(first.formats()));
        if is_uniform { Plan::uniform(first.formats()) } else { plan }
    }

    /// Every precision, and those mixes with narrow or sparse weights that no other promises to beat.
    fn try_uniform(&mut self, groups: &[Group]) -> Result<(), B::Error> {
        let precisions = Precision::ALL.iter().copied().map(Formats::from);
        for formats in precisions.chain(promising(groups)) {
            let effects: Result<Vec<_>, _> =
                Site::all(self.plain).map(|site| site.effective(formats)).collect();
            if effects.is_ok_and(|effects| effects.iter().any(|it| !it.is_empty())) {
                self.attempt(Plan::uniform(formats))?;
            }
        }
        Ok(())
    }

    /// One run shows every operand, and one for each group how its errors reach the outputs.
    fn groups(&self, machine: &Machine) -> Result<Vec<Group>, B::Error> {
        let peaks = Peaks::of(self.plain, &Plan::default());
        let outputs =
            self.bench.run(&self.bench.build(&peaks.program)?, Sample::Tuning(0))?.outputs;
        let mut groups = groups(self.plain, &peaks, &outputs, machine, self.bench.arguments());
        drop(outputs);
        for group in &mut groups {
            let Some((formats, loss)) = group.telling() else { continue };
            let products = [(group.array.clone(), formats.into())].into();
            let (alone, _) =
                self.judge(&Plan { products, ..Plan::default() }, &self.tuning[..1])?;
            // A group that seems not to matter keeps its ways in order, for inputs where it does.
            let error = alone.error.clamp(f64::EPSILON, HUGE_ERROR);
            group.gain = error * error / loss;
        }
        Ok(groups)
    }

    /// Tries the plans on the way to the first of `path` that keeps to `target`.
    fn bisect(&mut self, path: &Path, target: f64) -> Result<(), B::Error> {
        let mut open = 0..path.steps() + 1;
        while !open.is_empty() {
            let middle = open.start.midpoint(open.end);
            match self.attempt(path.plan(middle))? <= target {
                true => open.end = middle,
                false => open.start = middle + 1,
            }
        }
        Ok(())
    }

    fn fastest_uniform(&self, max_error: f64) -> Option<&Trial> {
        let uniform = self.trials.iter().filter(|trial| trial.plan.products.is_empty());
        uniform.filter(|trial| trial.error <= max_error).min_by_key(|trial| trial.cycles)
    }

    fn curve(&self) -> impl Iterator<Item = &Trial> {
        let mut trials: Vec<_> = self.trials.iter().collect();
        trials.sort_by_key(|trial| trial.cycles);
        let mut least = f64::INFINITY;
        trials.into_iter().filter(move |trial| {
            let is_best = trial.error < least;
            least = least.min(trial.error);
            is_best || trial.plan.products.is_empty()
        })
    }
}

impl Trial {
    fn beside(&self, chosen: &Self) -> Candidate {
        let name = match self.plan.products.is_empty() {
            true => self.plan.formats.to_string(),
            false => "mixed".into(),
        };
        let Self { cycles, error, .. } = *self;
        Candidate { name, cycles, error, chosen: self.plan == chosen.plan }
    }
}

/// The plan with its promoted columns drawn at random. If it has none, its precisions are dealt
/// out at random among the groups that can take each other's.
fn shuffled(plan: &Plan, groups: &[Group]) -> Option<Plan> {
    let (mut random, mut rng) = (plan.clone(), Rng::with_seed(0));
    if plan.products.values().any(|choice| !choice.columns.is_empty()) {
        for group in groups {
            let columns = &mut random.products.get_mut(&group.array)?.columns;
            *columns = rng.choose_multiple(0..group.columns.len() as u64, columns.len());
        }
        return Some(random);
    }
    let mut dealt: Vec<_> = groups.iter().map(|group| plan.formats_of(&group.array)).collect();
    if dealt.iter().all(|&precision| precision == dealt[0]) {
        return None;
    }
    for last in 1..dealt.len() {
        let other = rng.u64(..=last as u64) as usize;
        if groups[last].takes(dealt[other]) && groups[other].takes(dealt[last]) {
            dealt.swap(last, other);
        }
    }
    let choices = groups.iter().zip(dealt).map(|(it, dealt)| (it.array.clone(), dealt.into()));
    random.products.extend(choices);
    Some(random)
}

fn describe(group: &Group, plan: &Plan) -> ProductPrecision {
    let (listed, Formats { precision, weights, sparsity, .. }) =
        (plan.products.get(&group.array), plan.formats_of(&group.array));
    ProductPrecision {
        array: group.array.clone(),
        layer: group.layer.clone(),
        precision,
        weights,
        sparsity,
        promote_to: listed.and_then(|choice| choice.promote_to),
        promoted_columns: listed.map_or(0, |choice| choice.columns.len() as u64),
    }
}
