//! The most bytes that are live at once, in programs that can be followed by hand.

use tensim_isa::Memory;

use super::{Case, machine};

/// Tiles of 1,000, 200 and 30 bytes: at the bottom, in the middle and at the top of NBin.
const TILES: &str = "
    tensor.i8 t0, nbin[0], (1000)
    tensor.i8 t1, nbin[100000], (200)
    tensor.i8 t2, nbin[262114], (30)
";

fn peak_on(overrides: &[&str], text: &str) -> u64 {
    Case::new(text, machine(overrides)).time().scratchpads[&Memory::NBin].peak_bytes
}

/// Of these instructions on [`TILES`], each of which ends before the next starts.
fn peak(instructions: &[&str]) -> u64 {
    peak_on(&[], &(TILES.to_owned() + &instructions.join("\nsync\n")))
}

#[test]
fn a_tile_is_live_from_its_write_to_its_last_read() {
    let (use_0, use_1) = ("addv t0, t0, t0", "addv t1, t1, t1");
    assert_eq!(peak(&["fill t0, 1", "fill t1, 1", "fill t2, 1"]), 1000);
    assert_eq!(peak(&["fill t0, 1", "fill t1, 1", use_0, "fill t2, 1"]), 1200);
    assert_eq!(peak(&["fill t1, 1", use_1, "fill t0, 1", "fill t2, 1", use_0]), 1030);
    assert_eq!(peak(&["fill t1, 1", use_1, "fill t0, 1", "fill t2, 1", use_0, use_1]), 1230);
    // The second value is another, and the zeros that a scratchpad starts with are one too.
    assert_eq!(peak(&["fill t1, 1", "fill t0, 1", "fill t1, 2", use_1]), 1000);
    assert_eq!(peak(&["fill t0, 1", use_1]), 1200);
}

#[test]
fn the_extent_is_the_highest_address() {
    let report = Case::new(&format!("{TILES}fill t2, 1"), machine(&[])).time();
    let used = report.scratchpads[&Memory::NBin];
    assert_eq!((used.peak_bytes, used.extent_bytes), (30, 262_144));
}

#[test]
fn a_part_that_is_read_later_lives_alone() {
    let part = "tensor.i8 t3, nbin[400], (100)\naddv t3, t3, t3";
    let large = "tensor.i8 t4, nbin[2000], (5000)\nfill t4, 1";
    assert_eq!(peak(&["fill t0, 1", large, part]), 5100);
}

#[test]
fn columns_that_are_written_in_turn_keep_each_other_alive() {
    let columns = |at| format!("tensor.i8 t3, nbin[{at}], (10, 50), (100, 1)\nfill t3, 1");
    let steps = [&columns(0), "fill t1, 1", &columns(50), "addv t0, t0, t0"];
    // A strided tile counts from its first byte to its last.
    assert_eq!(peak(&steps), 950 + 200);
}

#[test]
fn scalars_are_live_too() {
    let (store, load) = ("store.i32 nbin[5000], r1", "load.i32 r2, nbin[5000]");
    assert_eq!(peak(&[store, "fill t0, 1", load]), 1004);
    assert_eq!(peak(&[store, load, "fill t0, 1", store, load]), 1000);
}

#[test]
fn a_tile_that_is_loaded_ahead_counts_while_it_waits() {
    let text = |wait: &str| {
        format!(
            ".input x: f32[1024]
                   tensor.f32 t0, dram[x], (1024)
            again: and.i64 r2, r1, 1
                   mult.i64 r2, r2, 200000
                   tensor.f32 t1, nbin[r2], (1024)
                   loadv.nbin.dram t1, t0
                   expv t1, t1
                   {wait}
                   add.i64 r1, r1, 1
                   less.i64 r3, r1, 500
                   branch r3, again"
        )
    };
    assert_eq!(peak_on(&[], &text("")), 2 * 4096);
    assert_eq!(peak_on(&[], &text("sync")), 4096);
    // Each core has scratchpads of its own.
    assert_eq!(peak_on(&["cores=3"], &text("")), 2 * 4096);
}
