//! `core.id`, `core.count`, `barrier` and `parallel for`.

use tensim_compiler::tensor::Alias;
use tensim_isa::Machine;

use super::Tir;
use super::errors::assert_refused;
use super::text::assert_round_trips;

fn on(cores: u64, text: &str) -> Tir {
    Tir::with(text, &[], &[&format!("cores={cores}")])
}

/// The first output, which holds small integers.
fn numbers(tir: &Tir) -> Vec<u64> {
    tir.outputs()[0].1.bits().collect()
}

const MARK: &str = "output y: i32[7]; buffer t: i32[1] in nbin
proc mark(at, value) { fill t, value; storev y[at +: 1], t }\n";

#[test]
fn cores_take_the_trips_of_a_parallel_loop_in_turn() {
    let marks = |cores, range: &str| {
        let tir = on(cores, &format!("{MARK}parallel for i in {range} {{ mark(i, 1 + core.id) }}"));
        assert_round_trips(&tir);
        numbers(&tir)
    };
    assert_eq!(marks(1, "0..7"), [1; 7]);
    assert_eq!(marks(3, "0..7"), [1, 2, 3, 1, 2, 3, 1]);
    assert_eq!(marks(7, "0..7"), [1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(marks(9, "1..7 step 2"), [0, 1, 0, 2, 0, 3, 0]);
    assert_eq!(marks(2, "4..2"), [0; 7]);
}

#[test]
fn a_run_can_set_the_trips() {
    let tir = on(3, &format!("arg n in 0..8\n{MARK}parallel for i in 0..n {{ mark(i, 1) }}"));
    for n in 0..8 {
        assert_eq!(tir.outputs_at(&[("n", n)])[0].1.bits().sum::<u64>(), n as u64);
    }
}

#[test]
fn a_program_runs_on_all_cores_on_as_many_as_it_states_or_on_one() {
    let cores = |text: &str| on(5, text).compile().needs.cores;
    let each = format!("{MARK}mark(core.id, core.count)");
    assert_eq!(numbers(&on(5, &each)), [5, 5, 5, 5, 5, 0, 0]);
    let stated = on(5, &format!("core.count = 2\n{each}\nbuffer b: i8[core.count] in dram"));
    assert_eq!(numbers(&stated), [2, 2, 0, 0, 0, 0, 0]);
    assert_round_trips(&stated);
    assert_eq!([cores("barrier"), cores(&format!("{MARK}mark(0, 1)"))], [Some(5), Some(1)]);
}

#[test]
fn the_words_are_still_names() {
    let text = "output core: i32[2]; buffer barrier: i32[1] in nbin; let core.id = 7
        for parallel in 0..2 { fill barrier, core.id + parallel; storev core[parallel +: 1], barrier }";
    let tir = on(4, text);
    assert_eq!((numbers(&tir), tir.compile().needs.cores), (vec![7, 8], Some(1)));
    assert_round_trips(&tir);
}

#[test]
fn faults_are_placed() {
    assert_refused(&[
        ("core.count = 2", "core.count", "runs on 2 cores, and the machine has 1"),
        ("core.count = 0", "0", "at least 1"),
        ("core.count = 2000", "2000", "at most 1024"),
        ("core.id = 1", "core.id", "expected `core.count =`"),
        ("barrier; core.count = 1", "core.count", "before anything else"),
        ("buffer d: i8[core.count] in dram", "core.count", "only after `core.count = N`"),
        ("buffer d: i8[core.id] in dram", "core.id", "must not depend on `core.id`"),
        ("barrier a", "barrier", "no operands"),
        ("paralel for i in 0..2 { fill a, 0 }", "paralel", "only `parallel`"),
        ("parallel for i in 0..2 { barrier }", "barrier", "within a parallel loop"),
        ("if core.id == 0 { barrier }", "barrier", "depends on `core.id`"),
        ("for i in 0..core.id { barrier }", "barrier", "depends on `core.id`"),
        ("parallel for i in core.id..2 { fill a, 0 }", "fill", "depends on `core.id`"),
        ("parallel for i in 0..2 { parallel for j in 0..2 { fill a, 0 } }", "fill", "within a"),
    ]);
}

#[test]
fn bounds_are_checked_on_every_core() {
    let text = format!("{MARK}mark(core.id, 1)");
    assert_eq!(numbers(&on(7, &text)), [1; 7]);
    let machine = Machine::default().with(&["cores=8"]).unwrap();
    let error = Tir::read(&text, &[], machine).err().unwrap().0.remove(0);
    assert!(error.message.contains("index 7 is outside"), "{}", error.message);
    assert_eq!(error.help, ["with core.count = 8, core.id = 7"]);
}

#[test]
fn a_load_stays_after_a_barrier_unless_nothing_writes_its_array() {
    let loads = |array: &str| {
        let text = format!(
            "core.count = 2
             input x: i32[3]; output y: i32[2]; var shared: i32[3]
             buffer next: i32[1] in nbin; buffer t: i32[1] in nbin
             loadv next, {array}[core.id + 1 +: 1]
             barrier
             fill t, 5; storev shared[core.id +: 1], t
             barrier
             loadv next, {array}[core.id + 1 +: 1]; storev y[core.id +: 1], next"
        );
        let (tir, optimised) = (on(2, &text), on(2, &text).optimised(Alias::Merge));
        assert_eq!(optimised.outputs(), tir.outputs());
        optimised.program.to_string().matches("loadv").count()
    };
    assert_eq!(["shared", "x"].map(loads), [2, 1]);
}

#[test]
fn a_load_leaves_a_parallel_loop_only_on_the_cores_that_make_a_trip() {
    let text =
        "output y: i32[2]; var shared: i32[1]; buffer t: i32[1] in nbin; buffer u: i32[1] in nbin
        if core.id == 0 { fill u, 9; storev shared, u }
        parallel for i in 0..1 { loadv t, shared; storev y[i +: 1], t }";
    let optimised = on(4, text).optimised(Alias::Merge);
    assert!(optimised.program.to_string().contains("if core.id < 1 {\n  loadv t, shared"));
    assert_eq!(numbers(&optimised), [9, 0]);
}

#[test]
fn shared_buffers_take_each_others_place_only_across_a_barrier() {
    let second = |between: &str| {
        let text = format!(
            "buffer t: i8[16] in nbin; buffer a: i8[4, 16] in dram; storev a[core.id, :], t
             {between}; buffer b: i8[4, 16] in dram; storev b[3 - core.id, :], t"
        );
        let placed = on(4, &text).placed();
        placed.tensors.keys().filter_map(|tensor| placed.address(tensor)).next_back().unwrap()
    };
    assert_eq!(["barrier", "", "for i in 0..0 { barrier }"].map(second), [0, 64, 64]);
}

#[test]
fn the_example_gives_the_same_softmax_on_any_number_of_cores() {
    let text = include_str!("../../../../examples/softmax_cores.tir");
    let defines = [("tiles".into(), "11".into()), ("t".into(), "40".into())];
    let outputs = |cores| Tir::with(text, &defines, &[cores]).optimised(Alias::Merge).outputs();
    let alone = outputs("cores=1");
    let total: f32 = alone[0].1.bits().map(|bits| f32::from_bits(bits as u32)).sum();
    assert!((total - 1.0).abs() < 1e-5, "{total}");
    for cores in ["cores=3", "cores=11", "cores=64"] {
        assert_eq!(outputs(cores), alone);
    }
}
