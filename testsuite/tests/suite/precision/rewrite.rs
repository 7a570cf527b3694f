//! What a precision or a plan makes of a program, against the same written out in the language.

use tensim_compiler::array::{Item, Op, Role, interpret, verify};
use tensim_compiler::precision::{Choice, Plan, Precision, Tensors, apply};
use tensim_isa::num::to_f64;
use tensim_isa::{DType, Machine};
use tensim_testsuite::differential::Subject;
use tensim_testsuite::random;

use super::inputs;

fn lowered(text: &str, plan: &Plan) -> Subject {
    let subject = Subject::parse(text, &[]).unwrap();
    let program = apply(&subject.program, plan).unwrap();
    verify(&program).unwrap();
    Subject { program, ..subject }
}

fn outputs(subject: &Subject) -> Tensors {
    interpret(&subject.program, &inputs(&subject.program, 1)).unwrap()
}

fn plan(array: &str, choice: Choice) -> Plan {
    Plan { products: [(array.to_owned(), choice)].into(), ..Plan::default() }
}

/// Under `plan`, `body` gives the bits of `by_hand`, both in the oracle and on the machine.
#[track_caller]
fn assert_means(head: &str, body: &str, plan: &Plan, by_hand: &str) {
    let subject = lowered(&format!("{head}\n{body}"), plan);
    let expected = Subject::parse(&format!("{head}\n{by_hand}"), &[]).unwrap();
    assert!(outputs(&subject) == outputs(&expected), "{}", subject.program);
    subject.check(&inputs(&subject.program, 1), &[(&Machine::default(), &[])]).unwrap();
}

#[test]
fn operands_are_rounded_and_sums_stay_as_they_were() {
    let head = "input a: f64[5, 7]; input b: f64[7, 3]; input c: f64[3]; output y: f64[5, 3]";
    for precision in
        Precision::ALL.iter().copied().filter(|each| each.terms() == 1 && !each.is_scaled())
    {
        for fused in [true, false] {
            let rest = format!("acc = f64, init = c, fused = {fused}");
            assert_means(
                head,
                &format!("y = matmul(a, b, {rest})"),
                &Plan::uniform(precision),
                &format!("y = matmul(convert(a, {precision}), convert(b, {precision}), {rest})"),
            );
        }
    }
}

#[test]
fn a_conversion_is_never_stale() {
    let head =
        "input x: f32[9, 4, 4]; input w: f32[4, 4]; output h: f32[4, 4]; output y: f32[9, 4, 4]
        const c: f32[4, 1] = [[0.1], [0.2], [0.3], [0.7]]";
    let body = "h = w
        y[0] = mm(h, x[1].T)
        for t in 1..9 {
          h = mm(h, w) + mm(x[t], h) + mm(h, c)
          y[t] = mm(y[t - 1], h)
          h = h * 0.5
        }
        h = mm(h, h)";
    assert_means(
        head,
        &format!("fn mm(a, b) = matmul(a, b)\n{body}"),
        &Plan::uniform(Precision::BF16),
        &format!("fn mm(a, b) = matmul(convert(a, bf16), convert(b, bf16))\n{body}"),
    );
}

#[test]
fn each_operand_is_converted_once_and_a_constant_never_at_run_time() {
    let text = "input x: f32[6, 2, 2]; input w: f32[2, 2]; output y: f32[6, 2, 2]
        const c: f32[2, 2] = [[0.1, 0.2], [0.3, 0.4]]
        for t in 0..6 { y[t] = matmul(x[t], w) + matmul(x[t], c) + matmul(w, x[t]) }";
    let program = lowered(text, &Plan::uniform(Precision::F16)).program;
    let low = program.arrays.values().filter(|array| array.dtype == DType::F16);
    let low: Vec<_> = low.map(|it| (it.name.as_str(), it.role == Role::Temporary)).collect();
    assert_eq!(low, [("x.f16", true), ("w.f16", true), ("c.f16", false)]);
    let is_map = |item: &&Item| matches!(item, Item::Statement(it) if matches!(it.op, Op::Map(_)));
    assert_eq!(program.body.iter().filter(is_map).count(), 2, "both lie outside the loop");
}

#[test]
fn integers_and_operands_that_are_no_wider_stay_as_they_are() {
    let text = "input a: f16[2, 2]; input q: i8[2, 2]; output y: f32[2, 2]; output z: i32[2, 2]
        y = matmul(a, a); z = matmul(q, q)";
    let source = Subject::parse(text, &[]).unwrap().program.to_string();
    for precision in [Precision::F32, Precision::F16, Precision::F16x2] {
        assert_eq!(lowered(text, &Plan::uniform(precision)).program.to_string(), source);
    }
}

#[test]
fn more_terms_buy_accuracy_and_count_no_more_macs() {
    use Precision::{BF16, BF16x2, BF16x3, F16, F16x2};
    let head = "input a: f32[24, 1024]; input b: f32[1024, 24]; input c: f32[24]";
    let exact = "y = matmul(a, b, acc = f64, init = convert(c, f64))";
    let exact = Subject::parse(&format!("{head}; output y: f64[24, 24]; {exact}"), &[]).unwrap();
    let values = |subject: &Subject| {
        let y = &outputs(subject)["y"];
        y.bits().map(|bits| to_f64(bits, y.dtype())).collect::<Vec<_>>()
    };
    let (exact, text) = (values(&exact), "output y: f32[24, 24]; y = matmul(a, b, init = c)");
    let norm = |values: &mut dyn Iterator<Item = f64>| values.map(|x| x * x).sum::<f64>().sqrt();
    let expected = [(BF16, 2e-3), (F16, 2.6e-4), (BF16x2, 4e-6), (BF16x3, 2.5e-7), (F16x2, 5.7e-7)];
    for (precision, expected) in expected {
        let subject = lowered(&format!("{head}; {text}"), &Plan::uniform(precision));
        let mut errors = values(&subject).into_iter().zip(&exact).map(|(y, exact)| y - exact);
        let error = norm(&mut errors) / norm(&mut exact.iter().copied());
        assert!((0.7..1.3).contains(&(error / expected)), "{precision}: {error:e}");
        assert_eq!(subject.time(&Machine::default(), &[]).unwrap().macs, 24 * 1024 * 24);
    }
}

#[test]
fn promoted_columns_and_points_have_the_higher_precision() {
    let choice = Choice { precision: Some(Precision::E4M3), ..Choice::default() };
    let columns =
        Choice { promote_to: Some(Precision::F16), columns: vec![3, 1, 3], ..choice.clone() };
    let low = |t| format!("convert(a, {t}), convert(b, {t})");
    let weights =
        ["input b: f32[2, 4]", "const b: f32[2, 4] = [[0.1, 0.2, 0.3, 0.4], [5, 6, 7, 0.8]]"];
    for b in weights {
        let head = format!("input a: f32[3, 5, 2]; {b}; input c: f32[4]; output y: f32[3, 5, 4]");
        let product = |operands| format!("matmul({operands}, init = c)");
        let (body, base) = ("y = matmul(a, b, init = c)", product(low("e4m3")));
        let by_hand =
            format!("y = {base}; y[.., .., 1..4:2] = {}[.., .., 1..4:2]", product(low("f16")));
        assert_means(&head, body, &plan("y", columns.clone()), &by_hand);

        let points = plan("y", Choice { points: vec![[7, 3]], ..choice.clone() });
        let by_hand = format!("y = {base}; y[1, 2, 3] = {}[1, 2, 3]", product("a, b".into()));
        assert_means(&head, body, &points, &by_hand);
    }
    assert_means(
        "input a: f32[2, 3, 5, 5]; input b: f32[4, 3, 3, 3]; output y: f32[2, 4, 5, 5]",
        "y = conv(a, b, pad = 1)",
        &plan("y", columns),
        &format!(
            "y = conv({}, pad = 1); y[.., 1..4:2] = conv({}, pad = 1)[.., 1..4:2]",
            low("e4m3"),
            low("f16")
        ),
    );
}

#[test]
fn random_programs_keep_to_the_oracle_under_random_plans() {
    let mut changed = 0;
    for seed in 0..80 {
        let (case, mut rng) = (random::program(seed), fastrand::Rng::with_seed(seed));
        let subject = Subject::parse(&case.source, &[]).unwrap();
        let mut precision = || rng.choice(Precision::ALL.iter().copied());
        let mut plan = Plan::uniform(precision());
        let mut products = subject.program.statements().filter(|it| it.op.product().is_some());
        if let Some(product) = products.next().filter(|_| seed % 2 == 0) {
            let choice = Choice {
                promote_to: precision(),
                columns: vec![0],
                precision: precision(),
                ..Choice::default()
            };
            plan.products.insert(subject.program.arrays[product.dst.array].name.clone(), choice);
        }
        // Integers, groups and narrow accumulators refuse some plans.
        let Ok(program) = apply(&subject.program, &plan) else { continue };
        if program.arrays.len() > subject.program.arrays.len() {
            changed += 1;
            verify(&program).unwrap();
            let outcome =
                Subject { program, ..subject }.check(&case.inputs, &[(&Machine::default(), &[])]);
            assert!(outcome.is_ok(), "{outcome:?}\n{}{}", plan.to_json(), case.source);
        }
    }
    assert!(changed >= 10, "only {changed} programs had a product to lower");
}
