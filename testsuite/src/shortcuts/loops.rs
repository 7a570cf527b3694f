//! Random nests of loops in assembly, full of what an extrapolation could overlook.

use std::fmt::Write;

use fastrand::Rng;

/// The counters are `r1` up to this, the innermost last.
const DEPTH: u64 = 3;

pub fn program(rng: &mut Rng) -> String {
    let nests = (0..rng.u64(1..4)).map(|number| nest(rng, number));
    String::from_iter(nests) + "halt\n"
}

/// Powers of two meet the same banks again and again. Their neighbours drift through them.
fn distance(rng: &mut Rng, least: u64) -> u64 {
    let power = least.next_power_of_two() << rng.u32(..8).min(20 - least.ilog2().min(20));
    [least, least, power, power, power + 64, power + 4 * rng.u64(..1024)][rng.usize(..6)]
}

fn nest(rng: &mut Rng, number: u64) -> String {
    let (depth, streams, buffers) = (rng.u64(1..=DEPTH), rng.u64(1..4), rng.u64(1..4));
    let tiles = [(1, 256), (1, 4096), (1, 1 << 14), (16, 1024), (4, 4096), (64, 64), (24, 200)];
    let tiles = Vec::from_iter((0..streams).map(|_| tiles[rng.usize(..tiles.len())]));
    let moved: u64 = tiles.iter().map(|(rows, run)| rows * run).sum();
    let mut left = (rng.u64(2..8) << 25) / moved.max(8192);
    let mut trips = vec![];
    for _ in 1..depth {
        trips.push((rng.f64() * (left as f64).log2()).exp2() as u64);
        left /= trips[trips.len() - 1];
    }
    trips.push(left);

    let (inner, mut text) = (format!("r{depth}"), format!(".layer nest{number}\n"));
    let mut line = |line: String| writeln!(text, "{line}").expect("a string takes any text");
    (1..=depth).for_each(|it| line(format!("move.i64 r{it}, 0\nloop{number}_{it}:")));
    line(format!("rem.i64 r4, {inner}, {buffers}\nmult.i64 r4, r4, 16384"));
    for (stream, &(rows, run)) in (0..).zip(&tiles) {
        let (pitch, chip) = (distance(rng, run), stream << 16);
        line(format!("move.i64 r5, {}", rng.u64(..1 << 18) << 14));
        for counter in 1..=depth {
            let least = if rng.bool() { run } else { rows * run };
            let stride = if rng.u8(..6) == 0 { 0 } else { distance(rng, least) };
            line(format!("mult.i64 r6, r{counter}, {stride}\nadd.i64 r5, r5, r6"));
        }
        if rng.u8(..4) == 0 {
            let counter = rng.usize(..trips.len());
            line(twist(rng, counter + 1, trips[counter]));
            line(format!("mult.i64 r7, r7, {}\nadd.i64 r5, r5, r7", distance(rng, run)));
        }
        line(format!("tensor.i8 t0, dram[r5], ({rows}, {run}), ({pitch}, 1)"));
        line(match rng.u8(..4) {
            0 => format!(
                "tensor.i8 t1, nbout[r4 + {chip}], ({rows}, {run})\nstorev.dram.nbout t0, t1"
            ),
            _ => {
                format!("tensor.i8 t1, nbin[r4 + {chip}], ({rows}, {run})\nloadv.nbin.dram t1, t0")
            }
        });
    }
    let counter = rng.usize(..trips.len());
    line(twist(rng, counter + 1, trips[counter]));
    let (work, label) =
        ([16, moved / 8, moved][rng.usize(..3)].min(16_000), format!("past{number}"));
    line(match rng.u8(..4) {
        0 => format!("move.i64 r8, {work}\nbranch r7, {label}"),
        1 => format!("min.i64 r7, r7, 1\nmult.i64 r8, r7, {work}\nmax.i64 r8, r8, 1"),
        _ => format!("move.i64 r8, {work}"),
    });
    line("tensor.i8 t2, nbin[r4], (r8)\ntensor.i8 t3, nbout[r4], (r8)\nmaxv t3, t2, 0".into());
    line(format!("{}{label}:", if rng.u8(..8) == 0 { "sync\n" } else { "" }));
    for (counter, trips) in (1..=depth).rev().zip(trips.into_iter().rev()) {
        line(format!("add.i64 r{counter}, r{counter}, 1"));
        line(format!("blt.i64 r{counter}, {trips}, loop{number}_{counter}"));
    }
    text
}

/// Sets `r7` to a number from 0 to `trips` that follows a counter, but not in a straight line.
fn twist(rng: &mut Rng, counter: usize, trips: u64) -> String {
    let (r, at) = (format!("r{counter}"), rng.u64(1..=trips));
    match rng.u8(..9) {
        0 => format!("min.i64 r7, {r}, {at}"),
        1 => format!("sub.i64 r7, {r}, {at}\nmax.i64 r7, r7, 0"),
        2 => format!("div.i64 r7, {r}, {at}"),
        3 => format!("rem.i64 r7, {r}, {at}"),
        4 => format!("eq.i64 r7, {r}, {at}"),
        5 => format!("shr.i64 r7, {r}, {}\nand.i64 r7, r7, 1", at.ilog2()),
        6 => format!("mult.i64 r7, {r}, r1\ndiv.i64 r7, r7, {trips}\nmin.i64 r7, r7, {trips}"),
        7 => format!("mult.i16 r7, {r}, {}\nless.i16 r7, r7, 0", (40_000 / at).min(30_000)),
        _ => format!("geq.i64 r7, {r}, {at}"),
    }
}
