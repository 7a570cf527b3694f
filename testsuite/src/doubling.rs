//! Random layers on random machines, timed again with each size, width or count doubled.
//!
//! A better machine can run the worse one's schedule, so it is slower only if the search errs.

use fastrand::Rng;

use crate::differential::{Subject, machine};

/// What a doubling may cost.
pub const TOLERANCE: f64 = 1.02;

/// One key doubled.
pub struct Doubling {
    /// The cycles with it, over those without.
    pub ratio: f64,
    /// The layer, the machine and the key.
    pub case: String,
}

pub fn doublings(seed: u64) -> Result<Vec<Doubling>, String> {
    let rng = &mut Rng::with_seed(seed);
    let (text, (mut keys, doubled)) = (layer(rng), keys(rng));
    let subject = Subject::parse(&text, &[])?;
    keys.extend(doubled.iter().map(|(key, value)| format!("{key}={value}")));
    let time = |keys: &[String]| {
        Ok::<_, String>(subject.time(&machine("typical", keys)?, &[])?.cycles as f64)
    };
    let before = time(&keys)?;
    let double = |(key, value): &(String, u64)| {
        let better = format!("{key}={}", 2 * value);
        let case = format!("{text}\n  on {}, then {better}", keys.join(" "));
        Ok(Doubling { ratio: time(&[&keys[..], &[better]].concat())? / before, case })
    };
    doubled.iter().map(double).collect()
}

fn layer(rng: &mut Rng) -> String {
    let (kind, taps) = (rng.u8(..7), 2 * rng.u64(1..3) + 1);
    // Between two powers of two, evenly on a logarithmic scale.
    let mut size = |low: f64, high: f64| (low + (high - low) * rng.f64()).exp2() as u64;
    let (m, n, k) = (size(5.0, 10.0), size(5.0, 10.0), size(5.0, 10.0));
    let (channels, filters, side) = (8 * size(0.0, 5.0), size(4.0, 8.0), size(3.0, 6.0));
    let image = format!("input x: f16[1, {channels}, {side}, {side}]");
    let (rows, pad) = (format!("input x, z: f32[{m}, {n}]; output y: f32[{m}, {n}]"), taps / 2);
    let product =
        format!("input x: f16[{m}, {k}]; input w: f16[{k}, {n}]; output y: f32[{m}, {n}]");
    match kind {
        0 => format!("{product} = matmul(x, w)"),
        1 => format!("{product} = tanh(matmul(x, w))"),
        2 => format!(
            "{image}; input w: f16[{filters}, {channels}, {t}, {t}]; \
             output y: f32[1, {filters}, {side}, {side}] = relu(conv(x, w, pad = {}))",
            pad - 1,
            t = taps - 2,
        ),
        3 => format!(
            "{image}; input w: f16[{channels}, 1, {taps}, {taps}]; \
             output y: f32[1, {channels}, {side}, {side}] = conv(x, w, pad = {pad}, groups = {channels})"
        ),
        4 => format!("{rows} = exp(x) * z"),
        5 => format!("{rows} = softmax(x)"),
        _ => format!(
            "{rows}; [1..{m} - 1, 1..{n} - 1] y = x@(-1, 0) + x@(1, 0) + x@(0, -1) + x@(0, 1)"
        ),
    }
}

/// The keys that stay, and those that are doubled. A larger array is no better machine as such,
/// since it takes longer to fill and to drain.
fn keys(rng: &mut Rng) -> (Vec<String>, Vec<(String, u64)>) {
    let device = ["ddr4-3200", "lpddr4", "hbm2", "ddr5"][rng.usize(..4)];
    let mut fixed = vec![format!("dram.device={device}")];
    fixed.extend(["rows", "cols"].map(|key| format!("matrix.{key}={}", 1 << rng.u32(4..7))));
    let mut doubled = vec![("dram.channels".to_owned(), rng.u64(1..5))];
    for memory in ["nbin", "sb", "nbout"] {
        doubled.push((format!("{memory}.size"), 1 << rng.u32(14..20)));
        doubled.push((format!("{memory}.width"), 1 << rng.u32(6..10)));
    }
    doubled.extend(["vector", "convert"].map(|unit| (format!("{unit}.lanes"), 1 << rng.u32(4..9))));
    (fixed, doubled)
}
