//! What a loop keeps on chip, and tokens that are grouped by expert. Every run has the oracle's bits.

use tensim_compiler::Pass;
use tensim_testsuite::differential::{Subject, machine};

use super::{run, time, typical};

/// The bytes moved, and the least that must be.
fn traffic(text: &str) -> (u64, u64) {
    let dram = run(text, &typical()).dram;
    (dram.read_bytes + dram.write_bytes, dram.minimum_bytes)
}

fn excess(text: &str) -> f64 {
    let (moved, least) = traffic(text);
    moved as f64 / least as f64
}

#[test]
fn weights_and_a_carried_output_are_moved_once() {
    let text = "input w: f16[256, 256]; input h0: f16[16, 256]; output h: f16[16, 256] = h0
        for t in 0..20 { h = convert(tanh(matmul(h, w)), f16) }";
    assert_eq!(excess(text), 1.0);
}

#[test]
fn an_output_on_chip_starts_at_zero_and_a_state_as_it_was() {
    let columns = "param n = 48; input a: f32[n, n]; output l: f32[n, n]
        for j in 0..n { l[j.., j] = a[j.., j] - matmul(l[j..], l[j]) / 64 }";
    assert!(traffic(columns).0 <= 2 * 48 * 48 * 4 + 1024);
    let state = "input x: f32[64, 64]; state s: f32[64, 64]; for t in 0..9 { s = s * 0.5 + x }";
    assert_eq!(traffic(state).0, 3 * 64 * 64 * 4);
}

const BUTTERFLIES: &str =
    "input x: f32[96, 1024]; input w: f32[6, 512]; output y: f32[96, 1024] = x
    for s in 0..6 {
      let sum = y[.., ..512] + y[.., 512..]
      let difference = y[.., ..512] - y[.., 512..]
      y[.., 0..1024:2] = sum
      y[.., 1..1024:2] = difference * w[s]
    }";

#[test]
fn independent_rows_go_through_a_loop_a_strip_at_a_time() {
    assert!(excess(BUTTERFLIES) < 1.2);
    let products = "input x: f16[1536, 64]; input w: f16[64, 64]; output ys: f16[5, 1536, 64]
        var h: f16[1536, 64] = x
        for t in 0..5 { h = convert(tanh(matmul(h, w)), f16); ys[t] = h }";
    assert!(excess(products) < 1.2);
}

#[test]
fn rows_that_need_each_other_are_not_cut_into_strips() {
    for mixed in
        ["flip(y[.., ..512], 0)", "y[.., ..512] * max(y)", "cumsum(y[.., ..512], axis = 0)"]
    {
        assert!(excess(&BUTTERFLIES.replacen("y[.., ..512]", mixed, 1)) > 3.0, "{mixed}");
    }
}

#[test]
fn strips_are_not_taken_where_they_would_be_slower() {
    let prime_rows = "input a: f16[577, 256]; input w: f16[256, 256]; output b: f16[577, 256] = a
        for t in 0..4 { b = convert(tanh(matmul(b, w)), f16) }";
    let few_columns = "state b: f32[256, 4096]; input x: f32[4, 256, 16]
        for t in 0..4 { b[.., ..16] += x[t] }";
    for text in [prime_rows, few_columns] {
        let [with, without] = [&[][..], &[Pass::Contract]].map(|off| time(text, &typical(), off));
        assert!(with.cycles <= without.cycles, "{text}");
    }
}

fn experts(picks: &str, product: &str) -> String {
    format!(
        "input x: f16[48, 1, 64]; input w: f16[6, 64, 96]; input v: f16[6, 96, 64]; input e: i32[48]
         let picks = {picks}; output y: f32[48, 1, 96] = matmul(x, {product})"
    )
}

#[test]
fn tokens_are_grouped_however_they_are_routed() {
    let routings = ["abs(e) % 6", "e * 0 + 5", "-1 - abs(e) % 6", "min(arange(48), 5)"];
    for (picks, product) in
        routings.into_iter().zip(["w[picks]", "transpose(v[picks], -1, -2)"].iter().cycle())
    {
        let text = experts(picks, product);
        let (grouped, apart) = (run(&text, &typical()), time(&text, &typical(), &[Pass::Rle]));
        assert!(grouped.dram.read_bytes * 4 < apart.dram.read_bytes, "{text}");
        assert!(grouped.cycles * 2 < apart.cycles, "{text}");
        assert_eq!(
            (grouped.macs, grouped.layers.iter().map(|it| it.macs).sum()),
            (apart.macs, apart.macs)
        );
    }
}

#[test]
fn an_expert_that_does_not_exist_is_still_a_fault() {
    let subject = Subject::parse(&experts("arange(48)", "w[picks]"), &[]).unwrap();
    let on = machine("typical", &[""; 0]).unwrap();
    assert!(subject.check(&subject.inputs(1), &[(&on, &[])]).is_err());
}

#[test]
fn what_is_loaded_again_is_explained() {
    let reloads = |text: &str| {
        let subject = Subject::parse(text, &[]).unwrap();
        let explained = subject.compile(&typical(), &[]).unwrap().explain(&subject.sources);
        Vec::from_iter(explained.lines().filter(|it| it.contains(" loads ")).map(String::from))
    };
    let has = |text: &str, part: &str| reloads(text).iter().any(|line| line.contains(part));
    let large = "input a, b: f16[1024, 1024]; output c: f32[1024, 1024] = matmul(a, b)";
    assert!(has(large, "has 256 KiB and it needs 2 MiB"), "{:?}", reloads(large));
    let trips = "input w: f16[1024, 1024]; input h0: f16[16, 1024]; output h: f16[16, 1024] = h0
        for t in 0..20 { h = convert(tanh(matmul(h, w)), f16) }";
    assert!(has(trips, "`w` on each trip of its loop, since no scratchpad has room for its 2 MiB"));
    let stencil = "input x: f32[512, 512]; output y: f32[512, 512]
        [1..511, 1..511] y = x@(-1, 0) + x@(1, 0) + x@(0, -1) + x@(0, 1)";
    assert!(has(stencil, "since each needs its halo"));
    assert_eq!(reloads("input x: f32[512, 512]; output y: f32[512, 512] = exp(x)"), [""; 0]);
}
