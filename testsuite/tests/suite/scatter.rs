//! `scatter`, and all that follows from its row in the table without naming it.

use fastrand::Rng;
use tensim_isa::{DType, Machine, Tensor};
use tensim_sim::exec::{Options, Watch};
use tensim_sim::simulate;

use crate::exec::{assemble, given, input, output, run};

/// Loads `x` as `t1` and `at` as `t2`, and describes `y` as `t0`. A row has two elements.
fn program(dtype: DType, picks: usize, rows: usize, body: &str) -> String {
    format!(
        ".input x: {dtype}[{n}] | .input at: i32[{picks}] | .output y: {dtype}[{rows}, 2]
         tensor.{dtype} t0, dram[x], ({picks}, 2) | tensor.{dtype} t1, nbin[0], ({picks}, 2)
         loadv.nbin.dram t1, t0 | tensor.i32 t0, dram[at], ({picks}) | tensor.i32 t2, sb[0], ({picks})
         loadv.sb.dram t2, t0 | tensor.{dtype} t0, dram[y], ({rows}, 2) | {body}",
        n = 2 * picks
    )
}

fn inputs(dtype: DType, x: &[i64], at: &[i64]) -> [(String, Tensor); 2] {
    [input("x", dtype, x), input("at", DType::I32, at)]
}

#[test]
fn rows_land_in_order_in_dram_and_on_chip() {
    let mut rng = Rng::with_seed(14);
    for _ in 0..200 {
        let (picks, rows, acc) = (rng.usize(..9), rng.usize(1..6), rng.bool());
        let dtype = [DType::I8, DType::U16, DType::I32, DType::F16, DType::F64][rng.usize(..5)];
        let x: Vec<_> = (0..2 * picks).map(|_| rng.i64(0..9)).collect();
        let at: Vec<_> = (0..picks).map(|_| rng.i64(-(rows as i64)..rows as i64)).collect();
        let mut expected = vec![3; 2 * rows];
        for (from, value) in x.iter().enumerate() {
            let to = &mut expected[2 * at[from / 2].rem_euclid(rows as i64) as usize + from % 2];
            *to = value + if acc { *to } else { 0 };
        }
        let scatter = if acc { "scatter.acc" } else { "scatter" };
        let start = format!("tensor.{dtype} t3, nbout[0], ({rows}, 2) | fill t3, 3");
        for body in [
            format!("{start} | storev.dram.nbout t0, t3 | {scatter} t0, t1, t2"),
            format!("{start} | {scatter} t3, t1, t2 | storev.dram.nbout t0, t3"),
        ] {
            let outcome = run(&program(dtype, picks, rows, &body), given(&inputs(dtype, &x, &at)));
            assert_eq!(output(&outcome.unwrap()), expected, "{body} at {at:?}");
        }
    }
}

#[test]
fn floats_are_added_in_order_and_sources_are_read_first() {
    let result = |dtype, x: &[i64], at: &[i64], body| {
        output(&run(&program(dtype, 3, 3, body), given(&inputs(dtype, x, at))).unwrap())
    };
    // 2049 is no f16, so a 1 is lost after 2048 but not before it.
    let sums = result(DType::F16, &[2048, 1, 1, 1, 1, 2048], &[0; 3], "scatter.acc t0, t1, t2");
    assert_eq!(sums[..2], [2048, 2050]);
    let rotate = "scatter t1, t1, t2 | storev.dram.nbin t0, t1";
    assert_eq!(result(DType::I32, &[1, 2, 3, 4, 5, 6], &[1, 2, 0], rotate), [5, 6, 1, 2, 3, 4]);
}

#[test]
fn each_misuse_names_its_cause() {
    for (body, cause) in [
        ("scatter t0, t1, t2", "index 4 is out of range for a table of 4 rows"),
        ("scatter t0, t0, t2", "`src` is in the wrong memory: it must be in nbin or sb or nbout"),
        ("tensor.i32 t0, dram[y], (4, 1) | scatter t0, t1, t2", "`src` must be [2, 1], not [2, 2]"),
        ("tensor.i32 t0, dram[y], (0, 2) | scatter t0, t1, t2", "`dst` has no rows to pick"),
        ("tensor.i32 t0, dram[y], (5, 2) | scatter t0, t1, t2", "the access leaves `y`"),
        ("tensor.f32 t2, sb[0], (2) | scatter t0, t1, t2", "`indices` must be an integer, not f32"),
        ("tensor.bool t0, sb[0], (2) | scatter.acc t0, t0, t2", "not defined on bool"),
    ] {
        let inputs = inputs(DType::I32, &[1; 4], &[0, 4]);
        let error = run(&program(DType::I32, 2, 4, body), given(&inputs)).unwrap_err().to_string();
        assert!(error.contains(cause), "{body}: {error}");
    }
}

#[test]
fn checks_and_watches_see_only_the_picked_rows() {
    let body = "tensor.i8 t3, nbout[0], (4, 2) | scatter t3, t1, t2 | scatter.acc t3, t1, t2
        storev.dram.nbout t0, t3 | scatter t0, t1, t2";
    let inputs = inputs(DType::I8, &[1, 2, 3, 100], &[0, 2]);
    let (mut writes, elements) = (vec![], &["y[1, 0]", "y[2, 0]"].map(|it| it.parse().unwrap()));
    let watch = Watch { elements, on_write: &mut |it| writes.push((it.pc, it.element.index[0])) };
    let options = Options { check: true, watch: Some(watch), ..given(&inputs) };
    let findings = run(&program(DType::I8, 2, 4, body), options).unwrap().findings;
    let findings: Vec<_> =
        findings.iter().map(|it| format!("{}: {}", it.pc.unwrap(), it.problem)).collect();
    let expected = [
        "9: accumulator overflow: element [2, 1] of `dst` is beyond i8, and wraps",
        "10: uninitialised read: `src` includes nbout[0x2], which nothing wrote",
    ];
    assert_eq!(findings, expected);
    assert_eq!(writes, [(10, 1), (10, 2), (11, 2)]);
}

#[test]
fn a_sum_that_leaves_a_narrow_float_is_noticed() {
    let overflow = |at| {
        let inputs = inputs(DType::F16, &[40000, 1, 40000, 1], at);
        let text = program(DType::F16, 2, 2, "scatter.acc t0, t1, t2");
        run(&text, given(&inputs)).unwrap().overflows.result.map(|it| it.pc)
    };
    assert_eq!([overflow(&[0, 1]), overflow(&[1, 1])], [None, Some(7)]);
}

#[test]
fn only_the_picked_rows_move_and_a_sum_moves_them_both_ways() {
    let machine = Machine::default().with(&["dram.device=ideal", "dram.bandwidth=1"]).unwrap();
    let [none, plain, sum] = ["halt", "scatter t0, t1, t2", "scatter.acc t0, t1, t2"].map(|body| {
        let program = assemble(&program(DType::I32, 100, 1 << 20, body));
        simulate(&program, &machine, None, Default::default()).unwrap().report
    });
    for (report, read) in [(plain, 0), (sum, 800)] {
        assert_eq!(report.dram.read_bytes, none.dram.read_bytes + read);
        assert_eq!(report.dram.write_bytes, 800);
        assert!(report.cycles >= none.cycles + read + 800, "{}", report.cycles);
    }
}

#[test]
fn a_sum_writes_the_rows_that_it_has_just_read() {
    let cache = "dram.caches=[{size: 4KiB, ways: 64, line: 64, read_miss: 100, write_miss: 100}]";
    let machine = Machine::default().with(&["dram.device=ideal", cache]).unwrap();
    let [plain, sum] = ["scatter t0, t1, t2 |", "scatter.acc t0, t1, t2 |"].map(|body| {
        let program = assemble(&program(DType::I32, 16, 1 << 24, &body.repeat(50)));
        simulate(&program, &machine, None, Default::default()).unwrap().report.cycles
    });
    // Once the cache is full, both miss it once for each row.
    assert!(plain > 45 * 16 * 100 && sum < plain * 5 / 4, "{sum} against {plain}");
}

#[test]
fn a_table_outside_every_tensor_keeps_what_it_held() {
    let body = "store.i32 dram[0x1000004], 7 | store.i32 dram[0x5000004], 9
        tensor.i32 t4, dram[0x1000000], (5, 2), (0x400000, 1) | scatter.acc t4, t1, t2
        tensor.i32 t3, nbout[0], (5, 2) | loadv.nbout.dram t3, t4 | storev.dram.nbout t0, t3";
    let inputs = inputs(DType::I32, &[1, 2, 3, 4], &[4, 2]);
    let outcome = run(&program(DType::I32, 2, 5, body), given(&inputs)).unwrap();
    assert_eq!(output(&outcome), [0, 7, 0, 0, 3, 4, 0, 0, 1, 11]);
}
