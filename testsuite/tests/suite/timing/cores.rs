//! The rules of `docs/cores.md`, one at a time.

use tensim_isa::Machine;
use tensim_isa::Memory::Dram;
use tensim_sim::timing::{Cause, CoreStall, Event};

use super::{Instr, Run, bytes, machine, strided, transfer};

fn ideal(cores: usize, more: &[&str]) -> Machine {
    machine(
        &[&[&format!("cores={cores}"), "dram.device=ideal", "dram.bandwidth=16"], more].concat(),
    )
}

fn load(address: u64, len: u64) -> Instr {
    transfer(bytes(Dram, address, &[len]), false)
}

fn ends(run: &Run) -> Vec<u64> {
    (0..run.events.len()).map(|core| run.executions_of(core).last().unwrap().retire).collect()
}

#[test]
fn cores_that_stream_together_end_together() {
    let run = Run::on_cores(&ideal(3, &["dram.slice=160"]), &vec![vec![load(0, 16_000)]; 3]);
    assert_eq!(ends(&run), [2980, 2990, 3000]);
    assert!(run.executions_of(2)[0].stalls().eq([(Cause::Dram, 0..2000)]));
    assert_eq!(run.usage.dram, 3000);
}

#[test]
fn a_barrier_waits_for_the_last_core_and_for_the_network() {
    let programs = [vec![Instr::Barrier, load(0, 16)], vec![load(0, 1600), Instr::Barrier], vec![]];
    let run = Run::on_cores(&ideal(3, &["noc.hop=5"]), &programs);
    let (cause, blocker) = (Cause::Barrier, None);
    assert_eq!(
        run.events[0][0],
        Event::Core(CoreStall { seq: 0, pc: 0, start: 0, end: 120, cause, blocker })
    );
    assert!(run.events[1].contains(&Event::Barrier { arrived: 110, released: 120 }));
    assert_eq!(run.executions()[0].start, 121);
}

#[test]
fn the_cores_of_a_column_share_its_links() {
    let programs = vec![vec![load(0, 4000)]; 16];
    let cycles = |noc| Run::on_cores(&ideal(16, &["dram.bandwidth=null", noc]), &programs).cycles;
    assert_eq!(cycles("noc={topology: crossbar, width: 4, hop: 3}"), 1000 + 6);
    assert_eq!(cycles("noc={topology: mesh, width: 4, hop: 3}"), 2000 + 12);
}

#[test]
fn the_l2_fetches_once_what_all_cores_read() {
    let machine = ideal(4, &["l2={size: 64 KiB, latency: 10}", "dram.latency=50"]);
    let run = Run::on_cores(&machine, &vec![vec![load(0, 1024)]; 4]);
    // The others find the lines on their way, and wait for them.
    assert_eq!(ends(&run), [64 + 50 + 10; 4]);
    assert_eq!([0, 1].map(|core| run.executions_of(core)[0].traffic.fetched), [1024, 0]);
    assert_eq!((run.usage.lookups, run.usage.hits), (32, 24));
}

#[test]
fn the_l2_keeps_what_fits_and_what_was_written_whole() {
    let fetched = |program: &[Instr]| {
        let run = Run::new(&ideal(1, &["l2={size: 4 KiB, ways: 4, line: 64}"]), program.to_vec());
        run.executions().last().unwrap().traffic.fetched
    };
    assert_eq!(fetched(&[load(0, 4096), load(0, 4096)]), 0);
    assert_eq!(fetched(&[load(0, 8192), load(0, 8192)]), 8192);
    assert_eq!(fetched(&[transfer(bytes(Dram, 32, &[256]), true), load(0, 320)]), 2 * 64);
    // Whole lines come, and a pitch that is a power of two does not crowd them into one set.
    let column = transfer(strided(Dram, 0, &[32, 4], &[1024, 1]), false);
    assert_eq!(
        [fetched(std::slice::from_ref(&column)), fetched(&[column.clone(), column])],
        [32 * 64, 0]
    );
}

#[test]
fn the_width_of_the_l2_is_shared() {
    let machine = ideal(4, &["l2={size: 64 KiB, width: 8}", "dram.bandwidth=null"]);
    let run = Run::on_cores(&machine, &vec![vec![load(0, 800)]; 4]);
    assert_eq!(ends(&run), [100, 200, 300, 400]);
    assert!(run.executions_of(3)[0].stalls().eq([(Cause::L2, 0..300)]));
}

#[test]
fn sixteen_streams_come_near_the_peak_of_a_real_device_and_never_pass_it() {
    for model in ["dram.model=fast", "dram.model=detailed"] {
        let machine = machine(&["cores=16", "dram.channels=4", model]);
        let tile = |core: u64, trip: u64| {
            transfer(
                bytes(Dram, core * 0x13_0000 + (trip << 17), &[1 << 17]),
                core.is_multiple_of(4),
            )
        };
        let programs =
            Vec::from_iter((0..16).map(|core| (0..4).map(|trip| tile(core, trip)).collect()));
        let rate = f64::from(8 << 20) / Run::on_cores(&machine, &programs).cycles as f64;
        assert!(
            (0.85..1.0).contains(&(rate / machine.peak_bytes_per_cycle().unwrap())),
            "{model}: {rate}"
        );
    }
}
