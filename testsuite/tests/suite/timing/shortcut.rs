//! The DRAM shortcut against the model without it, on random sequences of loops.

use fastrand::Rng;
use rayon::prelude::*;
use tensim_isa::Memory::{Dram, NBin, NBout};
use tensim_isa::{Descriptor, Machine};
use tensim_sim::timing::Timeline;

use super::{Instr, bytes, machine, strided, time};

/// The transfers of one instruction in a nest of two loops.
#[derive(Clone, Debug)]
struct Stream {
    tile: Descriptor,
    strides: [u64; 2],
    write: bool,
}

#[derive(Clone, Debug)]
struct Loop {
    streams: Vec<Stream>,
    inner_trips: u64,
    trips: u64,
    /// The elements that each trip computes from its first tile, and the buffers that take turns.
    work: u64,
    buffers: u64,
}

/// Powers of two meet the same banks again and again. Their neighbours drift through them.
fn distance(rng: &mut Rng, least: u64) -> u64 {
    let power = least.next_power_of_two() << rng.u32(..12).min(24 - least.ilog2().min(24));
    [least, power, power, power + 64, power + 64 * rng.u64(..64)][rng.usize(..5)]
}

fn random_loops(rng: &mut Rng) -> Vec<Loop> {
    // Few shapes, so that later loops meet what earlier ones have left on the tapes.
    let tile = |rng: &mut Rng| {
        let (rows, run) = [(1, 256), (1, 1 << 14), (1, 1 << 17), (16, 1024), (8, 8192), (128, 64)]
            [rng.usize(..6)];
        strided(Dram, 0, &[rows, run], &[distance(rng, run) as i64, 1])
    };
    let tiles = [tile(rng), tile(rng), tile(rng)];
    let stream = |rng: &mut Rng| {
        let tile =
            Descriptor { address: rng.u64(..1 << 16) << 14, ..tiles[rng.usize(..3)].clone() };
        let strides = [64, tile.shape[1]].map(|least| distance(rng, least));
        let strides = [strides[0], if rng.u8(..8) == 0 { 0 } else { strides[1] }];
        Stream { tile, strides, write: rng.u8(..4) == 0 }
    };
    let random_loop = |rng: &mut Rng| {
        let streams: Vec<_> = (0..rng.usize(1..4)).map(|_| stream(rng)).collect();
        let moved: u64 = streams.iter().map(|stream| stream.tile.bytes().max(1 << 14)).sum();
        Loop {
            trips: (rng.u64(1..=8) << 24) / moved,
            inner_trips: [u64::MAX, rng.u64(2..20), rng.u64(20..2000)][rng.usize(..3)],
            work: [0, moved / 4, moved][rng.usize(..3)].min(1 << 16),
            buffers: rng.u64(1..3),
            streams,
        }
    };
    (0..rng.usize(2..6)).map(|_| random_loop(rng)).collect()
}

/// The instructions of one core, whose tensors lie `offset` bytes further on.
fn instructions(loops: &[Loop], offset: u64) -> impl Iterator<Item = (usize, Instr)> {
    let trips = loops.iter().enumerate().flat_map(|it| (0..it.1.trips).map(move |trip| (it, trip)));
    trips.flat_map(move |((number, each), trip)| {
        let indices = [trip / each.inner_trips, trip % each.inner_trips];
        let buffer = move |stream: u64| (trip % each.buffers * 4 + stream) << 18;
        let transfers =
            (0..).zip(&each.streams).map(move |(index, Stream { tile, strides, write })| {
                let address =
                    offset + tile.address + indices[0] * strides[0] + indices[1] * strides[1];
                let tile = Descriptor { address, ..tile.clone() };
                match write {
                    true => Instr::Copy(tile.clone(), bytes(NBout, buffer(index), &tile.shape)),
                    false => Instr::Copy(bytes(NBin, buffer(index), &tile.shape), tile),
                }
            });
        let [from, to] = [NBin, NBout].map(|memory| bytes(memory, buffer(0), &[each.work]));
        (4 * number..).zip(transfers.chain([Instr::Exp(to, from)]))
    })
}

fn error(machine: &Machine, loops: &[Loop]) -> f64 {
    let cores = machine.cores as usize;
    let timelines = [Timeline::new(machine, cores), Timeline::without_shortcut(machine, cores)];
    let [with, without] = timelines.map(|mut timeline| {
        let programs = (0..machine.cores).map(|core| instructions(loops, core * 0x1234_5640));
        time(&mut timeline, programs.collect(), &mut |_, _| ())
    });
    with as f64 / without as f64 - 1.0
}

/// The error of each seed's loops.
fn errors(seeds: std::ops::Range<u64>) -> Vec<f64> {
    let machines = [
        &[][..],
        &["dram.channels=1", "dram.outstanding=64"],
        &["dram.channels=3", "dram.device=lpddr4"],
        &["dram.channels=8", "dram.device=hbm2"],
        &["dram.mapping=row-rank-group-bank-channel-column"],
    ];
    let machines = machines.map(|keys| machine(&[keys, &["vector.rate.exp=1"]].concat()));
    let loops = |seed| random_loops(&mut Rng::with_seed(seed));
    let error = |seed| error(&machines[seed as usize % machines.len()], &loops(seed));
    let errors: Vec<_> = seeds.clone().into_par_iter().map(error).collect();
    let wrong = seeds.zip(&errors).filter(|(_, error)| error.abs() > 0.02);
    let wrong =
        wrong.map(|(seed, error)| format!("seed {seed}, off by {error:.4}: {:?}\n", loops(seed)));
    assert_eq!(String::from_iter(wrong), "");
    errors
}

#[test]
fn random_loops_agree_within_two_percent() {
    let errors = errors(0..40);
    let abridged = errors.iter().filter(|&&error| error != 0.0).count();
    assert!(abridged >= 30, "only {abridged} runs took the shortcut");
}

#[test]
#[ignore = "takes minutes"]
fn many_more_random_loops_agree() {
    let errors: Vec<_> = errors(40..1040).into_iter().map(f64::abs).collect();
    let mean = errors.iter().sum::<f64>() / errors.len() as f64;
    println!(
        "mean {:.3}%, worst {:.3}%",
        100.0 * mean,
        100.0 * errors.into_iter().fold(0.0, f64::max)
    );
}

/// Replays are longest after a long time of idle DRAM, here just as DRAM comes to matter.
#[test]
fn long_runs_with_little_traffic_agree_too() {
    let machine = machine(&["vector.lanes=1", "vector.rate.exp=1"]);
    let errors = (0..8).into_par_iter().map(|seed| {
        let mut loops = random_loops(&mut Rng::with_seed(seed));
        loops.insert(0, Loop { trips: 600, work: 1 << 16, buffers: 1, ..loops[0].clone() });
        loops[1..].iter_mut().for_each(|each| each.work = 0);
        error(&machine, &loops)
    });
    let errors: Vec<_> = errors.collect();
    assert!(errors.iter().all(|error| error.abs() < 0.02), "{errors:?}");
}

#[test]
fn a_new_stride_is_not_taken_for_the_last() {
    for len in [256, 1 << 14] {
        let along = |stride, trips| {
            let streams =
                vec![Stream { tile: bytes(Dram, 0, &[len]), strides: [0, stride], write: false }];
            Loop { streams, inner_trips: u64::MAX, trips, work: 0, buffers: 2 }
        };
        let error = error(&machine(&[]), &[along(len, 17_000), along(1 << 19, 6000)]);
        assert!(error.abs() < 0.005, "{len} B: off by {error}");
    }
}

/// In these loops, cores that drift apart by a few trips meet in fewer banks, and gain 13%.
#[test]
fn cores_that_run_in_step_stay_so() {
    let machine = machine(&["cores=3", "dram.channels=4", "vector.rate.exp=1"]);
    assert_eq!(error(&machine, &random_loops(&mut Rng::with_seed(53))), 0.0);
}
