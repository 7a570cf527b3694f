//! The hand-written examples against the array language's oracle.

use tensim_compiler::{array, front};
use tensim_diag::Sources;

use super::{Tir, inputs};

pub const GEMM: &str = include_str!("../../../../examples/gemm.tir");
pub const CONV: &str = include_str!("../../../../examples/conv.tir");

/// `sizes` are parameters of both programs, and `tiles` of the `.tir` alone.
fn assert_agrees(tir: &str, arr: &str, sizes: &str, tiles: &str) {
    let defines = |text: &str| {
        let pairs = text.split_whitespace().filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect::<Vec<_>>()
    };
    let tir = Tir::with(tir, &defines(&format!("{sizes} {tiles}")), &[]);
    let mut sources = Sources::default();
    let file = sources.add("oracle.arr", &format!("param {}\n{arr}", sizes.replace(' ', ", ")));
    let oracle = front::arr::parse(&mut sources, file, &[]).unwrap();
    let expected = array::interpret(&oracle, &inputs(&tir.compile()).into_iter().collect());
    assert!(tir.outputs() == Vec::from_iter(expected.unwrap()), "{sizes} {tiles}");
}

#[test]
fn the_examples_are_as_short_as_the_papers() {
    assert!(GEMM.lines().count() <= 26 && CONV.lines().count() <= 36);
}

#[test]
fn gemm_matches_the_oracle() {
    let arr = "input x: f16[m, k]; input w: f16[k, n]; output y: f32[m, n]; y = matmul(x, w)";
    assert_agrees(GEMM, arr, "m=70 k=130 n=129", "");
    assert_agrees(GEMM, arr, "m=13 k=17 n=11", "tm=4 tk=5 tn=3");
    assert_agrees(GEMM, arr, "m=1 k=1 n=1", "");
}

#[test]
fn conv_matches_the_oracle() {
    let arr = "input x: f16[n, c, h, wide]; input w: f16[k, c, r, r]
        output y: f32[n, k, (h + 2 * pad - r) // stride + 1, (wide + 2 * pad - r) // stride + 1]
        y = conv(x, w, stride = stride, pad = pad)";
    assert_agrees(CONV, arr, "n=1 c=33 h=10 wide=5 k=65 r=3 stride=1 pad=1", "");
    assert_agrees(CONV, arr, "n=2 c=5 h=13 wide=9 k=7 r=5 stride=2 pad=2", "tc=2 tk=3 tp=2");
    assert_agrees(CONV, arr, "n=1 c=3 h=8 wide=8 k=2 r=1 stride=3 pad=0", "tp=1");
}
