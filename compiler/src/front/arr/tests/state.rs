//! States and arguments.

use std::collections::BTreeMap;

use super::{lower, try_lower};
use crate::array::interpret_with;

const CACHE: &str =
    "arg n in 0..8; state cache: f32[8, 2]; input x: f32[8, 2]; output y: f32[8, 2]\n";

#[test]
fn an_argument_sets_offsets_and_lengths_and_is_a_number() {
    let program = lower(
        "for i in 0..2 { var t: f32[2]; t[i] = 1 }
         arg past in 1..4
         state cache: f32[4]
         output y: f32[3]
         cache[past] = past * 10
         let seen = cache[..past + 1]
         y[0] = mean(seen); y[1] = seen[-1]; y[2] = seen.shape[0]",
    );
    let outputs = interpret_with(&program, &BTreeMap::new(), &[("past".into(), 3)]).unwrap();
    let values =
        |name: &str| Vec::from_iter(outputs[name].bits().map(|bits| f32::from_bits(bits as u32)));
    assert_eq!((values("y"), values("cache")), (vec![7.5, 30.0, 4.0], vec![0.0, 0.0, 0.0, 30.0]));
}

#[test]
fn a_define_fixes_an_argument_within_its_range() {
    let text = format!("{CACHE}y[..n] = x[..n]");
    assert!(try_lower(&text, &[("n", "7")]).unwrap().arguments.is_empty());
    assert_eq!(
        try_lower(&text, &[("n", "8")]).unwrap_err()[0].message,
        "-D n=8: expected a whole number in 0..8"
    );
}

#[test]
fn a_sum_of_arguments_is_a_number_however_many_pairs_they_make() {
    let program =
        lower("arg p in -9..5000; arg n in 1..3000; output y: f32 = 1 / (p + 2 * n + 0.5)");
    let arguments = [("p".into(), -5), ("n".into(), 4)];
    let outputs = interpret_with(&program, &BTreeMap::new(), &arguments).unwrap();
    assert!(outputs["y"].bits().eq([u64::from(((1.0 / 3.5) as f32).to_bits())]));
}

#[test]
fn the_keywords_are_still_names() {
    let program = lower("input arg: f32[2]; output state: f32[2]; state = arg; state[0] += arg[1]");
    assert!(program.arguments.is_empty() && program.statements().count() == 2);
}

#[test]
fn what_could_go_wrong_in_some_run_is_refused() {
    for (statement, message) in [
        ("cache[n + 1] = 0", "index 8 is outside axis 0"),
        ("cache[..n + 2] = 0", "can reach 9, past the end of axis 0"),
        ("cache[n - 1..] = 0", "can be -1, which is before the start"),
        ("y[0] = x[..n][0]", "can pass the end of axis 0, whose length varies"),
        ("y[..n] = x[..7]", "is not as long as it must be in every run"),
        ("y[..n] = x[..n] + x[n..][1..]", "is not as long as it must be in every run"),
        ("y[..n:2] = 0", "takes no step"),
        ("y[..n] = tril(x[..n])", "`tril` does not take an array whose length varies"),
        ("y[0, 0] = sum(reshape(x[..n], -1))", "cannot be split, or joined"),
        ("y[..7] = reshape(x[..n], (7, 2))", "must keep that length"),
        ("y[0] = convert(argmax(x[..n], axis = 0), f32)", "or on some trip axis 0 would be empty"),
        ("y[0, 0] = sum(cumsum(x[..n]))", "needs an `axis`"),
        ("y = attention(x, x, x, scale = 1 / (n + 1))", "needs a type"),
        (
            "y[..2] = attention(x[..2], x[..n], x[..n], causal = true)",
            "some runs or trips would have more queries",
        ),
        ("for i in 0..n { y[i] = 1 }", "cannot depend on an argument"),
        ("if n > 0 { y = 1 }", "not known at compile time"),
        ("var t: f32[n]", "expected a whole number from 0 up"),
        ("state s: f32 = 1", "a state cannot be given a value"),
        ("arg m in 3..3", "the range 3..3 is empty"),
        ("for i in 0..2 { arg m in 0..2 }", "outside every block"),
    ] {
        let errors = try_lower(&format!("{CACHE}{statement}"), &[]).map(drop).expect_err(statement);
        assert!(errors[0].message.contains(message), "{statement}: {}", errors[0].message);
    }
}
