//! Runs a program with states and arguments several times from one compilation. Each run must give
//! the bits of the oracle, and of a compilation in which `-D` has fixed the arguments and the
//! loops that set lengths are unrolled.

use std::collections::BTreeMap;

use fastrand::Rng;
use tensim_compiler::Pass;
use tensim_compiler::array::interpret_with;
use tensim_compiler::precision::Formats;
use tensim_isa::program::Role;
use tensim_isa::{Machine, Program, Tensor};
use tensim_sim::exec::{Problem, States};
use tensim_sim::{Options, simulate};

use crate::differential::{
    Subject, format_flags, formats_for, random_formats, random_machine, random_tensor_core,
};
use crate::random::{Case, program_with_state};

const RUNS: usize = 5;

type Tensors = BTreeMap<String, Tensor>;

/// Checks one random program on one random machine, with random passes off. A failure says how to
/// repeat it.
pub fn check_seed(seed: u64) -> Result<(), String> {
    let (case, ranges) = program_with_state(seed);
    let mut rng = Rng::with_seed(!seed);
    let core = seed.is_multiple_of(3).then(|| random_tensor_core(seed));
    let (machine, mut flags) = random_machine(&mut rng, core.is_some())?;
    let odds = rng.u8(..4);
    let disabled: Vec<_> = Pass::ALL.into_iter().filter(|_| rng.u8(..6) < odds).collect();
    flags.extend(disabled.iter().map(|pass| format!(" --disable {}", pass.name())));
    // The ends of a range come up often.
    let mut value = |range: &std::ops::Range<i64>| {
        [range.start, range.end - 1].get(rng.usize(..5)).copied().unwrap_or(rng.i64(range.clone()))
    };
    let runs = [(); RUNS]
        .map(|()| ranges.iter().map(|(name, range)| (name.to_string(), value(range))).collect());
    let formats = match core {
        Some(core) => formats_for(core, &mut rng),
        None => random_formats(&mut rng),
    };
    flags += &format_flags(formats);
    let check = || check_runs(&case, &machine, &disabled, formats, &runs);
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check));
    let outcome = outcome.unwrap_or(Err("a panic".into()));
    outcome.map_err(|why| format!("# Fails with {flags}: {why}\n{}", case.source))
}

fn check_runs(
    case: &Case,
    machine: &Machine,
    disabled: &[Pass],
    formats: Formats,
    runs: &[Vec<(String, i64)>],
) -> Result<(), String> {
    let mut subject = Subject::parse(&case.source, &[])?;
    let is_lowered = !formats.is_empty() && subject.follow(formats).is_ok();
    let program = subject.compile(machine, disabled)?.program;
    let (mut states, mut given) = (States::default(), case.inputs.clone());
    for arguments in runs {
        let mut check = || {
            let expected =
                interpret_with(&subject.program, &given, arguments).map_err(|it| it.to_string())?;
            let (outputs, macs) = run(&program, machine, &case.inputs, arguments, &mut states)?;
            if let Some((name, _)) = expected.iter().find(|(name, bits)| outputs[*name] != **bits) {
                return Err(format!("`{name}` differs from the oracle"));
            }
            let defines: Vec<_> =
                arguments.iter().map(|(name, value)| (&**name, *value as u64)).collect();
            let mut fixed = Subject::parse(&unrolled(&case.source), &defines)?;
            if is_lowered {
                fixed.follow(formats)?;
            }
            let fixed = fixed.compile(machine, &[])?.program;
            let values = Vec::from_iter(given.clone());
            let fixed = simulate(&fixed, machine, Some(&values), Options::default())
                .map_err(|it| it.to_string())?;
            if let Some((name, _)) =
                fixed.outputs.iter().find(|(name, bits)| outputs[name] != *bits)
            {
                return Err(format!("`{name}` differs from a static compilation's"));
            } else if fixed.report.macs > macs {
                return Err(format!(
                    "it counts {macs} MACs, but a static compilation {}",
                    fixed.report.macs
                ));
            }
            given.extend(outputs.into_iter().filter(|(name, _)| name.starts_with('s')));
            Ok(())
        };
        check().map_err(|why: String| format!("at {arguments:?}, {why}"))?;
    }
    Ok(())
}

/// With a module for each trip of the loops over `t` and `u`.
fn unrolled(source: &str) -> String {
    let line = |(at, line): (usize, &str)| match line.starts_with("for t ")
        || line.starts_with("for u ")
    {
        true => format!("module m{at} {line}\n"),
        false => format!("{line}\n"),
    };
    source.lines().enumerate().map(line).collect()
}

/// The outputs and the states after a checked run, and its MACs.
fn run(
    program: &Program,
    machine: &Machine,
    inputs: &Tensors,
    arguments: &[(String, i64)],
    states: &mut States,
) -> Result<(Tensors, u64), String> {
    let options = Options { arguments, states: Some(states), check: true, ..Options::default() };
    let run = simulate(program, machine, Some(&Vec::from_iter(inputs.clone())), options)
        .map_err(|it| it.to_string())?;
    // Random numbers may overflow.
    let is_fault =
        |it: &&Problem| !matches!(it, Problem::Nonfinite { .. } | Problem::Overflow { .. });
    if let Some(problem) = run.findings.iter().map(|it| &it.problem).find(is_fault) {
        return Err(problem.to_string());
    }
    let (cycles, bound) = (run.report.cycles, run.report.lower_bound_cycles);
    let moved = run.report.dram.read_bytes + run.report.dram.write_bytes;
    if cycles < bound || moved < run.report.dram.minimum_bytes {
        return Err(format!("{cycles} cycles and {moved} bytes beat a bound"));
    }
    let kept = program.symbols.iter().filter(|symbol| symbol.role == Role::State);
    let kept = kept.map(|state| (state.name.clone(), states.get(state).expect("it is small")));
    Ok((run.outputs.into_iter().chain(kept).collect(), run.report.macs))
}
