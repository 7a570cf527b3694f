//! Schedules: what is emitted pins the same program, and what cannot be kept is refused at its key.

use tensim_compiler::{Compiled, Options, Schedule, compile};
use tensim_isa::machine::PRESETS;
use tensim_isa::{DType, Machine, Tensor};
use tensim_sim::simulate;
use tensim_testsuite::differential::{Subject, machine};
use tensim_testsuite::random;

const DENSE: &str = "input x: f16[48, 40]; input w: f16[40, 24]; let z = matmul(x, w)
                     output y: f32[48, 24] = z";
const CONV: &str = "input x: f16[1, 4, 9, 9]; input w: f16[8, 4, 3, 3]; let z = conv(x, w)
                    output y: f32[1, 8, 7, 7] = z";

/// A failure is the message, and the text that it points at.
fn pin(source: &str, machine: &Machine, schedule: &str) -> Result<Compiled, (String, String)> {
    let Subject { mut sources, program } = Subject::parse(source, &[]).unwrap();
    let file = sources.add("pins.yaml", schedule);
    let compiled = Schedule::read(&sources, file).and_then(|schedule| {
        let options = Options { schedule: Some(schedule), ..Options::default() };
        compile(&program, &sources, machine, &options)
    });
    compiled.map_err(|error| {
        let span = error.labels[0].0;
        (error.message, sources.get(span.file).text[span.start..span.end].into())
    })
}

fn search(source: &str, machine: &Machine) -> Compiled {
    Subject::parse(source, &[]).unwrap().compile(machine, &[]).unwrap()
}

#[track_caller]
fn assert_refused(source: &str, schedule: &str, cause: &str, place: &str) {
    let (message, text) = pin(source, &Machine::default(), schedule).map(drop).unwrap_err();
    assert!(message.contains(cause), "{message}");
    assert_eq!(text, place, "{message}");
}

#[test]
fn an_emitted_schedule_gives_the_same_program() {
    for (seed, preset) in (0..15).zip(PRESETS.iter().cycle()) {
        let source = random::program(seed).source;
        let cores = format!("cores={}", [1, 3, 16][seed as usize % 3]);
        let machine = machine(preset.name, &["nbin.size=1KiB", "nbout.size=1KiB", &cores]).unwrap();
        let searched = search(&source, &machine);
        let pinned = pin(&source, &machine, &searched.schedule()).unwrap();
        assert!(pinned.program.to_bytes() == searched.program.to_bytes(), "seed {seed}");
    }
}

#[test]
fn cores_are_pinned_or_searched() {
    let machine = machine("typical", &["cores=8"]).unwrap();
    let pinned = |source, pins: &str| pin(source, &machine, &format!("layers: {{ z: {pins} }}"));
    let cores = |pins| pinned(DENSE, pins).unwrap().program.needs.cores;
    assert_eq!(cores("{ cores: { m: 6 } }"), Some(6));
    assert_eq!(cores("{ cores: { m: 2, n: 3 }, tile: { n: 8 } }"), Some(6));
    assert_eq!(cores("{ cores: {} }"), Some(1));
    assert_eq!(cores("{ tile: { m: 48, n: 24 } }"), Some(1));

    let scan = "input x: f32[9, 9]; output z: f32[9, 9] = cumsum(x, axis = 1)";
    let attention = "input q: f32[4, 9, 8]; output z: f32[4, 9, 8] = attention(q, q, q)";
    assert_eq!(pinned(attention, "{ cores: { tiles: 2 } }").unwrap().program.needs.cores, Some(2));
    for (source, grid, cause) in [
        (DENSE, "m: 3, n: 3", "takes 9 cores, and the machine has 8"),
        (DENSE, "m: 0", "at least one core"),
        (DENSE, "k: 2", "cannot share the sum over `k`"),
        (DENSE, "q: 2", "no axis `q`"),
        (scan, "j: 2", "its tiles depend on each other"),
        (attention, "h: 2", "an attention's `tiles`"),
    ] {
        let (message, _) = pinned(source, &format!("{{ cores: {{ {grid} }} }}")).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_schedule_holds_on_a_machine_that_would_choose_another() {
    let small = machine("typical", &["nbin.size=512", "sb.size=512", "nbout.size=512"]).unwrap();
    for source in [DENSE, CONV] {
        let (schedule, roomy) = (search(source, &small).schedule(), Machine::default());
        assert_ne!(search(source, &roomy).schedule(), schedule);
        assert_eq!(pin(source, &roomy, &schedule).unwrap().schedule(), schedule);
    }
}

#[test]
fn layers_are_in_program_order_under_any_name() {
    let source = "input x: f32[8, 4]; input t: f32
                  output z: f32[8, 4] = exp(x); output \"a: b\": f32 = t";
    let schedule = search(source, &Machine::default()).schedule();
    let names: Vec<_> = schedule.lines().filter(|line| line.ends_with(':')).collect();
    assert_eq!(names, ["layers:", "  z:", "  'a: b':"]);
    assert_eq!(pin(source, &Machine::default(), &schedule).unwrap().schedule(), schedule);
}

#[test]
fn a_partial_schedule_leaves_the_rest_to_the_search() {
    let machine = machine("typical", &["nbin.size=256"]).unwrap();
    let schedule = pin(DENSE, &machine, "layers: { z: { tile: { m: 7 } } }").unwrap().schedule();
    assert!(schedule.contains("tile: { m: 7, n: "), "{schedule}");
}

#[test]
fn ragged_tiles_still_cover_the_kernel() {
    let (machine, pins) = (Machine::default(), "tile: { k: 3, p: 4, c: 1, r: 1, s: 2 }");
    let pinned = pin(CONV, &machine, &format!("layers: {{ z: {{ {pins} }} }}")).unwrap();
    let ones = |name: &str, shape: &[u64]| {
        let data = [0x00, 0x3c].repeat(shape.iter().product::<u64>() as usize);
        let tensor = Tensor::new(DType::F16, shape.into(), data);
        (name.to_owned(), tensor.unwrap())
    };
    let inputs = [ones("x", &[1, 4, 9, 9]), ones("w", &[8, 4, 3, 3])];
    let run = simulate(&pinned.program, &machine, Some(&inputs), Default::default()).unwrap();
    assert_eq!(run.outputs[0].1.data()[..], 36f32.to_le_bytes().repeat(8 * 7 * 7));
}

#[test]
fn a_constant_is_packed_however_many_dimensions_are_cut() {
    let source = "output y: i32[3, 3, 3, 20, 20] = reshape(arange(10800), (20, 20, 3, 3, 3)).T + 1";
    let machine = Machine::default();
    let pins = "layers: { y: { tile: { i: 2, j: 2, k: 2, l: 8, m: 8 } } }";
    let [packed, whole] = [pin(source, &machine, pins).unwrap(), search(source, &machine)];
    let [packed, whole] = [packed, whole].map(|compiled| {
        let run = simulate(&compiled.program, &machine, Some(&[]), Default::default()).unwrap();
        run.outputs[0].1.data().clone()
    });
    assert!(packed == whole);
}

#[test]
fn an_impossible_pin_is_refused_at_its_key() {
    for (pins, cause, place) in [
        ("tile: { r: 0 }", "along `r` must be 1 to 3 long, not 0", "r"),
        ("tile: { p: 8 }", "along `p` must be 1 to 7 long, not 8", "p"),
        ("tile: { h: 2 }", "no axis `h`, only `n`, `k`, `p`, `q`, `c`, `r`, `s`", "h"),
        ("tile: { c: 2, r: 1 }", "keeps its order only if", "tile"),
        ("order: [k, p]", "leaves out `q`, so the tiles would not cover", "order"),
        ("order: [k, p, p, q]", "lists `p` twice", "p"),
        ("order: [k, c, p, q]", "the sum over `c` outside `p`", "c"),
        (
            "units: [matrix-transposed]",
            "`vector`, but not `matrix-transposed`",
            "matrix-transposed",
        ),
        ("units: [matrix, vector]", "each product: 1, not 2", "units"),
        ("tiles: { p: 2 }", "unknown key `layers.z.tiles`", "tiles"),
    ] {
        assert_refused(CONV, &format!("layers: {{ z: {{ {pins} }} }}"), cause, place);
    }
    assert_refused(CONV, "layers: { zz: {} }", "no layer `zz`", "zz");
    assert_refused(CONV, "{ format: 3, cores: 4 }", "formats 1 to 2, not 3", "format");
}

#[test]
fn a_tile_and_a_temporary_that_overflow_are_retiled_or_refused_with_both_sizes() {
    // The sums fill NBout, so 64 B of `b` must lie beside 2,000 B of `x`.
    let source = "input x: i8[16, 125]; input w: i8[125, 1]; input b: i32[16, 1]
                  let z = matmul(x, w); output y: i32[16, 1] = z + b";
    let machine = machine("typical", &["nbin.size=2048", "nbout.size=64"]).unwrap();
    let pins = |tile| format!("layers: {{ z: {{ units: [matrix], tile: {{ {tile} }} }} }}");
    assert!(pin(source, &machine, &pins("m: 16")).is_ok());
    let (message, place) = pin(source, &machine, &pins("m: 16, k: 125")).map(drop).unwrap_err();
    assert!(message.ends_with("more of nbin than there is: 2064 > 2048 bytes"), "{message}");
    assert_eq!(place, "tile");
}
