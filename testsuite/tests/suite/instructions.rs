//! Known answers and misuses of ramps, scans, searches, fused multiply-adds, casts and branches.

use tensim_isa::{DType, num};
use tensim_sim::exec::Options;

use crate::exec::{given, run};

const NAN: f64 = f64::NAN;

/// Runs `body` with `x` as `t1`, in two rows, and returns `t0`, which is a `result`.
fn on_rows(dtype: DType, x: &str, (result, shape): (DType, &str), body: &str) -> Vec<f64> {
    let columns = x.split(',').count() / 2;
    let text = format!(
        ".const x: {dtype}[2, {columns}] | .data {x} | .output y: {result}[{shape}]
         tensor.{dtype} t0, dram[x], (2, {columns}) | tensor.{dtype} t1, nbin[0], (2, {columns})
         loadv.nbin.dram t1, t0 | tensor.{result} t0, nbout[0], ({shape}) | {body}
         tensor.{result} t1, dram[y], ({shape}) | storev.dram.nbout t1, t0"
    );
    let outcome = run(&text, given(&[])).unwrap();
    outcome.outputs[0].1.bits().map(|bits| num::to_f64(bits, result)).collect()
}

/// What `body` leaves in `r1`.
fn scalar(dtype: DType, body: &str) -> f64 {
    let text = format!(".output y: {dtype}[] | {body} | store.{dtype} dram[y], r1");
    num::to_f64(run(&text, given(&[])).unwrap().outputs[0].1.bits().next().unwrap(), dtype)
}

#[test]
fn a_ramp_counts_along_the_last_dimension() {
    let ramp = |dtype, body| on_rows(DType::I8, "0, 0", (dtype, "2, 3"), body);
    assert_eq!(ramp(DType::I32, "iota t0"), [0., 1., 2., 0., 1., 2.]);
    assert_eq!(ramp(DType::F16, "iota t0, 1, -0.25")[..3], [1., 0.75, 0.5]);
    assert_eq!(ramp(DType::I8, "move.i64 r1, 126 | iota t0, r1")[..3], [126., 127., -128.]);
    let down = "tensor.i32 t2, nbout[0], (3, 2), (1, 3) | iota t2, step = 5";
    assert_eq!(ramp(DType::I32, down), [0., 0., 0., 5., 5., 5.]);
}

#[test]
fn a_search_finds_the_first_of_equals_and_any_nan() {
    let search = |x, shape, body| on_rows(DType::F32, x, (DType::I32, shape), body);
    let x = "1, 7, 7, -0.0, 0.0, -3";
    assert_eq!(search(x, "2, 1", "reduce.argmax t0, t1"), [1., 0.]);
    assert_eq!(search(x, "1, 3", "reduce.argmin t0, t1"), [1., 1., 1.]);
    assert_eq!(search(x, "1, 1", "reduce.argmin t0, t1"), [5.]);
    for body in ["reduce.argmax t0, t1", "reduce.argmin t0, t1"] {
        assert_eq!(search("inf, nan, nan, nan, -inf, 1", "2, 1", body), [1., 0.]);
    }
}

#[test]
fn a_scan_keeps_every_step_and_goes_on_from_its_start() {
    let scan = |body| on_rows(DType::I8, "100, 100, -3, 4, 1, 5", (DType::I32, "2, 3"), body);
    assert_eq!(scan("scan.sum t0, t1"), [100., 200., 197., 4., 5., 10.]);
    assert_eq!(scan("scan.min t0, t1, init = 2"), [2., 2., -3., 2., 1., 1.]);
    let again = "scan.sum t0, t1 | tensor.i32 t2, nbout[8], (2, 1), (3, 1) | scan.sum t0, t1, t2";
    assert_eq!(scan(again), [297., 397., 394., 14., 15., 20.]);
    // 2049 is no f16.
    let sums =
        on_rows(DType::F16, "2048, 1, 1, 1, nan, 1", (DType::F16, "2, 3"), "scan.sum t0, t1");
    assert_eq!(format!("{sums:?}"), format!("{:?}", [2048., 2048., 2048., 1., NAN, NAN]));
}

#[test]
fn a_fused_multiply_add_rounds_once() {
    // (1 + 2^-10)² - (1 + 2^-9) is 2^-20, which a rounded product loses.
    let body = "fmav t0, t1, t1, -1.001953125";
    let fused = on_rows(DType::F16, "1.0009765625, 2", (DType::F16, "2, 1"), body);
    assert_eq!(fused, [0.5_f64.powi(20), 2.998046875]);
    // 1.5 × 1.0078125 lies halfway between two bf16s, so the least addend decides.
    let tie = |c| on_rows(DType::BF16, "1.5, 0", (DType::BF16, "2, 1"), c)[0];
    assert_eq!(tie("fmav t0, t1, 1.0078125, 1e-30"), 1.515625);
    assert_eq!(tie("fmav t0, t1, 1.0078125, -1e-30"), 1.5078125);
}

#[test]
fn casts_change_the_type_or_keep_the_bits() {
    assert_eq!(scalar(DType::F32, "move.i64 r2, -7 | cast.f32.i64 r1, r2"), -7.);
    assert_eq!(scalar(DType::I8, "cast.i8.f32.down r1, -2.5"), -3.);
    assert_eq!(scalar(DType::F16, "cast.f16.f64.sat r1, 1e9"), 65504.);
    assert_eq!(scalar(DType::I32, "bitcast.i32.f32 r1, -2"), -1073741824.);
    assert_eq!(scalar(DType::F32, "bitcast.f32.i32 r1, -1073741824 | add.f32 r1, r1, 1"), -1.);
    let bits = on_rows(DType::F16, "1, -2", (DType::I16, "2, 1"), "bitcastv t0, t1");
    assert_eq!(bits, [15360., -16384.]);
}

#[test]
fn each_comparison_branches_as_it_tests() {
    let tests = ["eq", "neq", "less", "leq", "great", "geq"];
    for (branch, test) in ["beq", "bne", "blt", "ble", "bgt", "bge"].into_iter().zip(tests) {
        for operands in ["1, 2", "2, 1", "0.0, -0.0", "nan, 1"] {
            let body =
                format!("move.i8 r1, 1 | {branch}.f32 {operands}, end | move.i8 r1, 0 | end:");
            let tested = scalar(DType::I8, &format!("{test}.f32 r1, {operands}"));
            assert_eq!(scalar(DType::I8, &body), tested, "{body}");
        }
    }
    let on_data = run("load.i32 r1, dram[0] | blt.i32 0, r1, end | end: halt", Options::default());
    assert!(on_data.unwrap_err().to_string().contains("r1 depends on loaded data"));
}

#[test]
fn each_misuse_names_its_cause() {
    for (shapes, instruction, cause) in [
        (["f32 ()", "f32 ()"], "iota t0", "`dst` must have 1 or more dimensions"),
        (["bool (2)", "f32 ()"], "iota t0", "not defined on bool"),
        (["f32 (1)", "f32 (4)"], "reduce.argmax t0, t1", "`dst` must be an integer"),
        (["i8 (1)", "f32 (129)"], "reduce.argmax t0, t1", "i8 cannot hold 128"),
        (["i32 (1)", "f32 (0)"], "reduce.argmax t0, t1", "no elements to search"),
        (["f16 (4)", "f32 (4)"], "scan.sum t0, t1", "f16 does not hold every f32"),
        (["f32 (2, 4)", "f32 (2, 4)"], "scan.sum t0, t1, t1", "`init` must be [2, 1]"),
        (["f16 (4)", "f32 (4)"], "bitcastv t0, t1", "the bits of f32 cannot be taken for f16"),
        (["bool (4)", "u8 (4)"], "bitcastv t0, t1", "cannot be taken for bool"),
    ] {
        let [dst, src] =
            [0, 1].map(|at| shapes[at].replacen(' ', &format!(" t{at}, nbin[0], "), 1));
        let text = format!("tensor.{dst} | tensor.{src} | {instruction}");
        let error = run(&text, given(&[])).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}
