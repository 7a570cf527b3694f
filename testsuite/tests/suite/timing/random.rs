//! Seeded random programs on random machines.

use fastrand::Rng;
use tensim_isa::machine::Device;
use tensim_isa::{Machine, Memory, Unit};
use tensim_sim::timing::Event;

use super::{Instr, Run, bytes, clocked, strided};

fn machine(rng: &mut Rng, dram: &[String]) -> Machine {
    let mut keys = vec![
        format!("core.startup={}", rng.u64(..3)),
        format!("core.issue={}", rng.u64(1..3)),
        format!("core.access={}", rng.u64(..3)),
        format!("nbin.width={}", rng.u64(2..20)),
        format!("matrix.rows={}", rng.u64(1..5)),
        format!("matrix.cols={}", rng.u64(1..5)),
        format!("vector.lanes={}", rng.u64(4..20)),
        format!("dram.latency={}", rng.u64(..20)),
    ];
    for unit in Unit::ALL {
        keys.push(format!("{unit}.queue={}", rng.u64(1..7)));
        keys.push(format!("{unit}.latency={}", rng.u64(..6)));
    }
    // A random key may well have no effect beside the others.
    Machine::default().assign(&[&keys, dram].concat()).unwrap().0
}

/// Every tile has one pitch, for which the event model's hazards are exact.
fn instruction(rng: &mut Rng) -> Instr {
    use Memory::*;
    let [m, n, k] = [(); 3].map(|()| rng.u64(2..6));
    let [from, to] = [(); 2].map(|()| Memory::SCRATCHPADS[rng.usize(..3)]);
    let (kind, write, memory) = (rng.u32(..20), rng.bool(), Memory::ALL[rng.usize(..4)]);
    let mut tile = |memory, shape: [u64; 2]| strided(memory, rng.u64(..160), &shape, &[16, 1]);
    match kind {
        0..5 => Instr::Copy(tile(to, [m, n]), tile(Dram, [m, n])),
        5..8 => Instr::Copy(tile(Dram, [m, n]), tile(from, [m, n])),
        8..10 => Instr::Copy(tile(to, [m, n]), tile(from, [m, n])),
        10..13 => Instr::GemmAcc(tile(NBout, [m, n]), tile(NBin, [m, k]), tile(Sb, [k, n])),
        13..16 => Instr::Exp(tile(NBout, [m, n]), tile(if write { NBout } else { NBin }, [m, n])),
        16 => Instr::Access(bytes(memory, rng.u64(..160), &[]), write),
        17 if k == 2 => Instr::Sync,
        18 if k < 4 => Instr::Barrier,
        _ => Instr::Scalar,
    }
}

/// Checks what the reports rely on.
fn assert_consistent(run: &Run) {
    for events in &run.events {
        let (mut unit_free, mut core_free, mut seq) = ([0; Unit::ALL.len()], 0, 0);
        for event in events {
            let this = match event {
                Event::Tensor(e) => {
                    assert!(e.issue <= e.start && e.start < e.end && e.end <= e.retire, "{e:?}");
                    let since = e.stalls().next().map_or(e.start, |(_, stall)| stall.start);
                    assert!(unit_free[e.unit as usize] <= since && e.retire <= run.cycles, "{e:?}");
                    assert!(e.blocker.is_some() || e.ready() == e.issue, "{e:?}");
                    unit_free[e.unit as usize] = e.end;
                    e.seq
                }
                Event::Core(stall) => {
                    assert!(core_free <= stall.start && stall.start < stall.end, "{stall:?}");
                    core_free = stall.end;
                    stall.seq
                }
                Event::Barrier { .. } => seq,
            };
            assert!(std::mem::replace(&mut seq, this) <= this, "{event:?} is out of order");
        }
    }
}

/// Keys for what cores and units share, and a program for each core.
fn shared(rng: &mut Rng, keys: &mut Vec<String>) -> Vec<Vec<Instr>> {
    let cores = [1, 1, 2, 3, 5, 14][rng.usize(..6)];
    keys.extend([format!("cores={cores}"), format!("dram.slice={}", rng.u64(1..30))]);
    if rng.bool() {
        let (topology, width) =
            (["crossbar", "mesh"][rng.usize(..2)], ["1", "4", "null"][rng.usize(..3)]);
        keys.push(format!("noc={{topology: {topology}, hop: {}}}", rng.u64(..4)));
        keys.push(format!("noc.width={width}"));
    }
    for memory in Memory::SCRATCHPADS {
        keys.push(format!("{memory}.ports={}", ["1", "2", "null", "null"][rng.usize(..4)]));
    }
    let program = |_| (0..rng.usize(20..160 / cores + 30)).map(|_| instruction(rng)).collect();
    (0..cores).map(program).collect()
}

#[test]
fn events_match_the_clocked_model() {
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let bandwidth = ["0.5", "3", "7.6", "null"][rng.usize(..4)];
        let mut keys = vec!["dram.device=ideal".into(), format!("dram.bandwidth={bandwidth}")];
        let programs = shared(rng, &mut keys);
        let machine = machine(rng, &keys);
        let run = Run::on_cores(&machine, &programs);
        let (times, cycles) = clocked::run(&machine, &programs);
        for (core, times) in times.into_iter().enumerate() {
            assert_eq!(run.executions_of(core).len(), times.len());
            for (e, times) in run.executions_of(core).iter().zip(times) {
                assert_eq!(
                    [e.issue, e.start, e.end, e.retire],
                    times,
                    "seed {seed}, core {core}: {e:?}"
                );
            }
        }
        assert_eq!(run.cycles, cycles, "seed {seed}");
        assert_consistent(&run);
    }
}

#[test]
fn odd_devices_keep_events_consistent_and_never_beat_their_peak() {
    let devices = Vec::from_iter(Device::ALL.into_iter().filter(|&it| it != Device::Ideal));
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let mut fields = ["channel", "rank", "group", "bank", "column"];
        rng.shuffle(&mut fields);
        let mut keys = vec![
            format!("dram.device={}", rng.choice(&devices).unwrap()),
            format!("dram.model={}", ["fast", "detailed"][rng.usize(..2)]),
            format!("dram.mapping=row-{}", fields.join("-")),
            format!("dram.channels={}", rng.u64(1..5)),
            format!("dram.outstanding={}", ["1", "3", "40", "null", "null"][rng.usize(..5)]),
            format!("dram.params.row_bytes={}", 8 << rng.u32(..4)),
            format!("dram.params.burst_bytes={}", 1 << rng.u32(..4)),
            format!("clock={} MHz", rng.u64(100..5000)),
        ];
        for key in ["queue", "bank_queue", "row_hits", "trcd", "tras", "tccd_l", "cwl", "tfaw"] {
            keys.push(format!("dram.params.{key}={}", 1 << rng.u32(..7)));
        }
        if rng.bool() {
            keys.push(format!("l2={{size: 64, ways: 2, line: {}, width: 7}}", 1 << rng.u32(..5)));
        }
        let programs = shared(rng, &mut keys);
        let machine = machine(rng, &keys);
        let run = Run::on_cores(&machine, &programs);
        let moved =
            (0..programs.len()).flat_map(|core| run.executions_of(core)).map(|e| match e.unit {
                Unit::Store => e.traffic.bytes,
                _ => e.traffic.fetched,
            });
        let least = moved.sum::<u64>() as f64 / machine.peak_bytes_per_cycle().unwrap();
        assert_consistent(&run);
        assert!(run.cycles as f64 >= least, "seed {seed}");
    }
}
