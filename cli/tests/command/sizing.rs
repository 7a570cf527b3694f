//! Sizing a machine by a sweep: its limits, what it picks, and what its notes claim.

use std::collections::BTreeMap;

use super::sweep::{rows, table};
use super::{DENSE, Folder, assert_has};

const LAYER: &str = include_str!("../../../examples/dense.arr");
const RESIDUAL: &str = include_str!("../../../examples/residual.arr");
const LLAMA: &str = r#"{
    "model_type": "llama", "dtype": "bfloat16", "vocab_size": 1024, "hidden_size": 512,
    "intermediate_size": 1536, "num_hidden_layers": 1, "num_attention_heads": 4,
    "num_key_value_heads": 2, "max_position_embeddings": 256
}"#;

type Row = BTreeMap<String, String>;

fn number(row: &Row, key: &str) -> f64 {
    row[key].parse().unwrap()
}

fn fastest<'a>(rows: impl IntoIterator<Item = &'a Row>) -> &'a Row {
    let feasible = rows.into_iter().filter(|row| row["reason"].is_empty());
    feasible.min_by(|a, b| number(a, "seconds").total_cmp(&number(b, "seconds"))).unwrap()
}

#[test]
fn a_point_over_a_limit_is_infeasible() {
    let folder = Folder::with(&[("dense.arr", LAYER)]);
    let grid = "sweep dense.arr --vary dram.channels=1,8 --vary clock=250MHz,2GHz";
    let free = table(&folder, grid);
    let (area, power) = (number(&free[0], "area_mm2"), number(&free[0], "power_w"));
    let limited = format!("{grid} --max-area {area}mm2 --max-power {}mW", 1010.0 * power);
    let rows = table(&folder, &limited);
    assert_eq!((&rows[0]["cycles"], &*rows[0]["pareto"]), (&free[0]["cycles"], "true"));
    assert_has(&rows[1]["reason"], &["the power is", "over the limit"]);
    assert_has(&rows[2]["reason"], &["the area is", &format!("over the limit of {area} mm²")]);

    folder.exits(0, &format!("{limited} --csv out.csv"));
    folder.refuses(&format!("{grid} --csv out.csv"), &["--max-area was", "is now none"]);
}

#[test]
fn a_point_that_is_too_large_is_not_compiled() {
    let folder = Folder::with(&[("dense.arr", DENSE)]);
    let reason = |flags| {
        table(&folder, &format!("sweep dense.arr --vary dram.size=8B {flags}"))[0]["reason"].clone()
    };
    assert!(!reason("").is_empty() && reason("--max-area 1").starts_with("the area is"));
}

#[test]
fn cores_and_the_l2_vary_and_count_as_on_chip() {
    let folder = Folder::with(&[("a.arr", &DENSE.replace("m = 5", "m = 5, area = 1"))]);
    let rows =
        table(&folder, "sweep a.arr --vary area=7 --vary cores=1,4 --vary 'l2=null,{size: 1MiB}'");
    let kib = Vec::from_iter(rows.iter().map(|row| number(row, "on_chip_bytes") / 1024.0));
    assert_eq!(kib, [768.0, 1792.0, 3072.0, 4096.0]);
    assert!(rows.iter().map(|row| number(row, "area_mm2")).is_sorted_by(|a, b| a < b));
}

#[test]
fn convolutions_buy_an_array_and_decoding_buys_channels() {
    let folder = Folder::with(&[("residual.arr", RESIDUAL), ("config.json", LLAMA)]);
    let grid = "--set process=7nm --set dram.device=hbm3 --max-area 12 \
        --vary matrix.cols=32,256 --vary sb.size=256KiB,4MiB --vary dram.channels=2,8";
    let [convolutions, decoding] = ["residual.arr -D c=256 -D size=14", "config.json -D past=127"]
        .map(|workload| table(&folder, &format!("sweep {workload} {grid}")));
    let choice = |rows| ["matrix.cols", "dram.channels"].map(|key| number(fastest(rows), key));
    assert_eq!([choice(&convolutions), choice(&decoding)], [[256.0, 2.0], [32.0, 8.0]]);
}

/// On most curves few channels hide what columns gain, and few columns what channels gain.
#[test]
fn notes_hold_for_the_best_points() {
    let folder = Folder::with(&[("dense.arr", LAYER)]);
    let keys = ["matrix.cols", "dram.bandwidth", "vector.lanes"];
    let sweep = "sweep dense.arr --set dram.device=ideal --vary matrix.cols=32..256:x2 \
        --vary dram.bandwidth=1,2,4,512,1024 --vary vector.lanes=1024,2048 --csv out.csv";
    let text = folder.exits(0, sweep).out;
    let rows = rows(&folder.text("out.csv"));
    let (mut claims, least) = (0, number(fastest(&rows), "seconds"));
    for (line, key) in text.lines().flat_map(|line| keys.map(|key| (line, key))) {
        let Some((scope, rest)) = line.split_once(&format!("{key} gains nothing above ")) else {
            continue;
        };
        let knee = rest.split(';').next().unwrap();
        let is_best = |row: &&Row| {
            number(row, "seconds") == least || (row["pareto"] == "true" && scope == "flat: ")
        };
        for best in rows.iter().filter(is_best) {
            let is_held = |row: &&Row| keys.iter().all(|&it| it == key || row[it] == best[it]);
            let at_knee = rows.iter().filter(is_held).find(|row| row[key] == knee).unwrap();
            let gain = 1.0
                - number(fastest(rows.iter().filter(is_held)), "seconds")
                    / number(at_knee, "seconds");
            assert!(gain <= 0.02, "{line}, but {best:?} gains {gain}");
        }
        claims += 1;
    }
    assert!(claims > 0 && !text.contains("matrix.cols gains nothing above 32"), "{text}");
}
