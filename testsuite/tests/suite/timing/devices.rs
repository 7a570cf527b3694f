//! Each DRAM timing, on the shortest stream that it decides, with its value taken from the device,
//! and each device against its datasheet's peak.

use tensim_isa::Memory::Dram;
use tensim_isa::machine::Part;
use tensim_sim::timing::dram::Controller;

use super::{Run, bytes, machine, transfer};

/// Burst numbers under [`MAPPING`], on one channel of DDR4.
const MAPPING: &str = "dram.mapping=row-channel-rank-bank-group-column";
const GROUP: u64 = 1 << 7;
const BANK: u64 = 1 << 9;
const RANK: u64 = 1 << 11;
const ROW: u64 = 1 << 12;

const BOTH: &[&str] = &["fast", "detailed"];
const DETAILED: &[&str] = &["detailed"];

/// A burst to read or write, or the start of a new batch.
#[derive(Clone, Copy, Debug)]
enum Ask {
    R(u64),
    W(u64),
    At(u64),
}
use Ask::{At, R, W};

/// Checks when the last data ends, on the stock device and with every timing changed.
#[track_caller]
fn check(models: &[&str], keys: &[&str], stream: &[Ask], expected: fn(&Part) -> u64) {
    let changed = "dram.params={cl: 25, cwl: 17, trcd: 19, trp: 27, tras: 61, tccd_s: 5, \
        tccd_l: 11, trrd_s: 6, trrd_l: 13, tfaw: 47, twtr_s: 7, twtr_l: 15, twr: 29, trtp: 14, \
        trtrs: 3, trfc: 500}";
    for (model, timings) in models.iter().flat_map(|m| [(m, MAPPING), (m, changed)]) {
        let model = format!("dram.model={model}");
        let dram = machine(&[&["dram.channels=1", MAPPING, &model, timings], keys].concat()).dram;
        let mut controller = Controller::new(&dram, dram.latency).unwrap();
        for ask in stream {
            match *ask {
                R(burst) => controller.request(burst..burst + 1, false),
                W(burst) => controller.request(burst..burst + 1, true),
                At(time) => {
                    controller.finish();
                    controller.begin(time);
                }
            }
        }
        assert_eq!(controller.finish(), expected(&dram.part().unwrap()), "{model} {timings}");
    }
}

/// A read, and a write, of a closed bank.
fn read(p: &Part) -> u64 {
    1 + p.trcd + p.cl + p.burst_cycles
}

fn write(p: &Part) -> u64 {
    1 + p.trcd + p.cwl + p.burst_cycles
}

#[test]
fn a_row_is_opened_once() {
    check(BOTH, &[], &[R(0)], read);
    check(BOTH, &[], &[W(0)], write);
    check(BOTH, &[], &[R(0), At(500), R(1)], |p| 500 + read(p) - p.trcd);
    check(BOTH, &[], &[R(0), At(500), R(ROW)], |p| 500 + p.trp + read(p));
}

#[test]
fn column_commands_keep_their_distance() {
    let open = |last| [R(0), R(GROUP), R(RANK), At(500), R(1), last];
    check(BOTH, &[], &[R(0), R(1)], |p| read(p) + p.tccd_l);
    check(BOTH, &[], &open(R(GROUP)), |p| 500 + read(p) - p.trcd + p.tccd_s);
    check(DETAILED, &[], &open(R(RANK)), |p| 500 + read(p) - p.trcd + p.burst_cycles + p.trtrs);
}

#[test]
fn a_row_closes_only_when_it_may() {
    check(BOTH, &[], &[R(0), R(ROW)], |p| p.tras + p.trp + read(p));
    check(BOTH, &[], &[R(0), At(500), R(1), R(ROW)], |p| 500 + p.trtp + p.trp + read(p));
    check(BOTH, &[], &[W(0), W(ROW)], |p| write(p) + p.twr + p.trp + write(p) - 1);
}

#[test]
fn activations_keep_their_distance() {
    let five = [R(0), R(GROUP), R(2 * GROUP), R(3 * GROUP), R(BANK)];
    check(DETAILED, &[], &five[..2], |p| p.trrd_s + read(p));
    check(DETAILED, &[], &[R(0), R(BANK)], |p| p.trrd_l + read(p));
    check(BOTH, &["dram.params.tfaw=100"], &five, |p| p.tfaw + read(p));
}

#[test]
fn the_bus_turns_around() {
    check(BOTH, &[], &[R(0), W(1)], |p| read(p) + p.trtrs + p.burst_cycles);
    let reread = [W(0), At(5), R(1)];
    check(DETAILED, &[], &reread, |p| write(p) + p.twtr_l + p.cl + p.burst_cycles);
    check(BOTH, &[], &[W(0), At(5), R(GROUP)], |p| write(p) + p.twtr_s + p.cl + p.burst_cycles);
}

#[test]
fn row_hits_go_first() {
    check(BOTH, &[], &[R(0), R(ROW), R(1), R(ROW + 1), At(500), R(ROW + 2)], |p| {
        500 + read(p) - p.trcd
    });
    check(DETAILED, &[], &[R(0), R(ROW), R(1)], |p| p.tras + p.trp + read(p));
}

#[test]
fn refresh_blocks_one_rank() {
    let keys = &["dram.params.trefi=4000"];
    check(BOTH, keys, &[R(0), At(2000), R(1)], |p| 1999 + p.trp + p.trfc + read(p));
    check(BOTH, keys, &[At(2000), R(RANK)], |p| 2000 + read(p));
    check(BOTH, &["dram.params.trfc=0"], &[At(6240), R(0)], |p| 6240 + read(p));
}

#[test]
fn the_cap_counts_a_read_until_it_is_answered() {
    let keys = &["dram.outstanding=1", "dram.latency=50"];
    check(BOTH, keys, &[R(0), R(1)], |p| read(p) + 50 + 1 + read(p) - p.trcd);
}

#[test]
fn channels_work_side_by_side() {
    check(BOTH, &["dram.channels=2"], &[R(0), R(ROW)], read);
}

#[test]
fn a_stream_nears_the_datasheets_peak_and_never_beats_it() {
    // The channels of a module, a 64-bit package or a stack, and its GB/s.
    let products =
        [("ddr5", 2, 38.4), ("lpddr5", 4, 51.2), ("hbm2e", 8, 409.6), ("hbm3", 16, 819.2)];
    for (device, channels, peak) in products {
        for (model, write) in BOTH.iter().flat_map(|model| [(model, false), (model, true)]) {
            let keys = format!("dram={{device: {device}, channels: {channels}, model: {model}}}");
            let machine = machine(&[&keys, "nbin.width=4096", "nbout.width=4096"]);
            // At 1 GHz, bytes per cycle are GB/s.
            assert_eq!(machine.dram.peak_bytes_per_cycle(machine.clock), Some(peak));
            let (tiles, size) = (4 * channels, 256 << 10);
            let stream = (0..tiles).map(|i| transfer(bytes(Dram, i * size, &[size]), write));
            let share = (tiles * size) as f64 / Run::new(&machine, stream).cycles as f64 / peak;
            println!("{keys}, write {write}: {:.1}% of the peak", 100.0 * share);
            assert!((0.85..1.0).contains(&share), "{keys}, write {write}: {share}");
        }
    }
}

#[test]
fn impossible_devices_are_refused() {
    for (key, message) in [
        ("dram.channels=0", "between 1 and 256"),
        ("dram.bandwidth=8", "only to `device: ideal`"),
        ("dram.mapping=row-bank", "not a mapping"),
        ("dram.params.banks=3", "power of two"),
        ("dram.params.trefi=600", "no time between refreshes"),
    ] {
        let error = tensim_isa::Machine::default().with(&[key]).unwrap_err();
        assert!(format!("{error:?}").contains(message), "{error:?}");
    }
}
