//! Addresses.

use tensim_compiler::{Options, Pass, compile_tensor};
use tensim_isa::Machine;
use tensim_sim::simulate;

use super::Tir;

fn addresses(text: &str) -> Vec<u64> {
    let program = Tir::with(text, &[], &["nbin.size=2048B"]).placed();
    program.tensors.keys().filter_map(|tensor| program.address(tensor)).collect()
}

fn refusal(text: &str) -> String {
    let machine = Machine::default().with(&["nbin.size=2048B"]).unwrap();
    Tir::read(text, &[], machine).err().unwrap().0.remove(0).message
}

#[test]
fn too_much_names_the_memory_the_buffers_and_both_sizes() {
    let text = "buffer a: i8[2000] in nbin; buffer t: i8[64] in nbin; movev t, a[:64]";
    assert_eq!(refusal(text), "nbin is too small for `a` (2,000), `t` (64): 2,064 > 2,048 bytes");
    let text = "buffer a: i8[9] in nbin at 0; buffer t: i8[9] in nbin at 8; movev t, a";
    assert_eq!(refusal(text), "`t` overlaps `a`, which is still in use");
}

#[test]
fn not_even_an_unused_buffer_lies_in_an_absent_scratchpad() {
    let machine = Machine::default().with(&["sb=null"]).unwrap();
    let errors = Tir::read("buffer b: i8[4] in sb", &[], machine).err().unwrap().0;
    assert_eq!(errors[0].message, "`b` is in sb, but this machine has no sb");
}

#[test]
fn kernels_alternate_between_the_ends_below_a_resident() {
    let text = "buffer a: i8[3] in nbin; buffer b: i8[9] in nbin; movev a, b[:3]
        buffer c: i8[100] in nbin; buffer resident: i8[48] in nbin at 2000; movev resident, c[:48]
        buffer d: i8[1999] in nbin; movev d[:48], resident";
    assert_eq!(addresses(text), [0, 8, 1896, 2000, 0]);
}

#[test]
fn a_loop_or_a_reference_keeps_a_buffer_alive() {
    let second = "buffer b: i8[64] in dram; storev b, t";
    let last = |middle: &str| {
        let head = "input x: i8[1]; buffer t: i8[64] in nbin; buffer a: i8[64] in dram";
        addresses(&format!("{head}\n{middle}"))[3]
    };
    assert_eq!(last(&format!("loadv t, a; {second}")), 64);
    assert_eq!(last(&format!("for i in 0..2 {{ loadv t, a; {second} }}")), 128);
    assert_eq!(last(&format!("ref p = a; ref q = p; {second}; loadv t, q")), 128);
}

#[test]
fn staggered_streams_keep_their_rows_open() {
    let Tir { sources, program, machine } =
        Tir::new(include_str!("../../../../examples/streams.tir"));
    let [staggered, packed] = [vec![], vec![Pass::Layout]].map(|disabled| {
        let options = Options { disabled, ..Options::default() };
        let code = compile_tensor(program.clone(), &sources, &machine, &options).unwrap().program;
        simulate(&code, &machine, None, Default::default()).unwrap().report.cycles
    });
    assert!(4 * staggered < 3 * packed, "{staggered} against {packed}");
}
