//! What is printed reads back as the same program.

use tensim_compiler::{Options, compile_tensor, front};
use tensim_diag::Sources;
use tensim_isa::{Machine, Program};
use tensim_testsuite::differential::Subject;
use tensim_testsuite::random;

use super::Tir;
use super::examples::{CONV, GEMM};

fn without_lines(mut program: Program) -> Program {
    program.origins.iter_mut().for_each(|origin| (origin.file, origin.line) = (0, 0));
    // The text gives each buffer a name of its own.
    program.buffers.iter_mut().for_each(|buffer| buffer.name.clear());
    Program { files: vec![], ..program }
}

pub fn assert_round_trips(tir: &Tir) {
    for program in [&tir.program, &tir.placed()] {
        let text = program.to_string();
        let again = Tir::read(&text, &[], tir.machine.clone()).map_err(|it| it.0).unwrap();
        assert_eq!(again.program.to_string(), text);
        assert!(without_lines(again.compile()) == without_lines(tir.compile()), "{text}");
    }
}

/// Every form of the language, as it is printed.
const EVERYTHING: &str = r#"input "onnx::\"x\"": f32[4, 6]
view flat: f32[12] strides (-2) of "onnx::\"x\"" at 22
input "for": i64[2] below 4
const small: f32[2, 2] = [-0.0, inf, nan, 0.10000000149011612]
const least: i64[] = [-9223372036854775808]
const odd: f16[2] = "017e0080"
const absent: i8[0]
var zeros: f32[4]
output y: f32[4, 6]
workload bytes 96 f32 7
layer "first" macs 7 from "a" from "b"
layer "second"

layer "first"
buffer a: f32[4, 6] strides (1, 4) in nbin at 1024
buffer h: f16[4, 6] in nbout
buffer n: i64[2] in nbin
loadv a, "onnx::\"x\""
loadv n, "for"
gather a[:2, :], y, n
layer "second"
for i in 1..4 step 2 {
  loadv a[i, 5 +: 3 by -2], flat[i +: 3]
  if (i > 1) & ((i % 2) == 1) {
    addv a[:2, :], a[i, u1] for (u0: 2, u1: 6), -1.5
  } else {
    reduce.max.acc a[:1, :2], a[0, u0 + 2 * u1] for (u0: 3, u1: 2)
  }
  for i_2 in i..min(2 * i, 4) {
    addv n, n, 3 - 2 * (i_2 << i)
  }
}
convert.odd.sat h, a, scale = 2.0
ref p, q = y[:2, :], y[2 +: 2, :]
p, q = q, p
storev p, a[:2, :]
"#;

#[test]
fn every_form_prints_as_it_is_written() {
    let tir = Tir::new(EVERYTHING);
    assert_eq!(tir.program.to_string(), EVERYTHING);
    assert_round_trips(&tir);
}

#[test]
fn the_examples_round_trip() {
    [GEMM, CONV].into_iter().for_each(|text| assert_round_trips(&Tir::new(text)));
}

#[test]
fn compiled_programs_verify_and_read_back() {
    for seed in 0..60 {
        let subject = Subject::parse(&random::program(seed).source, &[]).unwrap();
        let machine = Machine::preset(["typical", "diannao"][seed as usize % 2]).unwrap();
        let machine = machine.with(&[format!("cores={}", [1, 5, 64][seed as usize % 3])]).unwrap();
        let compiled = subject.compile(&machine, &[]).unwrap();
        let text = compiled.tensor.to_string();
        let mut sources = Sources::default();
        let file = sources.add("case.arr", &text);
        let again = front::tir::parse(&sources, file, &[])
            .and_then(|read| compile_tensor(read, &sources, &machine, &Options::default()))
            .unwrap_or_else(|errors| panic!("{errors:?}\n{text}"));
        assert!(without_lines(again.program) == without_lines(compiled.program), "{text}");
    }
}

#[test]
fn spellings_that_mean_the_same_compile_alike() {
    let code = |line: &str| {
        let head = "input x: f16[8, 8]; buffer a: f16[4, 8] in nbin; buffer b: f32[4, 8] in nbout";
        Tir::new(&format!("{head}\n{line}")).compile().code
    };
    for (one, other) in [
        ("loadv a, x[4:, :]", "loadv.nbin.dram dst = a[0:4, 0:], src = x[4 +: 4, :8]"),
        ("loadv a, x[1 +: 4 by 2, :]", "loadv a,\n x[2 * r + 1, c] for (r: 4, c: 8)"),
        ("convert.up b, a", "convert.f32.f16.up b, a"),
        ("fill a, 1 / 4.0", "if 0 { fill a, 1 } else if 2 > 1 { fill a, 0.25 }"),
    ] {
        assert_eq!(code(one), code(other), "{other}");
    }
}
