//! Times against Gemmini's RTL, a TPUv3 and a TPU v6e. The measurements are not ours to keep: they
//! are found under `data` in the folder that `TENSIM_SHARED` names.

use std::path::Path;

use serde::de::DeserializeOwned;
use tensim_sim::simulate;
use tensim_testsuite::differential::preset;
use tensim_testsuite::{gemmini, tpuv3, tpuv6e};

/// How many rows of a file have a prediction, and their mean error against `column`.
fn mean_error<Case: DeserializeOwned>(
    file: &str,
    column: &str,
    predict: impl Fn(Case) -> Option<u64>,
) -> (usize, f64) {
    let folder = std::env::var_os("TENSIM_SHARED").expect("TENSIM_SHARED names the folder");
    let mut reader = csv::Reader::from_path(Path::new(&folder).join("data").join(file)).unwrap();
    let header = reader.headers().unwrap().clone();
    let column = header.iter().position(|name| name == column).unwrap();
    let errors = reader.records().map(Result::unwrap).filter_map(|row| {
        let predicted = predict(row.deserialize(Some(&header)).unwrap())?;
        Some((predicted as f64 / row[column].parse::<f64>().unwrap() - 1.0).abs())
    });
    let errors: Vec<_> = errors.collect();
    (errors.len(), errors.iter().sum::<f64>() / errors.len() as f64)
}

fn case<Case: DeserializeOwned>(header: &str, row: &str) -> Case {
    let text = format!("{header}\n{row}");
    csv::Reader::from_reader(text.as_bytes()).deserialize().next().unwrap().unwrap()
}

/// The bytes that a row of our own reads and writes.
fn traffic(row: &str) -> Result<(u64, u64), String> {
    let header = "op,n,p,q,c,k,r,s,stride,tile_p,tile_q,tile_c,tile_k,tile_r,tile_s,outer_loops";
    let machine = gemmini::machine(&[])?;
    let program = case::<gemmini::Case>(header, row).compile(&machine)?;
    let dram = simulate(&program, &machine, None, Default::default()).unwrap().report.dram;
    Ok((dram.read_bytes, dram.write_bytes))
}

#[test]
fn gemmini_loads_both_operands_for_every_tile_and_stores_each_result_once() {
    let matmul = traffic("matmul,1,64,1,96,48,1,1,1,30,1,32,16,1,1,C3 P2 K3");
    assert_eq!(matmul, Ok((3 * 64 * 96 + 2 * 96 * 48, 64 * 48)));
    // A tile of 6 columns spans 21 pixels of the 24 that a stride of 2 both ways gives it.
    let strided = traffic("conv,1,12,5,32,48,1,1,2,6,5,32,16,1,1,P2 K3");
    assert_eq!(strided, Ok((6 * (5 * 21 * 32 + 32 * 16), 12 * 5 * 48)));
}

#[test]
fn bad_rows_are_refused() {
    let refusal = |row| traffic(row).unwrap_err();
    assert!(refusal("conv,1,8,8,16,16,3,3,1,9,8,16,16,3,3,N1").contains("1 to 8 long, not 9"));
    assert!(refusal("conv,1,8,8,16,16,3,3,1,8,8,16,16,3,3,X2").contains("no dimension `X`"));
    assert!(refusal("conv,1,8,8,16,16,3,3,0,8,8,16,16,3,3,N1").contains("leaves no output"));
    let machine = preset("tpu-v3").unwrap();
    for workload in ["gemm_8x8", "softmax_8x8x8", "attention_2x8xwide"] {
        assert!(case::<tpuv3::Case>("workload", workload).predict(&machine).is_err());
    }
    assert!(case::<tpuv6e::Case>("m,k,n", "1,8,99999999999").predict(&machine).is_err());
}

#[test]
#[ignore = "needs TENSIM_SHARED"]
fn gemmini_is_within_ten_percent_of_its_rtl() {
    let machine = gemmini::machine(&[]).unwrap();
    let predict = |case: gemmini::Case| Some(case.predict(&machine).unwrap());
    let (rows, error) = mean_error("gemmini/tuned.csv", "measured_cycles", predict);
    assert!(rows >= 162 && error <= 0.10, "{error} over {rows} rows");
}

#[test]
#[ignore = "needs TENSIM_SHARED"]
fn the_operators_of_a_tpuv3_are_within_twenty_percent() {
    let machine = preset("tpu-v3").unwrap();
    let predict = |case: tpuv3::Case| case.predict(&machine).unwrap();
    let (rows, error) = mean_error("tpuv3/cycles.csv", "tpuv3_cycles", predict);
    assert!(rows == 17 && error <= 0.20, "{error} over {rows} rows");
}

#[test]
#[ignore = "needs TENSIM_SHARED"]
fn the_matmuls_of_a_tpu_v6e_are_within_twelve_percent() {
    let machine = preset("tpu-v6e").unwrap();
    let predict = |case: tpuv6e::Case| Some(case.predict(&machine).unwrap());
    let (rows, error) = mean_error("tpuv6e/gemm.csv", "latency_ns", predict);
    assert!(rows >= 136 && error <= 0.12, "{error} over {rows} rows");
}
