//! One stage at a time: a few lines go in, and the stage's own text comes out.

use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tensim_compiler::{Observer, Options, Pass, STAGES, Schedule, compile};
use tensim_testsuite::differential::{Subject, machine};

#[derive(Debug, Default)]
struct Dumps(Mutex<Vec<(&'static str, String)>>);

impl Observer for Dumps {
    fn stage(&self, name: &'static str, _: Duration, result: &dyn Display) {
        self.0.lock().unwrap().push((name, result.to_string()));
    }
}

fn dumps(text: &str, preset: &str, disabled: &[Pass]) -> Vec<(&'static str, String)> {
    let Subject { mut sources, program } = Subject::parse(text, &[]).unwrap();
    let file = sources.add("pins.yaml", "layers: {}");
    let (schedule, dumps) = (Schedule::read(&sources, file).ok(), Arc::new(Dumps::default()));
    let (disabled, observer) = (disabled.to_vec(), Some(dumps.clone() as _));
    let options = Options { disabled, schedule, observer, ..Options::default() };
    compile(&program, &sources, &machine(preset, &[""; 0]).unwrap(), &options).unwrap();
    dumps.0.lock().unwrap().clone()
}

fn after(stage: &str, preset: &str, text: &str) -> String {
    dumps(text, preset, &[]).into_iter().find(|it| it.0 == stage).unwrap().1
}

/// Indentation does not count, and an array program's declarations are left out.
#[track_caller]
fn assert_after(stage: &str, text: &str, expected: &str) {
    let dump = after(stage, "typical", text);
    let body = dump.split_once("\n\n").map_or(&*dump, |(_, body)| body);
    assert!(body.lines().map(str::trim).eq(expected.lines().map(str::trim)), "{body}");
}

#[test]
fn the_stages_run_in_their_listed_order_unless_their_pass_is_off() {
    let names = |disabled| {
        let dumps = dumps("input x: f32[4]; output y: f32[4]; y = -x", "typical", disabled);
        dumps.into_iter().map(|it| it.0).collect::<Vec<_>>()
    };
    assert_eq!(names(&[]), STAGES);
    let always = "attention zeros normalise prune dependences tile refine pin lower place emit";
    assert_eq!(names(&Pass::ALL).join(" "), always);
}

#[test]
fn only_the_first_sum_into_an_output_starts_from_a_literal() {
    let text = "input x: f32[4]; output y: f32[4]; y += x; y += x";
    assert_after("zeros", text, "y = f32(0.0) + x\n y = y + x");
}

#[test]
fn a_statement_that_reads_what_it_writes_gets_a_temporary() {
    let text = "input x: f32[4]; output y: f32[4]; y = x; y[1..] = y[..3] * 2";
    let expected = r#"y = x
        "y'2" = y[0..3] * f32(2.0) from y
        y[1..4] = "y'2""#;
    assert_after("normalise", text, expected);
}

#[test]
fn what_nothing_reads_is_not_computed() {
    let text = "input x: f32[8]; output y: f32[2]; let dead = exp(x); let t = -x; y = abs(t[3..5])";
    assert_after("prune", text, "t[3..5] = neg(x[3..5])\n y = abs(t[3..5])");
}

#[test]
fn a_result_joins_its_readers_and_a_stranger_stays_apart() {
    let text = "input x: f32[8, 8]; input z: i8[3]; output y: f32[8]; output w: i8[3]
        let t = exp(x); w = -z; y = sum(t, axis = 1)";
    let expected = "cluster
          w = neg(z)
        cluster
          t = exp(x)
          y[8:1, 1:1] = reduce.sum(t)";
    assert_after("fuse-contraction", text, expected);
}

#[test]
fn padding_is_plus_zero_on_the_left_and_minus_zero_on_the_right() {
    let text =
        "input a: f16[64, 30]; input b: f16[30, 64]; output y: f32[64, 64]; y = matmul(a, b)";
    let plan = after("tile", "tensor-core", text);
    for step in ["fill b2[], -0.0", "movev b1[tail(0..30, 16), ", ", tail(0..30, 16)], 0.0"] {
        assert!(plan.contains(step), "{plan}");
    }
}
