//! Compiles array programs, runs them, and holds the results against the oracle's, bit for bit.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use tensim_compiler::array::{self, Role, interpret_observed};
use tensim_compiler::precision::{Formats, Plan, Precision, apply};
use tensim_compiler::{Compiled, Options, Pass, compile, front};
use tensim_diag::Sources;
use tensim_isa::machine::PRESETS;
use tensim_isa::{DType, Machine, Number, Tensor, TensorCore, num};
use tensim_sim::exec::Problem;
use tensim_sim::report::Report;
use tensim_sim::simulate;

use crate::random;

/// A parsed array program.
pub struct Subject {
    pub sources: Sources,
    pub program: array::Program,
}

impl Subject {
    pub fn parse(text: &str, defines: &[(&str, u64)]) -> Result<Self, String> {
        let mut sources = Sources::default();
        let file = sources.add("case.arr", text);
        let defines = defines.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        let program = front::arr::parse(&mut sources, file, &defines.collect::<Vec<_>>())
            .map_err(|errors| errors[0].message.clone())?;
        Ok(Self { sources, program })
    }

    /// Seeded inputs: floats within ±2, and integers that are small or valid indices.
    pub fn inputs(&self, seed: u64) -> BTreeMap<String, Tensor> {
        let mut rng = Rng::with_seed(seed);
        let inputs = self.program.arrays.values().filter_map(|array| {
            let Role::Input { below } = array.role else { return None };
            let values = (0..array.shape.iter().product()).filter_map(|_: u64| {
                let value = match array.dtype.range() {
                    None => Number::Float(rng.f64() * 4.0 - 2.0),
                    Some(range) => Number::Int(
                        rng.i64(0..=below.map_or(99, |end| end as i64 - 1).min(*range.end())),
                    ),
                };
                value.to_bits(array.dtype)
            });
            Some((
                array.name.clone(),
                Tensor::from_bits(array.dtype, array.shape.to_vec(), values)?,
            ))
        });
        inputs.collect()
    }

    /// Makes one of the `inputs` a constant of the program.
    pub fn embed(&mut self, name: &str, inputs: &mut BTreeMap<String, Tensor>) {
        let array = self.program.arrays.values_mut().find(|array| array.name == name);
        if let Some((array, tensor)) = array.zip(inputs.remove(name)) {
            array.role = Role::Constant(Some(tensor.data().clone()));
        }
    }

    /// Rewrites the program as `--precision`, `--weights` and `--sparsity` do.
    pub fn follow(&mut self, formats: Formats) -> Result<(), String> {
        self.program =
            apply(&self.program, &Plan::uniform(formats)).map_err(|error| error.message)?;
        array::verify(&self.program).map_err(|error| panic!("in {formats}: {error}"))
    }

    pub fn compile(&self, machine: &Machine, disabled: &[Pass]) -> Result<Compiled, String> {
        let options = Options { disabled: disabled.to_vec(), verify: true, ..Options::default() };
        compile(&self.program, &self.sources, machine, &options).map_err(|error| error.message)
    }

    /// The report of a run without values.
    pub fn time(&self, machine: &Machine, disabled: &[Pass]) -> Result<Report, String> {
        let compiled = self.compile(machine, disabled)?;
        let run = simulate(&compiled.program, machine, None, Default::default());
        Ok(run.map_err(|error| error.to_string())?.report)
    }

    fn has_scaled_factors(&self) -> bool {
        let mut products = self.program.statements().filter_map(|it| it.op.product());
        products.any(|product| product.companions.is_scaled())
    }

    /// Checks each of `builds` against the oracle, and returns their reports.
    pub fn check(
        &self,
        inputs: &BTreeMap<String, Tensor>,
        builds: &[(&Machine, &[Pass])],
    ) -> Result<Vec<Report>, (usize, String)> {
        let nonfinite = RefCell::new(BTreeSet::new());
        let observe = |dtype, results: &[u64]| {
            if results.iter().any(|&bits| !num::is_finite(bits, dtype)) {
                nonfinite.borrow_mut().insert(dtype);
            }
        };
        let expected = interpret_observed(&self.program, inputs, &[], &observe)
            .map_err(|error| (0, error.to_string()))?;
        let inputs: Vec<_> = inputs.clone().into_iter().collect();
        let check = |machine, disabled: &[Pass]| {
            let compiled = self.compile(machine, disabled)?;
            compiled.program.validate().map_err(|error| error.to_string())?;
            // A checked run takes no shortcuts, so the first build runs without checks too.
            if disabled.is_empty() {
                let run = simulate(&compiled.program, machine, Some(&inputs), Default::default());
                let outputs = run.map_err(|error| error.to_string())?.outputs;
                if let Some((name, _)) = outputs.iter().find(|(name, got)| expected[name] != *got) {
                    return Err(format!("`{name}` differs from the oracle without `--check`"));
                }
            }
            let options = tensim_sim::Options { check: true, ..Default::default() };
            let run = simulate(&compiled.program, machine, Some(&inputs), options)
                .map_err(|error| error.to_string())?;
            if let Some((name, _)) = run.outputs.iter().find(|(name, got)| expected[name] != *got) {
                return Err(format!("`{name}` differs from the oracle"));
            }
            // Random numbers may overflow, but only where the program's own do.
            let is_own = |problem: &&Problem| match problem {
                // A machine may widen a scaled factor to a narrow float, where the oracle sees only the product.
                Problem::Nonfinite {
                    dtype: dtype @ (DType::BF16 | DType::F16 | DType::TF32),
                    ..
                } if self.has_scaled_factors() => {
                    [*dtype, DType::F32].iter().any(|it| nonfinite.borrow().contains(it))
                }
                Problem::Nonfinite { dtype, .. } => nonfinite.borrow().contains(dtype),
                _ => matches!(problem, Problem::Overflow { .. }),
            };
            if let Some(problem) = run.findings.iter().map(|it| &it.problem).find(|it| !is_own(it))
            {
                return Err(problem.to_string());
            }
            let Report { cycles, lower_bound_cycles, matrix_utilization, .. } = run.report;
            if cycles < lower_bound_cycles || matrix_utilization > 1.0 {
                return Err(format!(
                    "{cycles} cycles beat the lower bound of {lower_bound_cycles}"
                ));
            }
            Ok(run.report)
        };
        let builds = builds.iter().enumerate();
        builds.map(|(at, build)| check(build.0, build.1).map_err(|why| (at, why))).collect()
    }
}

pub fn preset(name: &str) -> Result<Machine, String> {
    Machine::preset(name).ok_or(format!("there is no preset `{name}`"))
}

/// A preset with `--set` overrides.
pub fn machine(name: &str, overrides: &[impl AsRef<str>]) -> Result<Machine, String> {
    preset(name)?.with(overrides).map_err(|error| error.message)
}

/// `typical`, with each scratchpad this many KiB.
pub fn typical_with(kib: u64) -> Result<Machine, String> {
    machine("typical", &["nbin", "sb", "nbout"].map(|memory| format!("{memory}.size={kib}KiB")))
}

/// A preset, often with scratchpads that are too small for a whole array, and its flags.
pub(crate) fn random_machine(rng: &mut Rng, has_groups: bool) -> Result<(Machine, String), String> {
    let preset = PRESETS[rng.usize(..PRESETS.len())].name;
    let (absent, present): (Vec<_>, Vec<_>) =
        ["sb", "nbout"].into_iter().partition(|_| rng.u8(..3) == 0);
    let mut overrides = Vec::from_iter(absent.iter().map(|memory| format!("{memory}=null")));
    if rng.u8(..4) > 0 {
        // Padded tiles need more room than the rest, and so do those of a whole group or block of terms.
        let least = if preset == "tensor-core" || has_groups { 9 } else { 7 };
        let least = least + if rng.u8(..4) == 0 { 4 } else { 0 };
        let mut size = || rng.u64(2..4) << rng.u32(least..least + 4) >> 1;
        // NBin needs room for the operands of those that are absent.
        let nbin: u64 = (0..=absent.len()).map(|_| size()).sum();
        overrides.push(format!("nbin.size={nbin}"));
        overrides.extend(present.iter().map(|memory| format!("{memory}.size={}", size())));
    }
    let extras = [
        "matrix.count=3",
        "matrix.rate.e2m1=4",
        "matrix.rate.i4=4",
        "matrix.rate.e3m2=2",
        "matrix.rate.bf16=1",
        "matrix.scales=true",
        "matrix.scales=false",
        "matrix.sparsity=[any]",
    ];
    overrides.extend(extras.into_iter().filter(|_| rng.u8(..6) == 0).map(String::from));
    overrides.extend(random_cores(rng));
    let sets = overrides.iter().map(|each| format!(" --set {each}"));
    Ok((machine(preset, &overrides)?, format!("-m {preset}{}", sets.collect::<String>())))
}

/// Several cores for two machines in three. Random programs are small, so the cores are often slow
/// enough for the compiler to use many.
fn random_cores(rng: &mut Rng) -> Vec<String> {
    let cores = [1, rng.u64(2..=8), rng.u64(2..=64)][rng.usize(..3)];
    let extras = [
        "vector.startup=2000",
        "vector.lanes=1",
        "convert.lanes=1",
        "matrix.startup=2000",
        "core.issue=200",
        "noc.topology=mesh",
        "noc.width=1",
        "l2.size=4KiB",
    ];
    let extras = extras.into_iter().filter(|_| cores > 1 && rng.u8(..3) == 0).map(String::from);
    [format!("cores={cores}")].into_iter().chain(extras).collect()
}

/// Formats for every other program.
pub(crate) fn random_formats(rng: &mut Rng) -> Formats {
    if rng.bool() {
        return Default::default();
    }
    let [precision, weights] =
        [(); 2].map(|()| rng.choice(Precision::ALL).copied().filter(|_| rng.u8(..3) > 0));
    let sparsity =
        rng.choice(["2:4", "2:4", "1:2", "2:3", "", "", "", ""]).and_then(|it| it.parse().ok());
    let weights = weights.filter(|it| it.terms() == 1);
    Formats { precision, weights, sparsity, arithmetic: None }
}

/// Formats under which `core` takes most products of floats.
pub(crate) fn formats_for(core: TensorCore, rng: &mut Rng) -> Formats {
    let suits = |it: &&Precision| !it.has_blocks() && core.rule(it.dtype(), DType::F32).is_some();
    let precision = rng.choice(Vec::from_iter(Precision::ALL.iter().filter(suits))).copied();
    Formats { precision, arithmetic: Some(core), ..Formats::default() }
}

/// One of the four GPUs' arithmetics, or one time in five a custom one.
pub fn random_tensor_core(seed: u64) -> TensorCore {
    let mut rng = Rng::with_seed(seed);
    let custom =
        || format!("n{}f{}", rng.u8(1..=20), rng.u8(10..=32)).parse().expect("it is valid");
    TensorCore::GPUS.get(seed as usize % 5).map_or_else(custom, |gpu| gpu.0)
}

pub(crate) fn format_flags(formats: Formats) -> String {
    formats.entries().map(|(key, value)| format!(" --{key} {value}")).collect()
}

/// Checks one random program on one random machine: by default, at `-O0`, and with each pass off.
/// A failure is the text of a case for `tensim test`.
pub fn check_seed(seed: u64) -> Result<(), String> {
    let mut rng = Rng::with_seed(!seed);
    check_case(random::program(seed), random_formats(&mut rng), rng)
}

/// As [`check_seed`], for a program that has products, in a Tensor Core's arithmetic.
pub fn check_tensor_core_seed(seed: u64) -> Result<(), String> {
    let mut rng = Rng::with_seed(!seed);
    check_case(
        random::program_with_products(seed),
        formats_for(random_tensor_core(seed), &mut rng),
        rng,
    )
}

fn check_case(mut case: random::Case, formats: Formats, mut rng: Rng) -> Result<(), String> {
    let is_sparse = formats.sparsity.is_some() || case.source.contains("sparsity");
    let (machine, mut flags) = random_machine(&mut rng, is_sparse || formats.arithmetic.is_some())?;
    let passes = Pass::ALL;
    let mut builds = vec![(&machine, &passes[..0]), (&machine, &passes[..])];
    builds.extend(passes.chunks(1).map(|pass| (&machine, pass)));

    // Constants are laid out differently from inputs.
    let constants: Vec<_> = case.inputs.keys().filter(|_| rng.u8(..3) == 0).cloned().collect();
    let check = || {
        let mut subject = Subject::parse(&case.source, &[]).map_err(|why| (0, why))?;
        constants.iter().for_each(|name| subject.embed(name, &mut case.inputs));
        // What a product refuses, such as a type that its accumulator lacks, is left out.
        if !formats.is_empty() && subject.follow(formats).is_ok() {
            flags += &format_flags(formats);
        }
        subject.check(&case.inputs, &builds)
    };
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check));
    outcome.unwrap_or(Err((0, "a panic".into()))).map(drop).map_err(|(build, why)| {
        flags.extend(builds[build].1.iter().map(|pass| format!(" --disable {}", pass.name())));
        format!("# Fails, with {constants:?} as constants: {why}\n# TEST: {flags}\n{}", case.source)
    })
}
