//! Sweeps: every workload at every combination of some keys' values.
//!
//! A [`Sweep`] numbers the points and turns any one into a [`Row`]. A [`Table`] takes the rows in
//! any order, from this process or another, and saves them.

mod axis;
mod check;
mod columns;
mod html;
mod journal;
mod knee;
mod limits;
mod notes;
mod pareto;
mod range;
mod row;
mod table;
mod text;
mod workload;

use std::collections::BTreeMap;
use std::path::Path;

use tensim_isa::cost::Floorplan;
use tensim_library::program::Aids;
use tensim_library::text::hash;
use tensim_library::{
    Argument, CompileOptions, Diagnostic, Error, ImportOptions, Machine, Plan, Result, RunOptions,
    Source,
};

pub use self::axis::Axis;
use self::axis::Target;
pub use self::journal::journal_of;
pub use self::limits::Limits;
pub use self::notes::Note;
pub use self::row::{Figures, Outcome, Row};
pub use self::table::Table;
pub use self::workload::Workload;
use self::workload::{Import, Opened};

const MAX_POINTS: usize = 1_000_000;
/// About what the tile searches of a few hundred points of ResNet-50 find.
const SHARED_BYTES: usize = 256 << 20;

/// What to sweep. An axis overrides whatever else is said of its key.
#[derive(Clone, Debug, Default)]
pub struct Spec {
    pub workloads: Vec<Workload>,
    pub axes: Vec<Axis>,
    pub machine: Machine,
    /// Applied together with a point's own keys, as all the `--set` of one run are.
    pub set: Vec<String>,
    /// Each `-D` goes to the workloads that have its name.
    pub import: ImportOptions,
    pub compile: CompileOptions,
    /// Only its limit and its arguments count. Each argument goes to the workloads that have it.
    pub run: RunOptions,
    pub limits: Limits,
}

/// All but the workloads and the values that a row depends on, each under its name for people.
type Settings = BTreeMap<String, String>;

/// A [`Spec`] that has been checked. Its points count through the workloads, then through the axes
/// with the last changing fastest.
pub struct Sweep {
    spec: Spec,
    workloads: Vec<Opened>,
    settings: Settings,
    warnings: Vec<Diagnostic>,
    /// What the points' compilations share.
    aids: Aids,
}

/// A workload's position, and that of each axis's value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Point {
    workload: usize,
    choices: Vec<usize>,
}

impl Sweep {
    /// Reads the workloads, and refuses whatever would fail at every point.
    pub fn new(spec: Spec) -> Result<Self> {
        check::spec(&spec)?;
        let sets = spec.axes.iter().filter(|axis| matches!(axis.target, Target::Define(_)));
        let sets = sets.map(|axis| axis.values().len()).product();
        let workloads = spec.workloads.iter().map(|workload| Opened::new(workload, sets));
        let (workloads, settings) = (workloads.collect::<Result<_>>()?, settings(&spec)?);
        let aids = Aids::sharing(SHARED_BYTES);
        let sweep = Self { spec, workloads, settings, warnings: vec![], aids };
        check::effects(&sweep)?;
        Ok(Self { warnings: check::workloads(&sweep)?, ..sweep })
    }

    pub fn points(&self) -> usize {
        self.workloads.len() * self.points_each()
    }

    pub fn axes(&self) -> &[Axis] {
        &self.spec.axes
    }

    pub fn workloads(&self) -> impl Iterator<Item = &str> {
        self.workloads.iter().map(|workload| workload.name.as_str())
    }

    /// Those of the machine and the workloads.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// The includes, headers and data that the workloads have read so far.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.workloads.iter().flat_map(Opened::sources).flat_map(Source::files)
    }

    /// Compiles and times one point. If that fails, the row says why.
    pub fn evaluate(&self, point: usize) -> Result<Row> {
        if point >= self.points() {
            return Err(Error::input(format!("the sweep has no point {point}")));
        }
        let point = self.point(point);
        let outcome = match self.run(&point) {
            Ok(figures) => Outcome::Ran(figures),
            Err(error) => Outcome::Infeasible(error.diagnostics()[0].message().into()),
        };
        Ok(Row {
            workload: self.workloads[point.workload].name.clone(),
            values: self.values(&point).map(|(_, value)| value.into()).collect(),
            outcome,
            fingerprint: self.fingerprint(&point),
        })
    }

    fn run(&self, point: &Point) -> Result<Figures> {
        let mut options = self.spec.compile.clone();
        for (axis, value) in self.values(point).filter(|it| it.0.target == Target::Format) {
            let mut formats = options.plan.as_ref().and_then(Plan::formats).unwrap_or_default();
            axis::set_format(&mut formats, axis.key(), value)?;
            options.plan = Plan::of(formats);
        }
        // A key may be without effect at this point, since it has one at another.
        let mut machine = self.spec.machine.clone();
        (machine.inner, _) =
            machine.inner.assign(&self.overrides(point)).map_err(Error::unlocated)?;
        self.spec.limits.admit_area(Floorplan::of(&machine.inner).total())?;
        let source = self.import(point).source.clone()?;
        let program = source.compile_with(&machine, &options, self.aids.clone())?;
        let mut options = RunOptions::default();
        (options.timing_only, options.max_instructions) = (true, self.spec.run.max_instructions);
        for Argument { name, .. } in program.arguments() {
            options.arguments.extend(self.argument(name, point)?.map(|value| (name.into(), value)));
        }
        let report = program.run(&machine, &Default::default(), &options)?.report.0;
        self.spec.limits.admit_power(report.power_w)?;
        Ok(Figures::of(report))
    }

    /// The value at `point` of the argument `name`, if it is varied or given.
    fn argument(&self, name: &str, point: &Point) -> Result<Option<i64>> {
        let Some((_, text)) = self.values(point).find(|(axis, _)| axis.defines(name)) else {
            return Ok(self.spec.run.arguments.iter().find(|it| it.0 == name).map(|it| it.1));
        };
        axis::whole_number(name, text).map(Some)
    }

    /// Each `--set`, and then the point's value of each machine key.
    fn overrides(&self, point: &Point) -> Vec<String> {
        let keys = self.values(point).filter(|(axis, _)| axis.target == Target::Machine);
        let varied = keys.map(|(axis, value)| format!("{}={value}", axis.key()));
        self.spec.set.iter().cloned().chain(varied).collect()
    }

    /// Whether the machine at `point` ignores the key of `axis`.
    fn is_idle(&self, axis: &Axis, point: &Point) -> bool {
        let (overrides, start) = (self.overrides(point), format!("{}=", axis.key()));
        let own = overrides.iter().rposition(|text| text.starts_with(&start));
        let idle = self.spec.machine.inner.assign(&overrides).ok().map(|(_, idle)| idle);
        own.zip(idle).is_some_and(|(own, idle)| idle[own].is_some())
    }

    fn import(&self, point: &Point) -> &Import {
        let workload = &self.workloads[point.workload];
        workload.import(self.define_set(point), || {
            let mut options = self.spec.import.clone();
            options.timing_only = true;
            options.arguments.clone_from(&self.spec.run.arguments);
            for (axis, value) in self.values(point) {
                if let Target::Define(name) = &axis.target {
                    options.defines.retain(|(other, _)| other != name);
                    options.defines.push((name.clone(), value.into()));
                }
            }
            if !workload.kind.is_c() && self.workloads.iter().any(|it| it.kind.is_c()) {
                (options.include_dirs, options.switches) = Default::default();
            }
            options
        })
    }

    /// The position of a point's `-D` values among all the sets of them.
    fn define_set(&self, point: &Point) -> usize {
        let chosen = self.axes().iter().zip(&point.choices);
        let defines = chosen.filter(|(axis, _)| matches!(axis.target, Target::Define(_)));
        defines.fold(0, |set, (axis, choice)| set * axis.values().len() + choice)
    }

    /// Equal for two rows of a point only if they came of the same program and settings.
    fn fingerprint(&self, point: &Point) -> String {
        let settings = serde_json::to_vec(&self.settings).expect("they are strings");
        hash(&settings) + &self.import(point).hash
    }

    fn points_each(&self) -> usize {
        self.axes().iter().map(|axis| axis.values().len()).product()
    }

    fn point(&self, mut index: usize) -> Point {
        let mut choices = vec![0; self.axes().len()];
        for (choice, axis) in choices.iter_mut().zip(self.axes()).rev() {
            (index, *choice) = (index / axis.values().len(), index % axis.values().len());
        }
        Point { workload: index, choices }
    }

    /// The point that a row is of, if this sweep has it.
    fn index_of(&self, row: &Row) -> Option<usize> {
        let workload = self.workloads().position(|name| name == row.workload);
        let first = workload.filter(|_| row.values.len() == self.axes().len())?;
        self.axes().iter().zip(&row.values).try_fold(first, |index, (axis, value)| {
            Some(index * axis.values().len() + axis.position(value)?)
        })
    }

    fn values(&self, point: &Point) -> impl Iterator<Item = (&Axis, &str)> {
        let chosen = self.axes().iter().zip(&point.choices);
        chosen.map(|(axis, &choice)| (axis, axis.values()[choice].as_str()))
    }
}

fn settings(spec: &Spec) -> Result<Settings> {
    let ImportOptions { defines, switches, .. } = &spec.import;
    let CompileOptions { disabled_passes, alias, schedule, plan, .. } = &spec.compile;
    let read = |path: &std::path::PathBuf| {
        tensim_diag::read_file(path)
            .map(|bytes| hash(&bytes))
            .map_err(|cause| Error::reading(path, cause))
    };
    let defines = defines.iter().map(|(name, value)| format!("{name}={value}"));
    let digest = |text: String| hash(text.as_bytes());
    let settings = [
        ("the version of tensim", env!("CARGO_PKG_VERSION").into()),
        ("the timing model", tensim_sim::timing::VERSION.to_string()),
        ("the machine", format!("{} {}", spec.machine.name(), digest(spec.machine.to_yaml()))),
        ("--vary", spec.axes.iter().map(Axis::key).collect::<Vec<_>>().join(" ")),
        ("--set", spec.set.join(" ")),
        ("-D", defines.chain(switches.iter().cloned()).collect::<Vec<_>>().join(" ")),
        ("--disable", disabled_passes.join(",")),
        ("--alias", alias.clone().unwrap_or_default()),
        ("the schedule", schedule.as_ref().map(read).transpose()?.unwrap_or_default()),
        ("the precision or plan", plan.as_ref().map(Plan::to_json).map(digest).unwrap_or_default()),
        ("--max-instructions", spec.run.max_instructions.to_string()),
    ];
    // Journals from before there were arguments keep their fingerprints.
    let arguments = spec.run.arguments.iter().map(|(name, value)| format!("{name}={value}"));
    let arguments = arguments.reduce(|all, next| all + " " + &next).map(|all| ("--arg", all));
    let named = settings.into_iter().chain(arguments).map(|(name, value)| (name.into(), value));
    Ok(named.chain(spec.limits.settings()).collect())
}
