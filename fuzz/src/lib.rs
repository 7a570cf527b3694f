//! What the fuzz targets share. They use the public library on real files, as the command does.

use std::path::PathBuf;
use std::sync::LazyLock;

use tempfile::TempDir;
use tensim::{CompileOptions, Inputs, Machine, Program, RunOptions, Source};

/// A run is cut short here, since a few bytes can ask for any amount of honest work.
const INSTRUCTIONS: u64 = 5_000;
const CYCLES_WITH_VALUES: u64 = 100_000;
const ELEMENTS_WITH_VALUES: u64 = 1 << 16;

pub fn saved(name: &str, data: &[u8]) -> PathBuf {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    let path = FOLDER.path().join(name);
    std::fs::write(&path, data).unwrap();
    path
}

/// Any error is a fair answer, if it can be printed.
pub fn shown<T>(result: tensim::Result<T>) -> Option<T> {
    result.inspect_err(|error| assert!(!error.to_string().is_empty())).ok()
}

/// A `.tbin` with the length and the checksums that mutation would never find.
pub fn sealed(data: &[u8]) -> Vec<u8> {
    let mut file = data.to_vec();
    if file.len() >= 32 {
        file[16..24].copy_from_slice(&(data.len() as u64).to_le_bytes());
        let end = if is_version_1(data) { None } else { seal_sections(&mut file) };
        let checksum = crc32fast::hash(&file[24..end.unwrap_or(data.len())]);
        file[12..16].copy_from_slice(&checksum.to_le_bytes());
    }
    file
}

pub fn is_version_1(file: &[u8]) -> bool {
    file.get(8) == Some(&1)
}

/// Returns the end of the directory, if the file holds all that it lists.
fn seal_sections(file: &mut [u8]) -> Option<usize> {
    let number =
        |file: &[u8], at: usize| Some(usize::from_le_bytes(*file.get(at..)?.first_chunk()?));
    let end = number(file, 24)?.checked_mul(16)?.checked_add(32).filter(|&it| it <= file.len())?;
    let mut start = end;
    for entry in (32..end).step_by(16) {
        start = start.next_multiple_of(if file[entry..].starts_with(b"DATA") { 64 } else { 1 });
        let section = file.get(start..)?.get(..number(file, entry + 8)?)?;
        let checksum = crc32fast::hash(section);
        start += section.len();
        file[entry + 4..entry + 8].copy_from_slice(&checksum.to_le_bytes());
    }
    Some(end)
}

/// One of several unlike machines, chosen by an input's length.
pub fn machine_for(data: &[u8]) -> &'static Machine {
    static MACHINES: LazyLock<[Machine; 6]> = LazyLock::new(|| {
        let small = ["nbin.size=1KiB", "sb.size=1KiB", "nbout.size=1KiB"];
        let preset = |name| Machine::load(name).unwrap();
        let small = Machine::default().with(&small).unwrap();
        [
            Machine::default(),
            small,
            preset("diannao"),
            preset("gemmini"),
            preset("tensor-core"),
            preset("tpu-v3"),
        ]
    });
    &MACHINES[data.len() % MACHINES.len()]
}

pub fn compile(name: &str, data: &[u8]) -> Option<Program> {
    let source = shown(Source::open(saved(name, data), &Default::default()))?;
    shown(source.compile(machine_for(data), &Default::default()))
}

pub fn exercise(name: &str, data: &[u8]) {
    if let Some(program) = compile(name, data) {
        run(&program, machine_for(data));
    }
}

pub fn run_layers(machine: &Machine, options: &CompileOptions) {
    static LAYERS: LazyLock<Source> = LazyLock::new(|| {
        Source::from_text("layers.arr", include_str!("../layers.arr"), &Default::default()).unwrap()
    });
    if let Some(program) = shown(LAYERS.compile(machine, options)) {
        run(&program, machine);
    }
}

pub fn round_trip(program: &Program) {
    let again = Program::assemble("again.tasm", &program.disassemble()).unwrap();
    assert!(again.to_bytes() == program.to_bytes(), "{}", program.disassemble());
}

/// Times a program. A small one then runs with values, to the same cycles and the oracle's bits.
pub fn run(program: &Program, machine: &Machine) {
    let (inputs, mut options) = (Inputs::new().random(0), RunOptions::default());
    (options.max_instructions, options.timing_only) = (INSTRUCTIONS, true);
    let Some(timed) = shown(program.run(machine, &inputs, &options)) else { return };
    assert!(!timed.report.to_string().is_empty() && !timed.report.to_json().is_empty());

    let is_small = |shape: &[u64]| {
        shape.iter().fold(1, |all: u64, &len| all.saturating_mul(len)) <= ELEMENTS_WITH_VALUES
    };
    let mut tensors = program.inputs().chain(program.outputs());
    if timed.report.cycles() > CYCLES_WITH_VALUES || !tensors.all(|it| is_small(it.shape)) {
        return;
    }
    (options.timing_only, options.check) = (false, true);
    let Some(run) = shown(program.run(machine, &inputs, &options)) else { return };
    assert_eq!(run.report.cycles(), timed.report.cycles());
    let wrong = run.findings.iter().find(|found| found.message().contains("the oracle"));
    assert!(wrong.is_none(), "{wrong:?}");
}
