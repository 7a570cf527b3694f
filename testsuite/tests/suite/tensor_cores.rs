//! The Tensor Cores' rule on cases that are worked out by hand, and through the compiler.

use rayon::prelude::*;
use tensim_compiler::Pass;
use tensim_compiler::precision::Formats;
use tensim_isa::DType::{self, BF16, E4M3, F16, F32, TF32};
use tensim_isa::num::{self, Dot};
use tensim_isa::{Number, TensorCore};
use tensim_testsuite::differential::{Subject, check_tensor_core_seed, machine};

fn dot(arithmetic: &str, operands: DType, acc: DType) -> Dot {
    Dot { a: operands, b: operands, acc, arithmetic: arithmetic.parse().unwrap() }
}

fn sum(dot: Dot, start: f64, pairs: &[[f64; 2]]) -> f64 {
    let bits = |value, dtype| Number::Float(value).to_bits(dtype).unwrap();
    let pairs: Vec<_> = pairs.iter().map(|pair| pair.map(|it| bits(it, dot.a))).collect();
    num::to_f64(dot.sum(bits(start, dot.acc), &pairs), dot.acc)
}

fn two(exponent: i32) -> f64 {
    2f64.powi(exponent)
}

#[test]
fn each_generation_keeps_one_more_bit_of_a_small_term() {
    let beside_one = |gpu, exponent| {
        let small = [[two(-12), two(exponent + 12)]];
        sum(dot(gpu, F16, F32), 1.0, &[&small[..], &[[-1.0, 1.0]]].concat())
    };
    for (gpu, last) in
        [("volta", -23), ("ampere", -24), ("ada", -24), ("hopper", -25), ("n2f20", -20)]
    {
        assert_eq!([beside_one(gpu, last), beside_one(gpu, last - 1)], [two(last), 0.0], "{gpu}");
    }
}

#[test]
fn a_block_is_rounded_once_and_toward_zero() {
    // Each term is a quarter of the last place of 1, so only four in one block add up to it.
    let quarters = [[two(-12), two(-13)]; 4];
    assert_eq!(sum(dot("hopper", F16, F32), 1.0, &quarters), 1.0 + two(-23));
    assert_eq!(sum(dot("hopper", F16, F32), 1.0, &quarters[..3]), 1.0);
    assert_eq!(sum(dot("n3f25", F16, F32), 1.0, &quarters), 1.0);
    assert_eq!(sum(dot("hopper", F16, F32), -1.0, &quarters[..1]), -1.0 + two(-24));
    assert_eq!(sum(dot("hopper", F16, F16), 1.0, &[[two(-12), 3.0]]), 1.0 + two(-10));
    assert_eq!(sum(dot("ada", E4M3, F32), 1.0 + two(-14), &[[0.0; 2]]), 1.0);
}

#[test]
fn a_product_is_aligned_by_the_sum_of_its_exponents() {
    // 1.5 × 1.5 is above 2, and still counts as exponent 0.
    assert_eq!(sum(dot("volta", F16, F32), two(-23), &[[1.5, 1.5], [-1.5, 1.5]]), two(-23));
    assert_eq!(sum(dot("volta", F16, F32), two(-23), &[[2.25, 1.0], [-2.25, 1.0]]), 0.0);
    // A subnormal counts as its type's least exponent.
    assert_eq!(sum(dot("volta", F16, F32), two(-38), &[[two(-24), 1.0], [-two(-24), 1.0]]), 0.0);
}

#[test]
fn the_edges_of_the_range() {
    let (hopper, infinity) = (dot("hopper", BF16, F32), f64::INFINITY);
    assert_eq!(sum(hopper, 0.0, &[[two(100), -two(28)]]), -infinity);
    assert_eq!(sum(hopper, 1.0, &[[two(100), two(100)], [two(100), -two(100)]]), 0.0);
    assert_eq!(sum(hopper, infinity, &[[infinity, 1.0], [-1.0, 1.0]]), infinity);
    assert!(sum(hopper, infinity, &[[infinity, -1.0]]).is_nan());
    assert!(sum(hopper, 0.0, &[[infinity, 0.0]]).is_nan());
    // The floor drops terms that would add up to the least subnormal.
    let dust = [[two(-80), two(-79)], [two(-80), two(-69)], [-two(-80), two(-79)]];
    assert_eq!(sum(hopper, 0.0, &dust[1..]), two(-149));
    assert_eq!(sum(dot("n16f25", BF16, F32), 0.0, &dust[1..]), 0.0);
    for tiny in [-0.0, -two(-80)] {
        assert_eq!(sum(hopper, -0.0, &[[two(-80), tiny]]).to_bits(), 0, "a zero has no sign");
    }
}

/// The compiler pads with +0 × -0: within a sum's last block, and in whole blocks after a tile.
#[test]
fn padding_changes_no_sum() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..50_000 {
        let gpu =
            rng.choice(["volta", "ampere", "ada", "hopper", "n5f10", "n8f13", "n2f40"]).unwrap();
        let operands = rng.choice([F16, BF16, TF32, E4M3]).unwrap();
        let dot = dot(gpu, operands, rng.choice([F16, F32]).unwrap());
        let Some(rule) = dot.rule() else { continue };
        let count = rng.usize(1..4);
        // Masks make zeros, subnormals and the least normal numbers common.
        let mut any = |dtype| num::wrap(rng.i64(..) & rng.i64(..) & rng.i64(..), dtype);
        let (start, mut pairs) =
            (any(dot.acc), Vec::from_iter((0..count).map(|_| [any(dot.a), any(dot.a)])));
        let bare = dot.sum(start, &pairs);
        pairs.resize(count + rng.usize(..=2 * rule.terms), [0, rule.operands.sign()]);
        assert_eq!(dot.sum(start, &pairs), bare, "{dot:?} from {start:x} with {pairs:x?}");
    }
}

#[test]
fn random_programs_keep_the_bits_of_the_oracle() {
    (0..100)
        .into_par_iter()
        .try_for_each(check_tensor_core_seed)
        .unwrap_or_else(|it| panic!("{it}"));
}

#[test]
fn long_sums_keep_their_blocks_at_any_tile_size() {
    let text = "input a: f16[5, 333]; input b: f16[333, 7]; output c: f32[5, 7]; c = matmul(a, b)
        input x: f16[1, 37, 5, 5]; input w: f16[3, 37, 3, 3]; output y: f32[1, 3, 5, 5]
        y = conv(x, w, pad = 1)
        input q: f16[3, 8]; input k, v: f16[300, 8]; output o: f16[3, 8]; o = attention(q, k, v)";
    for name in ["volta", "ampere", "hopper", "n6f20"] {
        let mut subject = Subject::parse(text, &[]).unwrap();
        let (inputs, core): (_, TensorCore) = (subject.inputs(1), name.parse().unwrap());
        subject.follow(Formats { arithmetic: Some(core), ..Formats::default() }).unwrap();
        for (preset, size) in
            [("typical", 700), ("typical", 3000), ("tensor-core", 2000), ("tensor-core", 9000)]
        {
            let sizes = ["nbin", "sb", "nbout"].map(|memory| format!("{memory}.size={size}"));
            let machine = machine(preset, &sizes).unwrap();
            let builds = [(&machine, &[][..]), (&machine, &[Pass::Pad])];
            subject
                .check(&inputs, &builds)
                .unwrap_or_else(|it| panic!("{name}, {preset}, {size}: {it:?}"));
        }
    }
}
