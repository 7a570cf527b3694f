//! Long random programs on random machines, timed with the model's shortcuts and in full.

mod loops;

use fastrand::Rng;
use tensim_diag::Sources;
use tensim_isa::{Machine, Program};
use tensim_sim::report::Report;
use tensim_sim::timing::Detail;
use tensim_sim::{Options, simulate};

use crate::differential::{Subject, machine};

/// By how much the cycles may differ.
pub const TOLERANCE: f64 = 0.01;

pub struct Trial {
    pub program: Program,
    pub machine: Machine,
    /// The source and the machine's keys.
    pub case: String,
}

impl Trial {
    /// Even seeds give loops in assembly, and odd ones a compiled network of like layers.
    pub fn new(seed: u64) -> Result<Self, String> {
        let rng = &mut Rng::with_seed(seed);
        let is_compiled = seed % 2 == 1;
        let keys = keys(rng, is_compiled);
        let machine = machine("typical", &keys)?;
        let text = if is_compiled { network(rng) } else { loops::program(rng) };
        let program = match is_compiled {
            true => Subject::parse(&text, &[])?.compile(&machine, &[])?.program,
            false => assemble(&text)?,
        };
        Ok(Self { program, machine, case: format!("{text}\n  on {}", keys.join(" ")) })
    }

    /// The report with the shortcuts, and the share by which its cycles are off. It is an error if
    /// any count of work differs.
    pub fn compare(&self) -> Result<(Report, f64), String> {
        let time = |detail| {
            let options = Options { detail, profile: true, ..Options::default() };
            let run = simulate(&self.program, &self.machine, None, options);
            run.map(|run| run.report).map_err(|error| format!("{error}: {}", self.case))
        };
        let (abridged, full) = (time(Detail::Abridged)?, time(Detail::Full)?);
        let work = |report: &Report| {
            let layers = report.layers.iter().map(|it| (it.macs, it.dram));
            let lines = report.profile.iter().flat_map(|it| &it.lines).map(|it| it.executed);
            let extents = report.scratchpads.values().map(|it| it.extent_bytes);
            (Vec::from_iter(layers), Vec::from_iter(lines.chain(extents)))
        };
        if work(&abridged) != work(&full) {
            return Err(format!("the work differs: {}", self.case));
        }
        let error = abridged.cycles as f64 / full.cycles as f64 - 1.0;
        Ok((abridged, error))
    }
}

fn assemble(text: &str) -> Result<Program, String> {
    let mut sources = Sources::default();
    let file = sources.add("loops.tasm", text);
    let assembly = tensim_asm::assemble(&mut sources, file, &[]);
    Ok(assembly.map_err(|errors| format!("{errors:?}\n{text}"))?.program)
}

/// Blocks of one kind, each on the result of the one before.
fn network(rng: &mut Rng) -> String {
    let (rows, width) = ([1, 8, 50, 200][rng.usize(..4)], 32 * rng.u64(2..16));
    let (kind, side, channels) = (rng.u8(..4), rng.u64(8..40), 8 * rng.u64(1..6));
    let shape = if kind == 0 {
        format!("1, {channels}, {side}, {side}")
    } else {
        format!("{rows}, {width}")
    };
    let block = |at: u64| {
        let (x, next) = (format!("x{at}"), format!("let x{}", at + 1));
        let square = format!("input w{at}: f16[{width}, {width}]; {next}");
        match kind {
            0 => format!(
                "input w{at}: f16[{channels}, {channels}, 3, 3]; \
                 {next} = convert(relu(conv({x}, w{at}, pad = 1)), f16)\n"
            ),
            1 => format!("{square} = convert(softmax(matmul({x}, w{at})), f16)\n"),
            2 => format!("{square} = {x} + convert(tanh(matmul({x}, w{at})), f16)\n"),
            _ => format!(
                "input u{at}: f16[{width}, 4 * {width}]; input d{at}: f16[4 * {width}, {width}]; \
                 {next} = convert(matmul(convert(relu(matmul({x}, u{at})), f16), d{at}), f16)\n"
            ),
        }
    };
    let count = rng.u64(4..40);
    let blocks = String::from_iter((0..count).map(block));
    format!("input x0: f16[{shape}]\n{blocks}output y: f16[{shape}] = x{count}")
}

/// Small scratchpads make a compiled program's loops long.
fn keys(rng: &mut Rng, is_small: bool) -> Vec<String> {
    let device = ["ddr4-3200", "ddr4-3200", "lpddr4", "hbm2", "ddr5", "ideal"][rng.usize(..6)];
    let mut keys = vec![format!("dram.device={device}"), "dram.size=1024GiB".into()];
    keys.push(match (device, rng.u8(..6)) {
        ("ideal", _) => format!("dram.bandwidth={}", 4 << rng.u32(..6)),
        (_, 0) => "dram.mapping=row-rank-group-bank-channel-column".into(),
        (_, 1) => format!("dram.outstanding={}", 32 << rng.u32(..3)),
        _ => format!("dram.channels={}", [1, 2, 3, 4, 8][rng.usize(..5)]),
    });
    keys.push(format!("dram.latency={}", [0, 0, 40, 300][rng.usize(..4)]));
    keys.push(format!("vector.lanes={}", 16 << rng.u32(..4)));
    let queue = [2, 8, 32, 32, 128][rng.usize(..5)];
    keys.extend(["load", "store", "matrix", "vector"].map(|it| format!("{it}.queue={queue}")));
    if is_small {
        keys.extend(
            ["nbin", "sb", "nbout"].map(|it| format!("{it}.size={}", 1 << rng.u32(12..17))),
        );
    }
    keys
}
