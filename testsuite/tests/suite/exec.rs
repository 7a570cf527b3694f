//! The values, faults and checks of small programs in assembly.

use std::ops::ControlFlow;

use tensim_diag::Sources;
use tensim_isa::{DType, Machine, Number, Program, Tensor, num};
use tensim_sim::exec::{self, Element, Error, Options, Outcome, Watch};

/// Statements are separated by `|`, and each is a line.
pub fn assemble(text: &str) -> Program {
    let mut sources = Sources::default();
    let file = sources.add("test.tasm", &text.replace('|', "\n"));
    tensim_asm::assemble(&mut sources, file, &[]).unwrap().program
}

fn run_on(machine: &Machine, text: &str, options: Options<'_>) -> Result<Outcome, Error> {
    exec::run(&assemble(text), machine, options, &mut |_, _| ControlFlow::Continue(()))
}

pub fn run(text: &str, options: Options<'_>) -> Result<Outcome, Error> {
    run_on(&Machine::default(), text, options)
}

pub fn given(inputs: &[(String, Tensor)]) -> Options<'_> {
    Options { inputs: Some(inputs), ..Options::default() }
}

pub fn input(name: &str, dtype: DType, values: &[i64]) -> (String, Tensor) {
    let bits = values.iter().map(|&value| Number::Int(value).to_bits(dtype).unwrap());
    (name.into(), Tensor::from_bits(dtype, vec![values.len() as u64], bits).unwrap())
}

pub fn output(outcome: &Outcome) -> Vec<i64> {
    let tensor = &outcome.outputs[0].1;
    tensor.bits().map(|bits| num::to_f64(bits, tensor.dtype()) as i64).collect()
}

/// Runs `body` with the i32 `x` at the start of NBin and of SB, and returns the start of NBout.
fn on_chip(x: &[i64], outputs: usize, body: &str) -> Vec<i64> {
    let text = format!(
        ".input x: i32[{n}] | .output y: i32[{outputs}] | tensor.i32 t0, dram[x], ({n})
         tensor.i32 t1, nbin[0], ({n}) | loadv.nbin.dram t1, t0
         tensor.i32 t2, sb[0], ({n}) | loadv.sb.dram t2, t0 | tensor.i32 t3, nbout[0], ({outputs})
         {body}
         tensor.i32 t0, dram[y], ({outputs}) | tensor.i32 t3, nbout[0], ({outputs}) | storev.dram.nbout t0, t3",
        n = x.len()
    );
    output(&run(&text, given(&[input("x", DType::I32, x)])).unwrap())
}

#[test]
fn small_cases_have_their_known_answers() {
    assert_eq!(on_chip(&[3, -5, 7], 3, "convert.i32.i32 t3, t1, 2"), [6, -10, 14]);
    assert_eq!(on_chip(&[1, 2, 3, 4], 1, "reduce.sum t3, t1"), [10]);
    let outer = "tensor.i32 t1, nbin[0], (2, 1) | tensor.i32 t2, sb[8], (1, 3)
                 tensor.i32 t3, nbout[0], (2, 3) | gemm t3, t1, t2";
    assert_eq!(on_chip(&[2, 5, 3, 0, 4], 6, outer), [6, 0, 8, 15, 0, 20]);
    let offset = "fill t3, 9 | tensor.i32 t3, nbout[4], (4) | loadv.nbout.dram t3, t0";
    assert_eq!(on_chip(&[1, 2, 3, 4], 6, offset), [9, 1, 2, 3, 4, 9]);
    assert_eq!(on_chip(&[2, -1, 0], 3, "gather t3, t0, t1"), [0, 0, 2]);
}

#[test]
fn convolutions_have_their_known_answers() {
    let conv = |x: &[i64], outputs, [input, weights, output]: [&str; 3], options: &str| {
        let body = format!(
            "tensor.i32 t1, nbin[4], ({input}) | tensor.i32 t2, sb[0], ({weights}), (0, 0, 0, 0)
             tensor.i32 t3, nbout[0], ({output}) | conv t3, t1, t2, {options}"
        );
        on_chip(&[&[1], x].concat(), outputs, &body)
    };
    assert_eq!(
        conv(&[1; 9], 9, ["1, 1, 3, 3"; 3], "pad = (1, 1, 1, 1)"),
        [4, 6, 4, 6, 9, 6, 4, 6, 4]
    );
    let (ramp, shapes) = (Vec::from_iter(0..15), ["1, 1, 3, 5", "1, 1, 1, 3", "1, 1, 2, 3"]);
    assert_eq!(conv(&ramp, 6, shapes, "stride = (2, 1)"), [3, 6, 9, 33, 36, 39]);
    let shapes = ["1, 2, 2, 2", "2, 1, 2, 2", "1, 2, 1, 1"];
    assert_eq!(conv(&[1, 2, 3, 4, 10, 20, 30, 40], 2, shapes, "groups = 2"), [10, 100]);
}

#[test]
fn sources_are_read_before_the_destination_is_written() {
    let reverse = "movev t3, t1 | tensor.i32 t4, nbout[12], (4), (-1) | addv t3, t4, 10";
    assert_eq!(on_chip(&[1, 2, 3, 4], 4, reverse), [14, 13, 12, 11]);
    let twice = ".output y: i32[4] | tensor.i32 t0, nbout[0], (2) | fill t0, 7
        tensor.i32 t1, dram[y], (2) | storev.dram.nbout t1, t0 | fill t0, 9
        tensor.i32 t1, dram[y + 8], (2) | storev.dram.nbout t1, t0";
    assert_eq!(output(&run(twice, given(&[])).unwrap()), [7, 7, 9, 9]);
}

#[test]
fn tensors_at_the_top_of_huge_memories_do_not_wrap() {
    let sizes = ["nbin.size=512MiB", "sb.size=4GiB", "nbout.size=6GiB"];
    let machine = Machine::default().with(&sizes).unwrap();
    let text = ".output y: i32[1] | .equ G = 1024 * 1024 * 1024
        store.i32 nbin[G / 2 - 4], 6 | store.i32 sb[4 * G - 4], 7 | store.i32 dram[64 * G - 4], 1
        tensor.i32 t0, nbin[G / 2 - 4], (1, 1) | tensor.i32 t1, sb[4 * G - 4], (1, 1)
        tensor.i32 t2, nbout[6 * G - 4], (1, 1) | gemm t2, t0, t1
        tensor.i32 t2, nbout[6 * G - 4], (2), (1 - 3 * G / 2) | tensor.i32 t3, nbout[8], (1)
        reduce.sum t3, t2 | load.i32 r1, nbout[8] | store.i32 dram[y], r1";
    assert_eq!(output(&run_on(&machine, text, given(&[])).unwrap()), [42]);
    let refusal = run(".needs sb = 300000 | halt", given(&[])).unwrap_err().to_string();
    assert_eq!(refusal, "the program needs 300000 bytes of sb, but the machine has 262144");
}

#[test]
fn each_fault_names_its_instruction_and_cause() {
    let cases = [
        ("tensor.f32 t0, nbin[r1 + 262140], (2) | fill t0, 1", 1, "`dst` is out of bounds"),
        ("tensor.f32 t0, nbin[r1 + 2], (2)", 0, "misaligned"),
        ("tensor.f32 t0, nbin[r1], (2), (-1)", 0, "below address 0"),
        ("tensor.f32 t0, sb[0], (2) | fill t0, 1", 1, "must be in nbin or nbout, not sb"),
        (
            "tensor.f32 t0, sb[0], (2) | tensor.f32 t1, dram[0], (2) | loadv.nbin.dram t0, t1",
            2,
            "must be in nbin, not sb",
        ),
        (
            "tensor.f32 t0, nbin[0], (2) | tensor.f32 t1, nbin[8], (3) | addv t0, t0, t1",
            2,
            "`b` must be [2], not [3]",
        ),
        ("tensor.f32 t0, nbin[0], (2) | convert.f16.f32 t0, t0", 1, "`dst` must have type f16"),
        ("tensor.f32 t0, nbin[0], (2), (0) | fill t0, 1", 1, "overlaps itself"),
        ("tensor.i8 t0, nbin[0], (2) | expv t0, t0", 1, "not defined on i8"),
        ("tensor.i8 t0, nbin[0], (2) | fill t0, 300", 1, "i8 cannot hold 300"),
        (
            "tensor.i8 t0, nbin[0], (2) | fill t0, 2 | gather t0, t0, t0",
            2,
            "index 2 is out of range",
        ),
        ("fill t5, 1", 0, "t5 has not been set"),
        ("div.i32 r1, 1, r2", 0, "division by zero"),
        ("again: jump again", 0, "limit of 100 instructions"),
        (
            "tensor.f32 t0, nbin[0], (1) | tensor.f32 t1, nbin[0], (1099511627776), (0) | reduce.sum t0, t1",
            2,
            "too many",
        ),
    ];
    for (text, pc, message) in cases {
        let Err(Error::Fault(fault)) = run(text, Options { limit: 100, ..given(&[]) }) else {
            panic!("no fault in {text}");
        };
        assert!(fault.at.pc == pc && fault.to_string().contains(message), "{text}: {fault}");
    }
}

#[test]
fn inputs_are_checked_by_name_type_and_shape() {
    let refusal =
        |inputs: &[_]| run(".input x: i8[2] | halt", given(inputs)).unwrap_err().to_string();
    assert_eq!(refusal(&[]), "input `x` (i8[2]) was not given");
    assert_eq!(refusal(&[input("x", DType::U8, &[1, 2])]), "input `x` must be i8[2], not u8[2]");
    assert_eq!(refusal(&[input("x", DType::I8, &[1])]), "input `x` must be i8[2], not i8[1]");
    assert!(refusal(&[input("z", DType::I8, &[1, 2])]).contains("no input `z`"));
}

#[test]
fn without_values_only_work_that_depends_on_data_is_refused() {
    let after_load = |rest| {
        run(
            &format!("load.i32 r1, dram[0] | add.i64 r2, r1, 4 | {rest} | end: halt"),
            Options::default(),
        )
    };
    for rest in ["branch r2, end", "tensor.i8 t0, nbin[r2], (1)", "store.i8 nbin[r2], 0"] {
        assert!(after_load(rest).unwrap_err().to_string().contains("r2 depends on loaded data"));
    }
    for rest in ["tensor.i8 t0, nbin[0], (1) | fill t0, r2", "move.i64 r2, 0 | branch r2, end"] {
        assert_eq!(after_load(rest).unwrap().executed, 5);
    }
}

#[test]
fn checks_report_each_instruction_once() {
    // Each K tile adds 127 * 127 * 2 = 32,258, so only the second overflows an i16.
    let text = "tensor.i8 t0, nbin[0], (1, 2) | fill t0, 127 | tensor.i8 t1, sb[0], (2, 1)
        tensor.i8 t3, nbin[0], (2, 1) | movev t1, t3 | tensor.i16 t2, nbout[0], (1, 1)
        gemm t2, t0, t1 | gemm.acc t2, t0, t1 | tensor.i8 t0, nbin[0], (3) | tensor.i8 t1, sb[8], (3)
        move.i64 r1, 0 | again: movev t1, t0 | add.i64 r1, r1, 1 | less.i64 r2, r1, 3 | branch r2, again";
    let findings = run(text, Options { check: true, ..given(&[]) }).unwrap().findings;
    let findings: Vec<_> =
        findings.iter().map(|found| format!("{}: {}", found.pc.unwrap(), found.problem)).collect();
    let expected = [
        "7: accumulator overflow: element [0, 0] of `dst` is beyond i16, and wraps",
        "11: uninitialised read: `src` includes nbin[0x2], which nothing wrote",
    ];
    assert_eq!(findings, expected);
}

#[test]
fn a_product_of_nothing_but_padding_is_checked_too() {
    let text = "tensor.f32 t0, nbin[0], (1, 1, 0, 1) | tensor.f32 t1, nbin[0], (1, 1, 1, 1) | fill t1, 3e38
        tensor.f32 t2, nbout[0], (1, 1, 1, 1) | convv t2, t0, t1, pad = (1, 0, 0, 0), fill = 2";
    let findings = run(text, Options { check: true, ..given(&[]) }).unwrap().findings;
    assert!(findings[0].problem.to_string().ends_with("is inf in f32, from finite terms"));
}

#[test]
fn the_log_and_the_watch_follow_a_run() {
    let text = ".output y: i32[2, 3] | add.i64 r1, r1, 16 | store.i32 dram[y + r1], 5
        tensor.i32 t0, nbout[0], (2) | fill t0, 8 | tensor.i32 t1, dram[y + 12], (2), (2)
        storev.dram.nbout t1, t0 | tensor.i32 t1, dram[y + 4], (2), (3) | storev.dram.nbout t1, t0";
    let (mut lines, mut writes) = (Vec::new(), Vec::new());
    let elements: &[Element] = &["y[1, 1]".parse().unwrap()];
    let watch = Watch { elements, on_write: &mut |write| writes.push((write.pc, write.value)) };
    let on_line = &mut |_, executed: &exec::Executed| lines.push(executed.to_string());
    let log = exec::Log { window: 0..4, chosen: &[], values: false, on_line };
    run(text, Options { log: Some(log), watch: Some(watch), ..given(&[]) }).unwrap();
    assert_eq!(writes, [(1, "5".into()), (7, "8".into())]);
    assert_eq!(lines.len(), 4);
    assert!(lines[0].ends_with("; r1 = 0  -> r1 = 16"), "{}", lines[0]);
    assert!(lines[3].ends_with("dst: t0 = i32[2] at nbout[0x0]"), "{}", lines[3]);
}

#[test]
fn outputs_hold_only_the_positive_quiet_nan() {
    let outcome = run(".output y: f16[1] | store.i16 dram[y], -1", given(&[])).unwrap();
    assert!(outcome.outputs[0].1.bits().eq([0x7e00]));
}
