//! The tuner through the library, and the paper's tables at small sizes.

use serde_json::Value;
use tensim::{CompileOptions, ImportOptions, Inputs, Machine, Plan, Precision, Run, RunOptions};
use tensim::{Source, TuneOptions, Tuning};
use tensim_testsuite::mixing::{self, ERRORS, POINTS};

const UNEVEN: &str = include_str!("../../../../examples/uneven.arr");

fn source(text: &str, defines: &[(&str, u64)]) -> Source {
    let mut options = ImportOptions::default();
    options
        .defines
        .extend(defines.iter().map(|(name, value)| (name.to_string(), value.to_string())));
    Source::from_text("case.arr", text, &options).unwrap()
}

fn tune(source: &Source, options: TuneOptions) -> (Tuning, Value) {
    let tuning = source.tune(&Machine::default(), &Inputs::new().random(0), &options).unwrap();
    let json = serde_json::from_str(&tuning.to_json()).unwrap();
    (tuning, json)
}

/// On inputs that the tuner never drew.
fn run(source: &Source, plan: Option<Plan>, timing_only: bool) -> Run {
    let (mut compile, mut run) = (CompileOptions::default(), RunOptions::default());
    (compile.plan, run.timing_only) = (plan, timing_only);
    let program = source.compile(&Machine::default(), &compile).unwrap();
    program.run(&Machine::default(), &Inputs::new().random(12345), &run).unwrap()
}

fn error(source: &Source, plan: &Plan) -> f64 {
    let [exact, y] =
        [None, Some(plan.clone())].map(|plan| run(source, plan, false).outputs["y"].to_f64());
    let lost: f64 = y.iter().zip(&exact).map(|(y, exact)| (y - exact) * (y - exact)).sum();
    (lost / exact.iter().map(|exact| exact * exact).sum::<f64>()).sqrt()
}

#[test]
fn on_uneven_columns_the_plan_beats_uniform_precisions_and_random_promotion() {
    let source = source(UNEVEN, &[("m", 768), ("k", 256), ("n", 256)]);
    let (tuning, json) = tune(&source, TuneOptions::budget(1e-4));
    assert!(error(&source, tuning.plan()) <= 1e-4, "{tuning}");
    assert!(error(&source, &Plan::uniform(Precision::F16)) > 1e-4);
    let cycles = run(&source, Some(tuning.plan().clone()), true).report.cycles();
    assert_eq!(json["cycles"], cycles);
    assert!(cycles < json["uniform"]["cycles"].as_u64().unwrap(), "{tuning}");
    assert!(json["random"]["held_out_error"].as_f64().unwrap() > 2e-4, "{tuning}");
    assert_eq!(json["heat_map"]["cells"].as_array().unwrap().len(), 16);
}

#[test]
fn each_product_gets_what_it_needs_and_none_overflows() {
    let text = "input a, b, c: f32[128, 128]; output y: f32[128, 128]
        let main = matmul(a, b)
        let faint = matmul(b, c)
        let huge = matmul(c * 1e6, a)
        y = main + faint * 1e-4 + huge * 1e-9";
    let source = source(text, &[]);
    let (tuning, json) = tune(&source, TuneOptions::budget(1e-3));
    let chosen = [0, 1, 2].map(|index| json["products"][index]["precision"].as_str());
    assert_eq!(chosen, ["f16", "e4m3", "bf16"].map(Some), "{tuning}");
    assert!(error(&source, tuning.plan()) <= 1e-3);
}

#[test]
fn a_budget_that_nothing_meets_keeps_full_precision() {
    let source = source(UNEVEN, &[("m", 32), ("k", 64), ("n", 48)]);
    let (tuning, json) = tune(&source, TuneOptions::budget(1e-12));
    assert_eq!(json["lowered"], false);
    assert_eq!(error(&source, tuning.plan()), 0.0);
    assert!(tuning.to_string().contains("keeps full precision"));
}

#[test]
fn table_3_holds_at_the_small_sizes() {
    for (size, paper) in ERRORS.into_iter().take(5) {
        let error = mixing::error(size).unwrap();
        assert!((error / paper - 1.0).abs() < 0.1, "{size:?}: {error:e}");
    }
}

/// An element's error depends only on K, so a corner of the result has its share of the points.
#[test]
fn table_2_holds_in_a_corner_and_its_points_are_noise() {
    let found = mixing::find_points([64, 64, 1024], 100, 30).unwrap();
    for (threshold, paper) in POINTS {
        let points = found.points_by_threshold.get(threshold).copied().unwrap_or(0);
        assert!(mixing::counts_agree(points, paper / 256), "{threshold}: {points}");
    }
    assert!((found.hit_rate - found.random_hit_rate).abs() < 0.03, "{found:?}");
}

#[test]
fn on_uneven_columns_points_beat_chance() {
    let source = source(UNEVEN, &[("m", 16), ("k", 64), ("n", 64)]);
    let (tuning, json) = tune(&source, TuneOptions::points(None, 20, 2e-3, 10));
    let figure = |key: &str| json["products"][0][key].as_f64().unwrap();
    assert!(figure("hit_rate") > 2.0 * figure("random_hit_rate"), "{tuning}");
    assert!(figure("error") < 0.6 * figure("random_error"), "{tuning}");
    assert!(error(&source, tuning.plan()) < 0.6 * error(&source, &Plan::uniform(Precision::F16)));
}

#[test]
fn f32_products_take_a_third_of_the_cycles_of_f64() {
    let source = mixing::product([1024; 3]).unwrap();
    let plans = [None, Some(Plan::uniform(Precision::F32))];
    let [full, mixed] = plans.map(|plan| run(&source, plan, true).report.cycles());
    assert!(3 * mixed <= full, "{mixed} against {full}");
}
