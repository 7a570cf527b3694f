//! `--precision`, `--plan` and `tensim tune`.

use super::{DENSE, Folder, assert_has, copy};

const LAYER: &str = "\
param scale = 1
input  x: f32[64, 96]
input  w: f32[96, 64]
output y: f32[64, 64]
y = matmul(x * scale, w)
";

#[test]
fn a_precision_is_checked_against_the_oracle_and_its_overflow_is_placed() {
    let folder = Folder::with(&[("layer.arr", LAYER), ("copy.tasm", &copy("f32"))]);
    let err = folder.exits(0, "run layer.arr --precision bf16x2 --check").err;
    assert!(err.contains("bit for bit") && !err.contains("warning"), "{err}");
    let err = folder.exits(1, "run layer.arr --precision e4m3 -D scale=1000").err;
    assert_has(&err, &["`y` overflows e4m3: its first operand reaches", "layer.arr:5"]);
    folder.refuses("run layer.arr --precision f8", &["f16x2"]);
    folder.refuses("run copy.tasm --precision f16", &["takes no precision"]);
}

#[test]
fn a_tuned_plan_is_followed_by_run_and_by_test() {
    let case = format!("# TEST: --plan plan.json\n{LAYER}");
    let folder = Folder::with(&[("cases/layer.arr", &case)]);
    let tuned =
        folder.exits(0, "tune cases/layer.arr --max-error 1e-2 -o cases/plan.json --json -");
    assert_has(&tuned.err, &["saved", "held out", "other random inputs", "random ", "trade-off"]);
    let json: serde_json::Value = serde_json::from_str(&tuned.out).unwrap();
    assert_eq!(folder.report("cases/layer.arr --plan cases/plan.json")["cycles"], json["cycles"]);
    folder.exits(0, "test cases --bless");
    folder.exits(0, "test cases");
    folder.write("cases/plan.json", r#"{"format": 1, "precision": "e5m2"}"#);
    folder.exits(1, "test cases");
}

#[test]
fn one_sample_is_perturbed_and_of_several_some_are_held_out() {
    let maker = "input a: f32[64, 96]; output x: f32[64, 96]; param scale = 1; x = a * scale";
    let folder = Folder::with(&[("layer.arr", LAYER), ("maker.arr", maker)]);
    folder.exits(0, "run maker.arr --out small.npz");
    folder.exits(0, "run maker.arr --out large.npz -D scale=1e6");
    let tune = "tune layer.arr --max-error 1e-2 -o plan.json --random 1 --in small.npz";
    assert_has(&folder.exits(0, tune).out, &["perturbed copies"]);
    // f16 would overflow on the sample that is held out.
    assert_has(&folder.exits(0, &format!("{tune} --in large.npz")).out, &["keeps full precision"]);
}

#[test]
fn samples_that_measure_nothing_are_refused() {
    let maker = "input a: f32[64, 96]; output x: f32[64, 96]; output w: f32[96, 64]
        x = a; w = transpose(a)";
    let folder = Folder::with(&[("layer.arr", LAYER), ("maker.arr", maker)]);
    folder.exits(0, "run maker.arr --out one.npz");
    let tune = "tune layer.arr --max-error 1e-2 --in one.npz";
    folder.refuses(&format!("{tune} --in one.npz"), &["sample 2 is the same as sample 1"]);
    folder.refuses(&format!("{tune} -D scale=0"), &["every output is zero"]);
}

#[test]
fn tuning_needs_a_goal_and_a_product() {
    let folder =
        Folder::with(&[("dense.arr", DENSE), ("map.arr", "input x: f32; output y: f32 = x")]);
    folder.refuses("tune dense.arr", &["--max-error", "--method points"]);
    folder.refuses("tune dense.arr --max-error nan", &["must be a number"]);
    folder.refuses("tune dense.arr --max-error 1 --trials 3", &["cannot be used with"]);
    folder.refuses("tune dense.arr --method points --trials 0", &["must exceed"]);
    folder.refuses("tune dense.arr --method points", &["already multiplies"]);
    folder.refuses("tune dense.arr --max-error 1 -o dense.arr", &["it is an array program"]);
    folder.refuses("tune map.arr --max-error 1", &["no `matmul` or `conv`"]);
}

#[test]
fn a_faulty_plan_is_refused_with_its_cause() {
    let folder = Folder::with(&[("layer.arr", LAYER)]);
    let products = |entries| format!("{{\"format\": 1,\n\"products\": {{{entries}}}}}");
    for (plan, parts) in [
        (String::new(), &["invalid plan"][..]),
        (r#"{"format": 2, "new": 0}"#.into(), &["format 2"]),
        (products(r#""y": {"precison": "f16"}"#), &["plan.json:2", "unknown field"]),
        (products(r#""y": {}, "y": {}"#), &["`y` is listed twice"]),
        (products(r#""z": {}"#), &["no product writes"]),
        (products(r#""y": {"columns": [64]}"#), &["layer.arr:5", "has 64 columns"]),
        (products(r#""y": {"points": [[0, 64]]}"#), &["point [0, 64]"]),
        (products(r#""y": {"points": [[0, 0]], "columns": [0]}"#), &["both"]),
        (products(r#""y": {"promote_to": "f16"}"#), &["no `columns`"]),
    ] {
        folder.write("plan.json", plan);
        folder.refuses("run layer.arr --plan plan.json", parts);
    }
}
