//! The oracle and the standard library against values worked out from their definitions.

use std::collections::BTreeMap;

use tensim_isa::num;

use super::lower;
use crate::array::{InterpretError, interpret};

const ARRAYS: &str = "const v: f32[4] = [1, 2, 3, 4]; let m = reshape(v, (2, 2))\n";

/// The elements of `y` after `source`.
fn run(dtype_and_shape: &str, source: &str) -> Vec<f64> {
    let program = lower(&format!("{ARRAYS}output y: {dtype_and_shape}\n{source}"));
    let y = &interpret(&program, &BTreeMap::new()).unwrap()["y"];
    y.bits().map(|bits| num::to_f64(bits, y.dtype())).collect()
}

/// Checks rows of `y`'s type, a source, and `y`'s elements as they print.
#[track_caller]
pub fn assert_exact(rows: &[(&str, &str, &str)]) {
    for (dtype_and_shape, source, expected) in rows {
        let elements: Vec<_> = run(dtype_and_shape, source).iter().map(f64::to_string).collect();
        assert_eq!(elements.join(" "), *expected, "{source}");
    }
}

#[test]
fn convolutions_and_pools() {
    let ones = "let ones = broadcast_to(1.0, (1, 1, 3, 3)); y = conv(ones, ones, pad = 1)";
    let image = "reshape(arange(15, f32), (1, 1, 3, 5))";
    let strided = format!("y = conv({image}, broadcast_to(1.0, (1, 1, 1, 3)), stride = (2, 1))");
    let grouped = "let x = reshape(concat([v, 10 * v]), (1, 2, 2, 2))
                   y = conv(x, broadcast_to(1.0, (2, 1, 2, 2)), groups = 2)";
    let dilated = format!("y = conv({image}, reshape(v, (1, 1, 2, 2)), dilation = (2, 3))");
    assert_exact(&[
        ("f32[1, 1, 3, 3]", ones, "4 6 4 6 9 6 4 6 4"),
        ("f32[1, 1, 2, 3]", &strided, "3 6 9 33 36 39"),
        ("f32[1, 2, 1, 1]", grouped, "10 100"),
        ("f32[1, 1, 1, 2]", &dilated, "88 98"),
        ("f32[1, 1, 2, 3]", &format!("y = maxpool(-{image}, 2, pad = 1)"), "-0 -1 -3 -5 -6 -8"),
        ("f32[1, 1, 1, 2]", &format!("y = avgpool({image}, 2)"), "3 5"),
    ]);
}

#[test]
fn products() {
    let outer = "const a: i8[2, 1] = [[2], [5]]; const b: u8[1, 3] = [[3, 0, 4]]; y = matmul(a, b)";
    // (1 + 2^-12)² is 1 + 2^-11 + 2^-24, whose last term only a fused product keeps.
    let square = |options| {
        format!(
            "const a: f32[1] = [1 + 2 ** -12]; y = (matmul(a, a, init = -1{options}) - 2 ** -11) * 2 ** 24"
        )
    };
    assert_exact(&[
        ("i32[2, 3]", outer, "6 0 8 15 0 20"),
        ("f32[2]", "y = matmul(v[..2], m)", "7 10"),
        ("f32[2]", "y = matmul(m, v[..2], init = v[2..])", "8 15"),
        ("f32[2, 1, 2]", "y = matmul(reshape(m, (2, 1, 2)), m)", "7 10 15 22"),
        ("f32", &square(""), "1"),
        ("f32", &square(", fused = false"), "0"),
        ("f32", "const a: f32[3] = [1, 1e8, -1e8]; y = matmul(a, broadcast_to(1.0, 3))", "0"),
        ("f32[2, 2]", "y = matmul(m[.., 0..0], m[0..0], init = 5)", "5 5 5 5"),
    ]);
}

#[test]
fn conversions() {
    assert_exact(&[
        ("i32[3]", "const a: i32[3] = [3, -5, 7]; y = convert(a, i32, scale = 2)", "6 -10 14"),
        ("quant8[4]", "y = convert(v, quant8, scale = 2, bias = -2)", "2 2 2 3"),
        ("i8[4]", "let up = v / 4; y = convert(up, i8, round = up)", "1 1 1 1"),
        ("e4m3[4]", "y = convert(v * 128, e4m3, saturate = true)", "128 256 384 448"),
        ("u8[2, 2]", "y = quantize(m, u8, v[1..3], 253, axis = 0)", "253 254 254 254"),
        ("f32[3]", "y = dequantize(arange(3, u8), 0.5, zero = 1)", "-0.5 0 0.5"),
    ]);
}

#[test]
fn views_and_reductions() {
    assert_exact(&[
        ("f32[4]", "y = reshape(m.T, -1)", "1 3 2 4"),
        ("f32[2]", "y = flip(v)[1..:2] + m[-1, 0]", "6 4"),
        ("f32[3, 3]", "y = pad(m, (1, 0), (0, 1), value = 9)", "9 9 9 1 2 9 3 4 9"),
        ("f32[2, 2]", "const i: i32[2] = [-1, 0]; y = m[.., i]", "2 1 4 3"),
        ("f32[2]", "y = mean(m, axis = 1) + max(m) * min(m, axis = 0) + prod(v)", "29.5 35.5"),
        ("i32", "y = sum(v > 1 and not v == 3)", "2"),
        ("f16[4]", "y = where(v > 2, 1, -0.5)", "-0.5 -0.5 1 1"),
        ("f32", "y = max(v[0..0])", "-inf"),
    ]);
}

#[test]
fn small_builders_and_bits() {
    let payload = "const a: i32[2] = [-1, 1 << 30]; y = bitcast(bitcast(a, f32), u32)";
    assert_exact(&[
        ("f32[2, 3]", "y = stack([v[..2], zeros(2), v[2..]], axis = -1)", "1 0 3 2 0 4"),
        ("f16[2]", "y = stack([1, convert(v[1], f16)])", "1 2"),
        ("f32[2, 2]", "y = tril(m) + 10 * triu(m, 1)", "1 20 3 4"),
        ("f32[2, 2]", "for i in 0..2 { y += tril(m, i - 1) }", "1 0 6 4"),
        ("f16[2]", "y = rsqrt(convert(v[..:3], f16)) * rsqrt(16)", "0.25 0.125"),
        ("bool[4]", "y = isnan(sqrt(v - 3))", "1 1 0 0"),
        ("u16[2]", "y = bitcast(convert(-v[..2], f16), u16)", "48128 49152"),
        ("u32[2]", payload, "2143289344 1073741824"),
    ]);
}

#[test]
fn statements_read_before_they_write() {
    assert_exact(&[
        ("f32[4]", "y = v; [1..4] y = y@(-1)", "1 1 2 3"),
        ("f32[4]", "y = v; y = concat([y[2..], y[..2]])", "3 4 1 2"),
        ("f32[4]", "y = v; let old = y; y *= 10; y += old", "11 22 33 44"),
        ("f32[4]", "region r = [1..3]; fn d(u) = u@(1) - u@(-1); [r] y = d(v)", "0 2 2 0"),
        ("f32[2, 2]", "[0..2, 1] { let s = m + v; y = s * s }", "0 16 0 36"),
    ]);
}

#[test]
fn loops() {
    assert_exact(&[
        ("f32[4]", "for i in 1..4 { y[i] = y[i - 1] + v[3 - i] }", "0 3 5 6"),
        (
            "f32[2, 2]",
            "for i in 0..2 { for j in 0..2 { y[j, i] = i / 2 + j * j * 3 } }",
            "0 0.5 3 3.5",
        ),
        ("f32", "for i in 1..6:2 { var s: f32; s += i; y += where(i < 5, s, 100) }", "104"),
    ]);
}

#[test]
fn the_standard_library() {
    let attention =
        "y = attention(m - m, m, m, causal = true) + attention(m, m / 10, m, scale = 1)";
    for (dtype_and_shape, source, expected) in [
        ("f32[4]", "y = softmax(log(v) + 90)", [0.1, 0.2, 0.3, 0.4]),
        ("f32[4]", "y = sigmoid(log(v))", [0.5, 0.666_667, 0.75, 0.8]),
        ("f32[4]", "y = gelu(v - 2)", [-0.158_655, 0.0, 0.841_345, 1.954_5]),
        ("f32[4]", "y = silu(v - 2)", [-0.268_941, 0.0, 0.731_059, 1.761_594]),
        ("f32[4]", "y = clip(v, 2, 3.5)", [2.0, 2.0, 3.0, 3.5]),
        ("f32[4]", "y = layer_norm(v, v, 1, eps = 2.75)", [0.25, 0.5, 1.75, 4.0]),
        ("f16[4]", "y = softmax(convert(v - v, f16))", [0.25; 4]),
        ("f32[2, 2]", attention, [3.291_313, 5.291_313, 4.604_368, 6.604_368]),
    ] {
        let found = run(dtype_and_shape, source);
        let is_close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5);
        assert!(is_close, "{source}: {found:?}");
    }
}

#[test]
fn under_a_region_only_a_scalar_starts_the_whole_of_a_var() {
    assert_exact(&[
        ("f32[4]", "[0..3] { var t: f32[4] = 7; y = t@(1) }", "7 7 7 0"),
        ("f32[4]", "[0..3] { var t: f32 = 7; y = t + v }", "8 9 10 0"),
        ("f32[4]", "fn f(a) { var t: f32[4] = 7; return t@(1) + a }; [0..3] y = f(v)", "8 9 10 0"),
        ("f32[4]", "[0..3] { var t: f32[4] = v@(1); y = t@(1) }", "3 4 0 0"),
    ]);
}

#[test]
fn a_causal_mask_is_aligned_to_the_last_key() {
    let cache = "const c: f32[3, 1] = [[1], [2], [6]]; let k = c * 0";
    let step = |queries| format!("{cache}; y = attention(k[..{queries}], k, c, causal = true)");
    assert_exact(&[("f32[1, 1]", &step(1), "3"), ("f32[2, 1]", &step(2), "1.5 3")]);
    let more = "input q: f32[3, 1]; output y: f32[3, 1]; param causal = false
                y = attention(q, q[..2], q[..2], causal = causal)";
    lower(more);
    let errors = super::try_lower(more, &[("causal", "true")]).unwrap_err();
    assert!(errors[0].message.contains("has 3 queries and 2 keys"), "{errors:?}");
}

#[test]
fn the_oracle_skips_what_no_output_needs() {
    assert_exact(&[
        ("f32", "for i in 0..10 ** 12 { let t = y + 1 }; y = 1", "1"),
        ("f32[4]", "let outside = v[arange(4) + 9]; y = v", "1 2 3 4"),
    ]);
}

#[test]
fn the_oracle_refuses_what_it_cannot_run() {
    let error = |source| interpret(&lower(source), &BTreeMap::new()).unwrap_err();
    assert_eq!(error("input x: f32; output y: f32"), InterpretError::Missing("x".into()));
    assert_eq!(error("output y: f32[1 << 40]"), InterpretError::TooLarge("y".into()));
    let outside = error("output y: i32[3]; y = arange(2)[arange(3)]");
    assert_eq!(outside.to_string(), "`y` gathers index 2 from an axis of length 2");
    let outside = error("output y: i32[2, 3]; y[0, arange(4)] = 1");
    assert_eq!(outside.to_string(), "`y` scatters to index 3 of an axis of length 3");
}
