//! Layers on several cores: which axes they share, where they meet, and what that gains.

use tensim_compiler::Compiled;
use tensim_compiler::array::interpret_with;
use tensim_isa::{Instr, Machine};
use tensim_sim::{Options, simulate};
use tensim_testsuite::differential::{Subject, machine};

use super::{run, time};

/// With DRAM so fast and lanes so few that even a small layer gains by every core.
fn slow_cores(cores: u64) -> Machine {
    let cores = format!("cores={cores}");
    machine("typical", &[&cores, "dram.device=ideal", "vector.lanes=1", "convert.lanes=1"]).unwrap()
}

fn with_channels(cores: u64) -> Machine {
    machine("typical", &[&format!("cores={cores}"), "dram.channels=16"]).unwrap()
}

fn compile(text: &str, machine: &Machine) -> Compiled {
    Subject::parse(text, &[]).unwrap().compile(machine, &[]).unwrap()
}

/// Each layer's `cores`, as its schedule has them. The program must run without a race.
fn grids(text: &str, machine: &Machine) -> Vec<String> {
    run(text, machine);
    let schedule = compile(text, machine).schedule();
    schedule.lines().filter_map(|line| line.strip_prefix("    cores: ")).map(Into::into).collect()
}

fn barriers(text: &str) -> usize {
    run(text, &slow_cores(4));
    let code = compile(text, &slow_cores(4)).program.code;
    code.iter().filter(|instr| matches!(instr, Instr::Barrier {})).count()
}

#[test]
fn only_axes_without_dependences_are_shared() {
    let cases = [
        ("output y: f32[64] = sum(x, axis = 1)", "{ i: 4 }"),
        ("output y: f32[] = sum(x)", "{}"),
        ("output y: f32[64, 64] = cumsum(x, axis = 0)", "{ j: 4 }"),
        ("output y: f32[64, 64] = cumsum(x, axis = 1)", "{ i: 4 }"),
        ("input ids: i32[64]; output y: f32[3, 64]; y[min(ids, 2)] += exp(x)", "{ j: 4 }"),
        ("state s: f32[64, 64]; s[1..] = exp(s[..63]) + x[1..]", "{ j: 4 }"),
    ];
    for (body, grid) in cases {
        let text = format!("input x: f32[64, 64]\n{body}");
        assert_eq!(grids(&text, &slow_cores(4)).last().unwrap(), grid, "{body}");
    }
}

#[test]
fn reads_on_both_sides_of_a_write_do_not_take_in_another_cores_part() {
    let grid = |reads: &str| {
        let text = format!("state s: f32[24]; s[4..8] = tanh(erf(sin(exp(cos({reads})))))");
        grids(&text, &slow_cores(4)).remove(0)
    };
    assert_eq!(grid("s[..4] + s[8..12]"), "{}");
    assert_ne!(grid("s[..4]"), "{}");
}

#[test]
fn a_small_image_is_shared_along_several_axes() {
    let text = "input x: f32[1, 512, 7, 7]; input w: f32[512, 512, 3, 3]
                output y: f32[1, 512, 7, 7] = conv(x, w, pad = 1)";
    let machine = machine("typical", &["cores=64", "dram.device=ideal"]).unwrap();
    let compiled = compile(text, &machine);
    assert!(compiled.program.needs.cores > Some(16), "{}", compiled.schedule());
    assert!(compiled.tensor.to_string().contains("parallel for"));
}

#[test]
fn a_tiny_program_keeps_to_one_core() {
    let text = "input x: f32[8]; output y: f32[8] = x + 1";
    let [alone, many] = [1, 64].map(|cores| compile(text, &with_channels(cores)).program);
    assert_eq!(alone, many);
    assert_eq!(alone.needs.cores, Some(1));
}

#[test]
fn one_matrix_unit_is_weighed_against_many_vector_units() {
    let text =
        "input a: f16[32, 4096]; input b: f16[4096, 32]; output c: f32[32, 32] = matmul(a, b)";
    let machine = machine("typical", &["cores=4", "vector.lanes=1"]).unwrap();
    assert!(compile(text, &machine).tensor.to_string().contains("gemm "));
}

#[test]
fn cores_meet_only_where_one_layer_needs_another() {
    let head = "input a: f32[64, 64]; input b: f32[40, 48]\n";
    let count = |body: &str| barriers(&format!("{head}{body}"));
    assert_eq!(count("output y: f32[64, 64] = exp(a); output z: f32[40, 48] = exp(b)"), 0);
    assert_eq!(count("output y: f32[104, 48]; y[..64] = exp(a[.., ..48]); y[64..] = exp(b)"), 0);
    assert_eq!(count("output y: f32[64, 64] = exp(a); output z: f32[] = sum(y)"), 1);
    // One is before the loop, and one on its way back.
    let steps = "output y: f32[64, 64] = exp(a); for t in 0..3 { y[1..] = tanh(y[..63]) }";
    assert_eq!(count(steps), 2);
}

#[test]
fn an_array_stays_on_chip_only_among_layers_of_one_core() {
    let text = "input x: f32[16, 24]; let t = exp(x)
                output y: f32[384] = reshape(transpose(t), (384,)) + reshape(t, (384,))";
    let is_resident = |machine: Machine| {
        run(text, &machine);
        compile(text, &machine).tensor.to_string().contains("buffer t: f32[16, 24] in nbin")
    };
    assert!(is_resident(machine("typical", &["cores=8"]).unwrap()));
    assert!(!is_resident(slow_cores(8)));
}

#[test]
fn cores_gain_until_dram_is_the_limit() {
    let product = "input a: f32[500, 768]; input b: f32[768, 768]
                   output c: f32[500, 768] = matmul(a, b)";
    let [one, four] = [1, 4].map(|cores| time(product, &with_channels(cores), &[]).cycles);
    assert!(one as f64 > 3.7 * four as f64, "{one} against {four}");

    let map = "param n = 4000000; input a: f32[n]; input b: f32[n]; input c: f32[n]
               output y: f32[n] = a * b + c";
    let matvec = "input a: f16[8192, 4096]; input x: f16[4096, 1]
                  output y: f32[8192, 1] = matmul(a, x)";
    for text in [map, matvec] {
        let report = time(text, &with_channels(16), &[]);
        let ratio = report.cycles as f64 / report.lower_bound_cycles as f64;
        assert!((1.0..1.25).contains(&ratio), "{ratio}: {text}");
    }
}

const ATTENTION: &str = "input q: f16[heads, n, 16]; input k: f16[heads, n, 16]
    input v: f16[heads, n, 16]; output y: f16[heads, n, 16] = attention(q, k, v, causal = true)";

#[test]
fn attention_gives_the_same_bits_on_any_number_of_cores() {
    for (heads, n, cores) in [(6, 40, 4), (1, 300, 5), (3, 270, 64)] {
        let text = format!("param heads = {heads}, n = {n}\n{ATTENTION}");
        assert!(grids(&text, &slow_cores(cores))[0].contains("tiles"), "{heads} heads of {n}");
    }
}

#[test]
fn lengths_that_a_run_sets_are_shared_at_every_length() {
    let text = "arg n in 1..41; input q: f32[2, 40, 8]; output y: f32[2, 40, 8]; output z: f32[40]
        y[.., ..n] = attention(q[.., ..n], q[.., ..n], q[.., ..n], causal = true)
        z[..n] = sum(exp(q[0, ..n]), axis = 1)";
    let (subject, machine) = (Subject::parse(text, &[]).unwrap(), slow_cores(7));
    let (compiled, inputs) = (subject.compile(&machine, &[]).unwrap(), subject.inputs(1));
    assert!(!compiled.schedule().contains("cores: {}"), "{}", compiled.schedule());
    for n in [1, 6, 7, 23, 40] {
        let arguments = &[("n".to_owned(), n)];
        let options = Options { arguments, check: true, ..Options::default() };
        let given = Vec::from_iter(inputs.clone());
        let run = simulate(&compiled.program, &machine, Some(&given), options).unwrap();
        let expected = interpret_with(&subject.program, &inputs, arguments).unwrap();
        assert!(run.outputs.iter().all(|(name, bits)| expected[name] == *bits), "at {n}");
        assert!(run.findings.is_empty(), "at {n}");
    }
}

#[test]
fn cores_that_share_a_causal_head_get_equal_work() {
    let text = format!("param heads = 1, n = 8192\n{ATTENTION}");
    let [one, eight] = [1, 8].map(|cores| time(&text, &with_channels(cores), &[]).cycles);
    assert!(one as f64 > 6.5 * eight as f64, "{one} against {eight}");
}
