//! The matrix unit against SCALE-Sim 3.0.0, which prints one cycle fewer than a layer takes.

use std::collections::HashMap;

use tensim_isa::Unit;

use super::{Case, gemm, machine};

/// SCALE-Sim rounds the output's side up, so its last window may hang over the input's edge.
fn conv(size: impl Fn(&str) -> u64) -> String {
    let [p, q, r, s] = ["ofmap_h", "ofmap_w", "filt_h", "filt_w"].map(&size);
    let [channels, filters, stride] = ["channels", "num_filt", "stride"].map(&size);
    let (h, w) = ((p - 1) * stride + r, (q - 1) * stride + s);
    format!(
        "tensor.i8 t0, nbin[0], (1, {channels}, {h}, {w})
         tensor.i8 t1, sb[0], ({filters}, {channels}, {r}, {s})
         tensor.i32 t2, nbout[0], (1, {filters}, {p}, {q})
         conv t2, t0, t1, ({stride}, {stride})
         halt"
    )
}

#[test]
fn every_reference_row_agrees_plus_one() {
    let mut file =
        csv::Reader::from_reader(&include_bytes!("../../../data/scalesim-cycles.csv")[..]);
    let rows: Vec<HashMap<String, String>> = file.deserialize().map(Result::unwrap).collect();
    assert_eq!(rows.len(), 69);
    for row in rows {
        let size = |column: &str| row[column].parse::<u64>().unwrap();
        let text =
            if row["kind"] == "gemm" { gemm("i8", ["M", "N", "K"].map(size)) } else { conv(size) };
        let array = format!(
            "matrix={{rows: {}, cols: {}, dataflow: {}, overlap: false, rate: {{i8: 1}}}}",
            row["array_h"], row["array_w"], row["dataflow"]
        );
        let report = Case::new(&text, machine(&[&array, "nbout={size: 1 MiB, width: 512}"])).time();
        assert_eq!(report.units[&Unit::Matrix].busy, size("total_cycles") + 1, "{}", row["case"]);
    }
}
