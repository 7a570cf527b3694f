//! What is wrong with a sweep as a whole, and so an error rather than a row.

use std::collections::BTreeSet;

use tensim_diag::nearest;
use tensim_isa::machine::DECIDING_KEYS;
use tensim_library::{Argument, Diagnostic, Error, Formats, Plan, Result};

use super::axis::{Axis, Target, refuse, whole_number};
use super::workload::Import;
use super::{MAX_POINTS, Point, Spec, Sweep};

/// The checks that need no file.
pub(super) fn spec(spec: &Spec) -> Result<()> {
    spec.limits.check()?;
    let lengths = spec.axes.iter().map(|axis| axis.values().len());
    match lengths.fold(spec.workloads.len(), usize::saturating_mul) {
        0 => return Err(Error::input("a sweep needs a workload")),
        1..=MAX_POINTS => {}
        _ => return Err(Error::input(format!("the sweep has more than {MAX_POINTS} points"))),
    }
    for (index, workload) in spec.workloads.iter().enumerate() {
        if spec.workloads[..index].iter().any(|other| other.path == workload.path) {
            return Err(Error::input(format!("{} is given twice", workload.path.display())));
        }
    }
    let spelling =
        |text: &String| spec.machine.inner.check_spelling(text).map_err(Error::unlocated);
    spec.set.iter().try_for_each(spelling)?;
    for (index, axis) in spec.axes.iter().enumerate() {
        if spec.axes[..index].iter().any(|other| other.clashes(axis)) {
            return Err(refuse(axis.key(), "it is varied twice; give all its values in one list"));
        }
        match axis.target {
            Target::Machine => axis
                .values()
                .iter()
                .try_for_each(|value| spelling(&format!("{}={value}", axis.key())))?,
            Target::Format => {
                let (key, given) = (axis.key(), spec.compile.plan.as_ref().map(Plan::formats));
                if given
                    .is_some_and(|it| it.is_none_or(|it| it.entries().any(|(own, _)| own == key)))
                {
                    return Err(refuse(key, format!("`--{key}` or `--plan` fixes it")));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// Refuses a machine key that is set or varied, but has an effect at no point.
pub(super) fn effects(sweep: &Sweep) -> Result<()> {
    let decides = |axis: &Axis| DECIDING_KEYS.iter().any(|key| key.starts_with(axis.key()));
    let points = (0..sweep.points_each()).map(|index| sweep.point(index));
    // The other axes have no say in that, so each stays at one end.
    let at_ends = |point: &Point| {
        let mut others = sweep.axes().iter().zip(&point.choices).filter(|(axis, _)| !decides(axis));
        others.clone().all(|(_, &choice)| choice == 0)
            || others.all(|(axis, &choice)| choice + 1 == axis.values().len())
    };
    let base = &sweep.spec.machine.inner;
    let machines = points.filter(at_ends).flat_map(|it| base.assign(&sweep.overrides(&it)));
    let everywhere = machines.map(|(_, idle)| idle).reduce(|so_far, here| {
        so_far.into_iter().zip(here).map(|(first, again)| again.and(first)).collect()
    });
    everywhere.into_iter().flatten().flatten().next().map(Error::unlocated).map_or(Ok(()), Err)
}

/// Imports each workload, and tries the options on it. Returns the warnings.
pub(super) fn workloads(sweep: &Sweep) -> Result<Vec<Diagnostic>> {
    let mut warnings = sweep.spec.machine.warnings().to_vec();
    let samples: Vec<_> = (0..sweep.workloads.len()).map(|index| sample(sweep, index)).collect();
    let imports: Vec<_> = samples.iter().map(|point| sweep.import(point)).collect();
    // A misspelt name often leaves the right one without a value, so it is reported first.
    names(sweep, &imports)?;
    for import in imports {
        let source = import.source.clone()?;
        source.check(&sweep.spec.compile)?;
        if sweep.axes().iter().any(|axis| axis.target == Target::Format) {
            source.array()?;
        }
        warnings.extend_from_slice(source.warnings());
    }
    macros(sweep, &samples)?;
    arguments(sweep, &samples)?;
    inputs(sweep, &samples)?;
    Ok(warnings)
}

/// Refuses a tensor that contradicts any point, or that no workload reads.
fn inputs(sweep: &Sweep, samples: &[Point]) -> Result<()> {
    let inputs = &sweep.spec.import.inputs;
    if inputs.is_empty() {
        return Ok(());
    }
    let source = |point: &Point| sweep.import(point).source.as_ref().ok();
    let (offers, mut seen) = (inputs.open()?, BTreeSet::new());
    for point in (0..sweep.points()).map(|index| sweep.point(index)) {
        if seen.insert((point.workload, sweep.define_set(&point))) {
            source(&point).map_or(Ok(()), |source| offers.check_agreement(source))?;
        }
    }
    offers.check_use(&Vec::from_iter(samples.iter().filter_map(source)))
}

/// Refuses an argument that a workload lacks a value for, and a value that is for no workload.
/// One outside its range makes an infeasible point, since a range may depend on a `-D`.
fn arguments(sweep: &Sweep, samples: &[Point]) -> Result<()> {
    let given = &sweep.spec.run.arguments;
    for (index, (name, _)) in given.iter().enumerate() {
        if given[..index].iter().any(|(other, _)| other == name) {
            return Err(Error::input(format!("argument `{name}` was given twice")));
        } else if !samples.iter().any(|point| sweep.import(point).has_argument(name)) {
            return Err(Error::input(format!("no workload has the argument `{name}`")));
        }
    }
    for point in samples {
        for Argument { name, range, .. } in sweep.import(point).arguments() {
            if let Some(axis) = sweep.axes().iter().find(|axis| axis.defines(name)) {
                axis.values().iter().try_for_each(|text| whole_number(name, text).map(drop))?;
            } else if sweep.argument(name, point)?.is_none() {
                let workload = &sweep.workloads[point.workload].name;
                return Err(Error::advising(
                    format!("argument `{name}` (in {range:?}) of {workload} was not given"),
                    format!("give it with `--arg {name}=N`, or vary it"),
                ));
            }
        }
    }
    Ok(())
}

/// A workload's first point at which it can be imported, or else its first.
fn sample(sweep: &Sweep, workload: usize) -> Point {
    let first = workload * sweep.points_each();
    let mut points = (first..first + sweep.points_each()).map(|index| sweep.point(index));
    points.find(|point| sweep.import(point).source.is_ok()).unwrap_or_else(|| sweep.point(first))
}

/// Refuses a `-D` name that no workload has.
fn names(sweep: &Sweep, imports: &[&Import]) -> Result<()> {
    let lacks = |import: &Import, name: &str| {
        let is_varied = sweep.axes().iter().any(|axis| axis.defines(name));
        import.foreign.iter().any(|(other, _)| other == name)
            && !(is_varied && import.has_argument(name))
    };
    let mut foreign = imports[0].foreign.iter();
    let unknown = foreign.find(|(name, _)| imports.iter().all(|import| lacks(import, name)));
    match unknown {
        Some((name, error)) if sweep.axes().iter().any(|axis| axis.key() == name) => {
            Err(unknown_key(name).followed_by(error.clone()))
        }
        Some((_, error)) => Err(error.clone()),
        None => Ok(()),
    }
}

/// C takes any macro, so there a name is misspelt if the file lacks it and no value of it matters.
fn macros(sweep: &Sweep, samples: &[Point]) -> Result<()> {
    for (index, axis) in sweep.axes().iter().enumerate() {
        let Target::Define(name) = &axis.target else { continue };
        let takes = |sample: &Point| {
            let (workload, import) = (&sweep.workloads[sample.workload], sweep.import(sample));
            let changes = |choice| {
                let mut point = sample.clone();
                point.choices[index] = choice;
                sweep.import(&point).hash != import.hash
            };
            let choices = axis.values().len();
            match workload.kind.is_c() {
                true => workload.mentions(name) || choices == 1 || (0..choices).any(changes),
                false => {
                    import.has_argument(name)
                        || import.foreign.iter().all(|(other, _)| other != name)
                }
            }
        };
        if !samples.iter().any(takes) {
            return Err(unknown_key(axis.key()));
        }
    }
    Ok(())
}

fn unknown_key(key: &str) -> Error {
    let message =
        format!("cannot vary `{key}`: it is no machine key, and no workload has it for `-D`");
    let help = match nearest(key, ["clock", "cores", "process"].into_iter().chain(Formats::KEYS)) {
        Some(known) => format!("did you mean `{known}`?"),
        None => "`tensim machines typical` shows the keys, as in `nbin.size`".into(),
    };
    Error::advising(message, help)
}
