//! `exp`, `log`, `tanh` and `erf` in `f32`, each within 1.5 units in the last place.
//!
//! These are the definitions, not approximations of them: no coefficient or step may change. Each
//! uses only correctly rounded operations and has no branch, so it gives the same bits on every
//! host and vectorises where it is inlined. The polynomials are minimax fits, lowest power first.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// What `LN_2` lacks of the logarithm of 2.
const LN_2_REST: f32 = -1.9046542e-9;

#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[N - 1];
    for power in (0..N - 1).rev() {
        sum = sum.mul_add(x, coefficients[power]);
    }
    sum
}

/// `n` must be the exponent of a normal number.
#[inline(always)]
fn two_to(n: i32) -> f32 {
    f32::from_bits((n.wrapping_add(127) as u32) << 23)
}

/// `p` near 1 and `n` such that `e^x = p * 2^n`, for `x` of moderate size.
#[inline(always)]
fn exp_parts(x: f32) -> (f32, i32) {
    /// Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the low bits.
    const SHIFT: f32 = 12_582_912.0;
    const TAIL: [f32; 5] = [4.9999994e-1, 1.6666521e-1, 4.1668266e-2, 8.368676e-3, 1.3820743e-3];
    let shifted = x.mul_add(LOG2_E, SHIFT);
    let n = shifted - SHIFT;
    let r = n.mul_add(-LN_2_REST, n.mul_add(-LN_2, x));
    let p = polynomial(r, TAIL).mul_add(r, 1.0).mul_add(r, 1.0);
    (p, shifted.to_bits().wrapping_sub(SHIFT.to_bits()) as i32)
}

/// `e^x`, where that is a normal number.
#[inline(always)]
fn moderate_exp(x: f32) -> f32 {
    let (p, n) = exp_parts(x);
    p * two_to(n)
}

/// Unlike `f32::min`, keeps a NaN.
#[inline(always)]
fn at_most(x: f32, limit: f32) -> f32 {
    if x > limit { limit } else { x }
}

#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Masked attention is full of huge negative numbers, and hosts underflow slowly.
    let live = if x < -104.0 { 0 } else { u32::MAX };
    let (p, n) = exp_parts(f32::from_bits(at_most(x, 89.0).to_bits() & live));
    // Scaling in two steps reaches both the subnormals and infinity.
    let y = p * two_to(n >> 1) * two_to(n - (n >> 1));
    f32::from_bits(y.to_bits() & live)
}

#[inline(always)]
pub fn log(x: f32) -> f32 {
    const TAIL: [f32; 9] = [
        -4.9999988e-1,
        3.3333325e-1,
        -2.5001603e-1,
        2.0002007e-1,
        -1.6608667e-1,
        1.4180936e-1,
        -1.3245289e-1,
        1.2910962e-1,
        -7.624563e-2,
    ];
    let scaled = if x < f32::MIN_POSITIVE { 23 } else { 0 };
    let bits = (x * two_to(scaled)).to_bits() as i32;
    // x = (1 + f) * 2^n, with 1 + f between the square roots of 1/2 and 2.
    let n = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let f = f32::from_bits(bits.wrapping_sub(n << 23) as u32) - 1.0;
    let n = (n - scaled) as f32;
    let y = n.mul_add(LN_2, n.mul_add(LN_2_REST, (polynomial(f, TAIL) * f).mul_add(f, f)));
    let y = if x < f32::INFINITY { y } else { x };
    let y = if x == 0.0 { f32::NEG_INFINITY } else { y };
    if x < 0.0 { f32::NAN } else { y }
}

#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    const NEAR: [f32; 5] = [-3.333328e-1, 1.3331409e-1, -5.3736918e-2, 2.0629836e-2, -5.694468e-3];
    let a = at_most(x.abs(), 10.0);
    let near = (polynomial(a * a, NEAR) * (a * a)).mul_add(a, a);
    let far = 1.0 - 2.0 / (moderate_exp(a + a) + 1.0);
    (if a < 0.625 { near } else { far }).copysign(x)
}

#[inline(always)]
pub fn erf(x: f32) -> f32 {
    const NEAR: [f32; 7] = [
        1.2837917e-1,
        -3.7612626e-1,
        1.1283579e-1,
        -2.6853347e-2,
        5.187162e-3,
        -7.997853e-4,
        7.806903e-5,
    ];
    /// The logarithm of `1 - erf(a)`, in powers of `a - 1`.
    const FAR: [f32; 7] = [
        -1.8496056,
        -2.638963,
        -8.431668e-1,
        -4.129788e-2,
        9.54128e-3,
        -1.5714439e-3,
        1.2161862e-4,
    ];
    let a = at_most(x.abs(), 4.0);
    let near = polynomial(a * a, NEAR).mul_add(a, a);
    let far = 1.0 - moderate_exp(polynomial(a - 1.0, FAR));
    (if a < 1.0 { near } else { far }).copysign(x)
}

#[cfg(test)]
mod tests {
    use super::*;

    type Case = (&'static str, fn(f32) -> f32, fn(f64) -> f64);
    const CASES: [Case; 4] = [
        ("exp", exp, libm::exp),
        ("log", log, libm::log),
        ("tanh", tanh, libm::tanh),
        ("erf", erf, libm::erf),
    ];

    fn inputs() -> impl Iterator<Item = f32> {
        let edges = [0.0, -0.0, 1.0, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, 88.72283, -103.9];
        (0..=u32::MAX).step_by(4099).map(f32::from_bits).chain(edges)
    }

    #[test]
    fn each_function_is_within_one_and_a_half_ulp() {
        for (name, ours, exact) in CASES {
            for x in inputs() {
                let (got, exact) = (ours(x), exact(x.into()));
                let nearest = exact as f32;
                let ulp = f64::from(nearest.abs().next_up() - nearest.abs());
                let close = (f64::from(got) - exact).abs() <= 1.5 * ulp
                    && got.is_sign_negative() == nearest.is_sign_negative();
                let same = got.to_bits() == nearest.to_bits() || (got.is_nan() && exact.is_nan());
                assert!(same || close, "{name}({x:e}) = {got:e}, not {exact:e}");
            }
        }
    }
}
