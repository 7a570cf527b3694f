//! The output of `--emit cuda`: its bits, and what nvcc makes of it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use rayon::prelude::*;
use tensim::{CompileOptions, ImportOptions, Plan, Precision, Source};
use tensim_compiler::Pass;
use tensim_compiler::back::cuda::Arch;
use tensim_library::cuda::Cuda;
use tensim_testsuite::cuda::{Device, Outcome, check_layer, check_seed, output_of, small_layers};
use tensim_testsuite::layers::table_2;

/// Runs the layers, and as many random programs as there are `seeds`. One that is refused, or
/// that overflows, is replaced by the next.
pub fn bits(gpu: Option<Arch>, mut seeds: Range<u64>) -> Result<(), String> {
    let device = gpu.map_or_else(Device::stand_in, Device::Gpu);
    let layers = [small_layers(), if gpu.is_some() { table_2() } else { vec![] }].concat();
    // On three cores, each has several tiles.
    let builds = device
        .archs()
        .into_iter()
        .flat_map(|arch| [(arch, vec![]), (arch, vec!["cores=3".to_owned()])]);
    let builds: Vec<_> =
        builds.flat_map(|build| layers.iter().map(move |layer| (layer, build.clone()))).collect();
    builds.par_iter().try_for_each(|((name, text), (arch, overrides))| {
        match check_layer(&device, *arch, text, overrides) {
            Ok(Outcome::OnTensorCores) => Ok(()),
            outcome => Err(format!("{name} on {arch} with {overrides:?}: {outcome:?}")),
        }
    })?;
    println!("{} builds of layers give the simulator's bits on Tensor Cores", builds.len());

    let mut outcomes = vec![];
    while !seeds.is_empty() {
        let more: Vec<_> =
            seeds.clone().into_par_iter().map(|seed| check_seed(&device, seed)).collect();
        let void = more.iter().filter(|it| matches!(it, Ok(Outcome::Refused | Outcome::Overflows)));
        seeds = seeds.end..seeds.end + void.count() as u64;
        outcomes.extend(more);
    }
    let [cores, lanes, refused, overflowed] =
        [Outcome::OnTensorCores, Outcome::OnLanes, Outcome::Refused, Outcome::Overflows]
            .map(|outcome| outcomes.iter().filter(|it| **it == Ok(outcome)).count());
    let failed = outcomes
        .iter()
        .filter_map(|it| it.as_ref().err())
        .inspect(|case| println!("{case}"))
        .count();
    println!(
        "{} random programs passed, {cores} of them on Tensor Cores; {failed} failed, \
         {refused} were refused, and {overflowed} overflowed as in the simulator",
        cores + lanes
    );
    if failed == 0 { Ok(()) } else { Err("some programs disagree with the simulator".into()) }
}

/// Compiles Table 2, attention and `models` with nvcc, and counts their matrix instructions.
pub fn builds(models: &[PathBuf]) -> Result<(), String> {
    let import = &ImportOptions::default();
    let attention = ("attention".into(), include_str!("../../../../examples/attention.arr").into());
    let layers = table_2().into_iter().chain([attention]);
    let layers = layers
        .map(|(name, text)| Ok((Source::from_text(&format!("{name}.arr"), &text, import)?, name)));
    let models =
        models.iter().map(|path| Ok((Source::open(path, import)?, path.display().to_string())));
    let sources = layers
        .chain(models)
        .collect::<tensim::Result<Vec<_>>>()
        .map_err(|error| error.to_string())?;
    let mut builds = vec![];
    for (source, name) in &sources {
        let is_ragged = ["Conv1", "Conv2", "Conv3"].contains(&name.as_str());
        for arch in [Arch::Sm80, Arch::Sm90] {
            builds.push((source, name, arch, true));
            builds.extend(is_ragged.then_some((source, name, arch, false)));
        }
    }
    builds.into_par_iter().try_for_each(|(source, name, arch, pads)| {
        let what = format!("{name} for {arch}{}", if pads { "" } else { " with --disable pad" });
        let count =
            matrix_instructions(source, arch, pads).map_err(|why| format!("{what}: {why}"))?;
        println!("{what}: {count} HMMA");
        if (count > 0) == pads {
            Ok(())
        } else {
            Err(format!("{what} has {count} matrix instructions"))
        }
    })
}

fn matrix_instructions(source: &Source, arch: Arch, pads: bool) -> Result<usize, String> {
    let (cuda, mut options) = (Cuda { arch, harness: true }, CompileOptions::default());
    options.plan = Some(Plan::uniform(Precision::F16).with_arithmetic(arch.tensor_core()));
    options.disabled_passes.extend((!pads).then(|| Pass::Pad.name().into()));
    let program =
        cuda.machine(Path::new("")).and_then(|it| source.compile(&it, &Cuda::options(options)));
    let (text, _) =
        program.and_then(|it| cuda.write(&it, None)).map_err(|error| error.to_string())?;
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    std::fs::write(folder.path().join("k.cu"), text).map_err(|error| error.to_string())?;
    let run = |tool, words: &[&str]| output_of(Command::new(tool).current_dir(&folder).args(words));
    run("nvcc", &[&format!("-arch={arch}"), "-Xcompiler=-Wall", "-c", "--keep", "k.cu"])?;
    Ok(run("nvdisasm", &[&format!("k.{arch}.cubin")])?.matches("HMMA").count())
}
