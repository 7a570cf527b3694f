//! The rules of `docs/timing.md`, one at a time.

use std::cell::Cell;

use tensim_isa::Memory::{Dram, NBin, NBout, Sb};
use tensim_isa::{DType, Descriptor, Machine};
use tensim_sim::timing::{Cause, Detail, Event, Timeline};

use super::{Instr, Run, bytes, machine, strided, time, transfer};

fn ideal(more: &[&str]) -> Machine {
    machine(&[&["dram.device=ideal", "dram.bandwidth=16", "dram.latency=100"], more].concat())
}

fn load(address: u64, len: u64) -> Instr {
    transfer(bytes(Dram, address, &[len]), false)
}

fn gemm() -> Instr {
    let dst = Descriptor::dense(NBout, 0, DType::I32, &[128, 32]);
    Instr::GemmAcc(dst, bytes(NBin, 0, &[128, 128]), bytes(Sb, 0, &[128, 32]))
}

#[test]
fn a_reader_stalls_until_its_data_arrives() {
    let read = Instr::Exp(bytes(NBout, 0, &[4]), bytes(NBin, 60, &[4]));
    let run = Run::new(&ideal(&[]), [load(0, 64), read]).executions();
    assert_eq!((run[0].start, run[0].end, run[0].retire), (0, 4, 104));
    assert!(run[1].stalls().eq([(Cause::Data, 1..104)]));
    assert_eq!(run[1].blocker.map(|blocker| blocker.pc), Some(0));
}

#[test]
fn an_overwrite_waits_for_the_store() {
    let overwrite = Instr::Exp(bytes(NBout, 0, &[2]), bytes(NBin, 0, &[2]));
    let run = Run::new(&ideal(&[]), [transfer(bytes(Dram, 0, &[2]), true), overwrite]).executions();
    assert!(run[1].stalls().eq([(Cause::Buffer, 1..run[0].retire)]));
}

#[test]
fn accumulation_runs_at_full_rate() {
    let run = Run::new(&ideal(&[]), vec![gemm(); 100]).executions();
    assert!(run[0].end < run[0].retire);
    assert!(run.windows(2).all(|pair| pair[1].start == pair[0].end));
}

#[test]
fn loads_overlap_their_latency_unless_the_queue_is_full() {
    let loads = || (0..10).map(|i| load(160 * i, 160));
    assert_eq!(Run::new(&ideal(&[]), loads()).cycles, 10 * 10 + 100);
    let one_at_a_time = Run::new(&ideal(&["load.queue=1"]), loads());
    assert_eq!(one_at_a_time.cycles, 10 * (10 + 100));
    assert!(one_at_a_time.executions()[1].stalls().eq([(Cause::Queue, 10..110)]));
}

#[test]
fn dram_serves_the_transfer_that_is_ready_first() {
    let prefetch = Instr::Copy(bytes(NBin, 1 << 16, &[16_000]), bytes(Dram, 4096, &[16_000]));
    let program = [gemm(), transfer(bytes(Dram, 0, &[64]), true), prefetch];
    let run = Run::new(&ideal(&["dram.slice=16000"]), program).executions();
    assert_eq!((run[2].start, run[2].end), (2, 1002));
    let computed = run[0].retire;
    assert!(run[1].stalls().eq([(Cause::Data, 1..computed), (Cause::Dram, computed..1002)]));
}

#[test]
fn a_store_takes_its_turn_between_the_slices_of_a_load() {
    let prefetch = Instr::Copy(bytes(NBin, 1 << 16, &[16_000]), bytes(Dram, 4096, &[16_000]));
    let program = [gemm(), transfer(bytes(Dram, 0, &[64]), true), prefetch];
    let run = Run::new(&ideal(&["dram.slice=1600"]), program).executions();
    assert_eq!((run[0].retire, run[1].start, run[1].end), (350, 402, 406));
    assert_eq!(run[2].end, 1006);
    assert!(run[2].stalls().eq([(Cause::Dram, 2..6)]));
}

#[test]
fn units_take_turns_at_a_port() {
    let exp = Instr::Exp(bytes(NBout, 0, &[400]), bytes(NBin, 0, &[400]));
    let copy = Instr::Copy(bytes(Sb, 0, &[800]), bytes(NBin, 1024, &[800]));
    let run = |ports| {
        Run::new(&ideal(&["nbin.width=4", ports]), [exp.clone(), copy.clone()]).executions()
    };
    assert!(run("nbin.ports=1")[1].stalls().eq([(Cause::Port, 1..100)]));
    assert_eq!(run("nbin.ports=1")[1].end, 100 + 200);
    assert_eq!(run("nbin.ports=2"), run("nbin.ports=null"));
}

#[test]
fn the_engine_moves_one_run_at_a_time() {
    let tile = transfer(strided(Dram, 0, &[10, 5], &[64, 1]), false);
    assert_eq!(Run::new(&ideal(&["dram.width=4"]), [tile]).cycles, 10 * 2 + 100);
}

#[test]
fn typical_streams_at_over_nine_tenths_of_its_peak() {
    for model in ["dram.model=fast", "dram.model=detailed"] {
        for (len, write) in [(1 << 16, false), (1 << 16, true), (512, false)] {
            let tiles = (0..(4 << 20) / len).map(|i| transfer(bytes(Dram, i * len, &[len]), write));
            let rate = f64::from(4 << 20) / Run::new(&machine(&[model]), tiles).cycles as f64;
            assert!((0.9 * 51.2..51.2).contains(&rate), "{model}, {len} B: {rate} B/cycle");
        }
    }
}

#[test]
fn short_runs_share_their_bursts() {
    let time = |tensor| Run::new(&machine(&[]), [transfer(tensor, false)]).cycles;
    assert_eq!(time(strided(Dram, 0, &[4096], &[8])), time(bytes(Dram, 0, &[4096 * 8])));
}

#[test]
fn a_gather_costs_more_than_consecutive_rows() {
    let indices = Descriptor::dense(NBin, 1 << 17, DType::I32, &[1024]);
    let rows = bytes(NBin, 0, &[1024, 128]);
    let gather = Instr::Gather(rows, bytes(Dram, 0, &[1 << 20, 128]), indices);
    let [gathered, plain] = [gather, load(0, 1 << 17)].map(|i| Run::new(&machine(&[]), [i]).cycles);
    assert!(plain < gathered && gathered < 4 * plain, "{gathered} against {plain}");
}

#[test]
fn links_work_side_by_side() {
    let machine = machine(&["dram.device=ideal", "dram.links={nbin: 2, sb: 4, nbout: 1}"]);
    let filter = || Instr::Copy(bytes(Sb, 0, &[400]), bytes(Dram, 1024, &[400]));
    let result = || transfer(bytes(Dram, 2048, &[150]), true);
    let cycles = |program: &[Instr]| Run::new(&machine, program.to_vec()).cycles;
    assert_eq!([load(0, 400), filter(), result()].map(|alone| cycles(&[alone])), [200, 100, 150]);
    assert_eq!(cycles(&[load(0, 400), load(400, 400)]), 400);
    assert_eq!(cycles(&[filter(), load(0, 400), result()]), 1 + 200);
}

#[test]
fn a_huge_transfer_is_timed_from_its_start() {
    let huge = transfer(strided(Dram, 0, &[1 << 22, 4096], &[8192, 1]), false);
    let rate = (1u64 << 34) as f64 / Run::new(&machine(&[]), [huge]).cycles as f64;
    assert!((0.9 * 51.2..51.2).contains(&rate), "{rate} B/cycle");
}

#[test]
fn a_waiting_store_does_not_hold_back_every_later_event() {
    let machine = ideal(&["matrix.startup=1000000"]);
    let busywork = Instr::Copy(bytes(NBin, 1 << 16, &[1]), bytes(Sb, 1 << 16, &[1]));
    let program = [gemm(), transfer(bytes(Dram, 0, &[64]), true)].into_iter();
    let (issued, mut emitted) = (Cell::new(0), 0);
    let program = program.chain(std::iter::repeat_n(busywork, 50_000)).enumerate();
    let program = program.inspect(|_| issued.set(issued.get() + 1));
    time(&mut Timeline::new(&machine, 1, Detail::default()), vec![program], &mut |_, event| {
        emitted += u32::from(matches!(event, Event::Tensor(_)));
        assert!(issued.get() - emitted < 20_000);
    });
    assert_eq!(emitted, 50_002);
}
