//! `--arithmetic` and `tf32`, in every kind of source.

use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::{Folder, assert_has};

const PRODUCT: &str = "\
input  a: f16[64, 64]
input  b: f16[64, 64]
output c: f32[64, 64]
c = matmul(a, b)
";

/// The product, with its results on an H100 in `hopper.npz`.
fn product() -> Folder {
    let folder = Folder::with(&[("p.arr", PRODUCT)]);
    folder.exits(0, "run p.arr --arithmetic hopper --check --out hopper.npz");
    folder
}

#[test]
fn it_applies_to_every_source_and_is_kept_in_every_file() {
    let folder = product();
    for other in ["", "--arithmetic ampere", "--arithmetic n16f24"] {
        folder.exits(1, &format!("run p.arr {other} --expect hopper.npz"));
    }
    folder.exits(0, "run p.arr --arithmetic n16f25 --expect hopper.npz");
    for file in ["p.tir", "p.tasm", "p.tbin"] {
        folder.exits(0, &format!("compile p.arr -o {file}"));
        folder.exits(0, &format!("run {file} --arithmetic hopper --expect hopper.npz"));
        folder
            .refuses(&format!("run {file} --arithmetic hopper --precision f16"), &["types fixed"]);
        for arithmetic in ["n16f25", "hopper"] {
            folder.exits(0, &format!("compile p.arr --arithmetic {arithmetic} -o {file}"));
            folder.exits(0, &format!("run {file} --expect hopper.npz"));
        }
    }
    assert_has(&folder.text("p.tasm"), &["gemm.hopper"]);
    folder.write("plan.json", r#"{"format": 1, "arithmetic": "hopper"}"#);
    folder.exits(0, "run p.arr --plan plan.json --expect hopper.npz");
    folder.exits(1, "run p.arr --plan plan.json --arithmetic volta --expect hopper.npz");
    assert_has(
        &folder.exits(0, "sweep p.arr --vary arithmetic=source,volta,n8f20").out,
        &["n8f20"],
    );
}

#[test]
fn a_product_that_it_leaves_out_is_named() {
    let folder = product();
    let err = folder.exits(0, "run p.arr --precision bf16 --arithmetic volta").err;
    assert_has(&err, &["`c` keeps its own arithmetic: volta takes no bf16 operands", "p.arr:4"]);
    folder.edit("p.arr", "f16", "f32");
    assert_has(
        &folder.exits(0, "run p.arr --arithmetic ada").err,
        &["ada takes none", "--precision"],
    );
    assert!(
        !folder
            .exits(0, "run p.arr --arithmetic ada --precision tf32 --check")
            .err
            .contains("warning")
    );
    for wrong in ["turing", "n0f25", "n16f9", "n16", "fused"] {
        folder.refuses(
            &format!("run p.arr --arithmetic {wrong}"),
            &["hopper, or the like of n16f25"],
        );
    }
}

#[test]
fn a_matrix_unit_takes_only_the_arithmetics_that_it_lists() {
    let (folder, ampere) = (product(), "--set matrix.arithmetic=[fused,ampere]");
    folder.exits(0, &format!("run p.arr --arithmetic hopper {ampere} --expect hopper.npz"));
    let text =
        |gpu| folder.exits(0, &format!("compile p.arr --emit asm --arithmetic {gpu} {ampere}")).out;
    assert_has(&(text("hopper") + &text("ampere")), &["gemmv.hopper", "gemm.ampere"]);
    folder.exits(0, "compile p.arr --arithmetic hopper -o p.tasm");
    let err = folder.command(&format!("run p.tasm {ampere}")).output().unwrap().stderr;
    assert_has(&String::from_utf8(err).unwrap(), &["`matrix.arithmetic` does not list hopper"]);
    folder.refuses("run p.arr --set matrix.arithmetic=kepler", &["matrix.arithmetic", "hopper"]);
}

#[test]
fn a_pinned_tile_must_be_whole_blocks() {
    let folder = product();
    let pinned = |k| {
        folder.write("pins.yaml", format!("format: 2\nlayers:\n  c:\n    tile: {{ k: {k} }}\n"));
        "run p.arr --arithmetic hopper --schedule pins.yaml --expect hopper.npz"
    };
    folder.exits(0, pinned(48));
    folder.refuses(pinned(24), &["16"]);
}

#[test]
fn a_file_holds_tf32_as_f32_and_nothing_is_cut_off_in_silence() {
    let round = "input x: f32[9]; output y: tf32[9]; y = convert(x, tf32)";
    let copy = "input y: tf32[9]; output z: f32[9]; z = convert(y, f32)";
    let folder = Folder::with(&[
        ("round.arr", round),
        ("copy.arr", copy),
        ("same.arr", &round.replace("tf32", "f32")),
    ]);
    for file in ["y.npz", "y.safetensors"] {
        folder.exits(0, &format!("run round.arr --out {file}"));
        folder.exits(0, &format!("run round.arr --expect {file}"));
        folder.exits(0, &format!("run copy.arr --in {file} --check"));
        folder.exits(0, &format!("run same.arr --out {file}"));
        folder.refuses(
            &format!("run copy.arr --in {file}"),
            &["which tf32 lacks", "--precision tf32"],
        );
    }
}

/// Each row is `d = c + Σ aₖbₖ` as a GPU computed it. The measurements are not ours to keep.
#[test]
#[ignore = "needs data/tensor-cores in the folder that TENSIM_SHARED names"]
fn hardware_gives_the_same_bits() {
    let shared = std::env::var_os("TENSIM_SHARED").expect("TENSIM_SHARED names the folder");
    let (folder, mut results) = (Folder::with(&[]), 0);
    for entry in Path::new(&shared).join("data/tensor-cores").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let Some((gpu, low)) = path.file_stem().unwrap().to_str().unwrap().split_once('_') else {
            continue;
        };
        let arithmetic = match gpu {
            "v100" => "volta",
            "a100" => "ampere",
            "ada" => "ada",
            _ => "hopper",
        };
        let mut reader = csv::Reader::from_path(&path).unwrap();
        let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
        for (sums, start) in [("f32", 2), ("f16", 4)] {
            // An H100's fp8 into f16 was measured through an instruction that emulates it.
            if start >= rows[0].len() || (gpu, sums, low.starts_with('e')) == ("h100", "f16", true)
            {
                continue;
            }
            let stored = if low == "tf32" { "f32" } else { low };
            let [a, b, c, d] = [(0, stored), (1, stored), (start, sums), (start + 1, sums)]
                .map(|(column, dtype)| from_hex(rows.iter().map(|row| &row[column]), dtype));
            let (n, k) = (rows.len(), a.1.len() * 8 / a.0.bitsize() / rows.len());
            let inputs = [("a", &a, [n, 1, k]), ("b", &b, [n, k, 1]), ("c", &c, [n, 1, 1])];
            let inputs = inputs.map(|(name, it, shape)| {
                (name, TensorView::new(it.0, shape.into(), &it.1).unwrap())
            });
            folder.write("in.safetensors", safetensors::serialize(inputs, None).unwrap());
            let text = format!(
                "input a: {stored}[{n}, 1, {k}]; input b: {stored}[{n}, {k}, 1]; input c: {sums}[{n}, 1, 1]
                 output d: {sums}[{n}, 1, 1]; d = matmul(a, b, init = c, acc = {sums})"
            );
            folder.write("dot.arr", text);
            let flags = format!("--precision {low} --arithmetic {arithmetic} --check");
            folder
                .exits(0, &format!("run dot.arr {flags} --in in.safetensors --out d.safetensors"));
            let file = folder.bytes("d.safetensors");
            let ours = SafeTensors::deserialize(&file).unwrap().tensor("d").unwrap();
            assert!(ours.data() == d.1, "{gpu}, {low} into {sums}");
            results += n;
        }
    }
    assert!(results > 0);
    println!("{results} results");
}

/// The little-endian bytes of cells that each hold some elements in hexadecimal.
fn from_hex<'a>(cells: impl Iterator<Item = &'a str>, dtype: &str) -> (Dtype, Vec<u8>) {
    let dtype = match dtype {
        "f32" => Dtype::F32,
        "f16" => Dtype::F16,
        "bf16" => Dtype::BF16,
        "e4m3" => Dtype::F8_E4M3,
        _ => Dtype::F8_E5M2,
    };
    let elements = cells.flat_map(|cell| cell.as_bytes().chunks(dtype.bitsize() / 4));
    let bytes = elements.flat_map(|element| element.rchunks(2));
    (dtype, bytes.map(|it| u8::from_str_radix(str::from_utf8(it).unwrap(), 16).unwrap()).collect())
}
