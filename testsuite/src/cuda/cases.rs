//! The array programs that are run as CUDA: random ones, and the layers of the tensor IR's paper.

use fastrand::Rng;
use tensim_compiler::back::cuda::Arch;
use tensim_compiler::precision::Formats;
use tensim_compiler::{Compiled, Pass};
use tensim_diag::Sources;
use tensim_isa::{Machine, Tensor};
use tensim_sim::exec::Overflows;
use tensim_sim::{Options, simulate};

use super::device::{self, Device};
use crate::differential::{Subject, format_flags, formats_for, random_formats, random_tensor_core};
use crate::layers::{Layer, conv, gemm};
use crate::random;

/// How a program passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    OnTensorCores,
    OnLanes,
    /// It takes a function that only the simulator has.
    Refused,
    /// A value is too large for its precision, in the simulator and on the device.
    Overflows,
}

/// The machine on which tiles are searched for `arch`, with `--set` overrides.
fn gpu(arch: Arch, overrides: &[String]) -> Result<Machine, String> {
    let sources = &mut Sources::default();
    let loaded = Machine::read(sources.add(arch.name(), arch.machine()), sources);
    loaded.and_then(|it| it.0.with(overrides)).map_err(|error| error.message)
}

/// Those of Table 2 with their awkward sizes kept, and attention.
pub fn small_layers() -> Vec<Layer> {
    let attention = include_str!("../../../examples/attention.arr");
    let attention = attention.replace(
        "256, heads = 4, width = 64, causal = false",
        "72, heads = 2, width = 32, causal = true",
    );
    vec![
        conv("Conv1", 24, 35, 3, 11, 4),
        conv("Conv2", 22, 8, 64, 3, 1),
        conv("Conv3", 36, 9, 32, 3, 1),
        conv("Conv4", 32, 14, 32, 3, 1),
        gemm("Gemm1", 32, 96, 24),
        gemm("Gemm2", 32, 200, 512),
        gemm("Gemm3", 32, 125, 384),
        ("attention".into(), attention),
    ]
}

/// Runs a layer in the arithmetic of `arch`.
pub fn check_layer(
    device: &Device,
    arch: Arch,
    text: &str,
    overrides: &[String],
) -> Result<Outcome, String> {
    let (machine, mut subject) = (gpu(arch, overrides)?, Subject::parse(text, &[])?);
    subject.follow(Formats { arithmetic: Some(arch.tensor_core()), ..Formats::default() })?;
    let compiled = subject.compile(&machine, &[Pass::Inplace])?;
    let inputs = Vec::from_iter(subject.inputs(1));
    Run { device, arch, machine: &machine, inputs: &inputs, arguments: &[] }
        .check(&subject, &compiled)
}

/// Runs a random program with random passes off, often on few and small cores so that it has many
/// tiles. Half have products in the GPU's arithmetic, and a quarter have states and arguments.
pub fn check_seed(device: &Device, seed: u64) -> Result<Outcome, String> {
    let mut rng = Rng::with_seed(!seed);
    let arch = rng.choice(device.archs()).expect("it has one");
    let core = if rng.u8(..6) == 0 { random_tensor_core(seed) } else { arch.tensor_core() };
    let (mut case, arguments) = match seed % 4 {
        0 => (random::program(seed), vec![]),
        1 => {
            let (case, ranges) = random::program_with_state(seed);
            (case, ranges.map(|(name, range)| (name.to_owned(), rng.i64(range))).into())
        }
        _ => (random::program_with_products(seed), vec![]),
    };
    let formats =
        if seed.is_multiple_of(4) { random_formats(&mut rng) } else { formats_for(core, &mut rng) };
    let mut overrides =
        vec![format!("cores={}", rng.u8(1..=6)), format!("matrix.startup={}", rng.u8(..30))];
    if rng.u8(..4) > 0 {
        overrides.extend(
            ["nbin", "sb", "nbout"].map(|memory| format!("{memory}.size={}", 1536 << rng.u8(..3))),
        );
    }
    let disabled = Vec::from_iter(
        Pass::ALL.into_iter().filter(|&it| it == Pass::Inplace || rng.u8(..10) == 0),
    );
    let constants: Vec<_> =
        case.inputs.keys().filter(|it| !it.starts_with('s') && rng.u8(..3) == 0).cloned().collect();
    let mut flags = format!("--arch {arch} --set {}", overrides.join(" --set "));
    flags.extend(disabled.iter().map(|pass| format!(" --disable {pass}")));
    let mut check = || {
        let (machine, mut subject) = (gpu(arch, &overrides)?, Subject::parse(&case.source, &[])?);
        constants.iter().for_each(|name| subject.embed(name, &mut case.inputs));
        if !formats.is_empty() && subject.follow(formats).is_ok() {
            flags += &format_flags(formats);
        }
        let (compiled, inputs) =
            (subject.compile(&machine, &disabled)?, Vec::from_iter(case.inputs.clone()));
        Run { device, arch, machine: &machine, inputs: &inputs, arguments: &arguments }
            .check(&subject, &compiled)
    };
    check().map_err(|why| {
        format!(
            "# Seed {seed}, {flags}, {arguments:?}, with {constants:?} as constants: {why}\n{}",
            case.source
        )
    })
}

struct Run<'a> {
    device: &'a Device,
    arch: Arch,
    machine: &'a Machine,
    inputs: &'a [(String, Tensor)],
    arguments: &'a [(String, i64)],
}

impl Run<'_> {
    fn check(
        self,
        Subject { sources, .. }: &Subject,
        compiled: &Compiled,
    ) -> Result<Outcome, String> {
        let Self { device, arch, machine, inputs, arguments } = self;
        let cores = compiled.tensor.cores_on(machine);
        let subject =
            device::Subject { program: &compiled.tensor, sources, arch, cores, inputs, arguments };
        let outcome = match subject.text() {
            Err(why) if why.contains("it takes `") => return Ok(Outcome::Refused),
            text if text.as_ref()?.contains("  sums.add(") => Outcome::OnTensorCores,
            _ => Outcome::OnLanes,
        };
        let run = simulate(
            &compiled.program,
            machine,
            Some(inputs),
            Options { arguments, ..Options::default() },
        );
        let run = run.map_err(|error| error.to_string())?;
        let Overflows { narrowing, infinity, .. } = run.overflows;
        match device.check(&subject, &run.outputs) {
            Err(why) if why.contains("is too large for") && narrowing.or(infinity).is_some() => {
                Ok(Outcome::Overflows)
            }
            Ok(()) if narrowing.is_some() => Err("an overflow went unreported".into()),
            checked => checked.map(|()| outcome),
        }
    }
}
