//! Packed types, scales and sparsity, and the flags that ask for them.

use serde_json::Value;

use super::{Folder, assert_has};

const LAYER: &str = "\
param m = 1, k = 512, n = 256
input  x: f16[m, k]
const  w: f16[n, k]
output y: f32[m, n]
y = matmul(x, w.T)
";

/// The layer, and values for its weights in `w.npz`.
fn layer() -> Folder {
    let maker = "input v: f16[256, 512]; output w: f16[256, 512]; w = v";
    let folder = Folder::with(&[("layer.arr", LAYER), ("maker.arr", maker)]);
    folder.exits(0, "run maker.arr --out w.npz");
    folder
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn a_constant_takes_its_values_from_a_file_or_is_only_timed() {
    let (folder, flags) = (layer(), "layer.arr --weights i4 --sparsity 2:4");
    let with_values = folder.report(&format!("{flags} --in w.npz --random 0 --check"));
    assert_eq!(with_values["cycles"], folder.report(&format!("{flags} --timing-only"))["cycles"]);
    folder.refuses("run layer.arr", &["`w`", "--timing-only"]);
    folder.refuses("run layer.arr --in w.npz -D k=64", &["`w` is declared f16[256, 64]", "w.npz"]);

    folder.exits(0, &format!("run {flags} --in w.npz --random 0 --out y.npz"));
    for file in ["layer.tbin", "layer.tasm", "layer.tir"] {
        folder.exits(0, &format!("compile {flags} --in w.npz -o {file}"));
        folder.exits(0, &format!("run {file} --in w.npz --random 0 --expect y.npz"));
    }
    folder.exits(0, "run maker.arr --random 1 --out other.npz");
    folder.refuses("run layer.tbin --in other.npz --random 0", &["built into the program"]);
}

#[test]
fn a_flag_that_changes_nothing_says_so() {
    let folder = Folder::with(&[("layer.arr", &LAYER.replace("const ", "input "))]);
    let err = folder.exits(0, "run layer.arr --weights i4 --sparsity 2:4").err;
    assert_has(&err, &["that i4 would narrow", "that 2:4 would prune", "`const w"]);
    folder.refuses("run layer.arr --weights bf16x2", &["possible values", "mxfp4"]);
    folder.refuses("run layer.arr --sparsity 4:2", &["4:2"]);
}

#[test]
fn a_topology_takes_block_formats_with_or_without_its_own_sparsity() {
    let net = "Layer, H, W, Filter Height, Filter Width, Channels, Num Filter, Strides, Sparsity
        dense, 6, 6, 3, 3, 64, 64, 1, 1:1
        sparse, 6, 6, 3, 3, 64, 64, 1, 2:4
        unfolded, 8, 8, 3, 3, 3, 4, 2, 2:4";
    let folder = Folder::with(&[("net.csv", net)]);
    let bytes = |flags| {
        number(&folder.report(&format!("net.csv --check {flags}"))["dram"]["minimum_bytes"])
    };
    let filters = 1.5 * 9.0 * 64.0 * 64.0;
    let saved = |flags| (bytes("") - bytes(flags)) * 8.0 / filters;
    assert!((4.0..4.05).contains(&saved("--weights i4")));
    assert!((3.6..3.7).contains(&saved("--weights mxfp4")));
    assert!(saved("--precision nvfp4") > saved("--weights nvfp4"));
}

#[test]
fn what_the_source_has_scaled_keeps_its_values_under_a_precision() {
    let layer = "const x: f32[1, 2] = [[1, 1]]; const w: i8[2, 1] = [[100], [1]]
        output y: f32[1, 1] = matmul(x, w, b_scale = 1000)";
    let folder = Folder::with(&[("layer.arr", layer)]);
    folder.exits(0, "run layer.arr --precision f16 --oracle layer.arr");
}

#[test]
fn scales_after_a_sum_take_the_largest_inputs() {
    let layer = "const x: f32[1, 2] = [[1e37, 1e37]]; const w: f32[2, 1] = [[1], [1]]
        output y: f32[1, 1] = matmul(x, w)";
    let folder = Folder::with(&[("layer.arr", layer)]);
    for precision in ["i8", "fp8", "nvfp4"] {
        folder.exits(
            0,
            &format!("run layer.arr --precision {precision} --oracle layer.arr --rtol 1e-5"),
        );
    }
}

#[test]
fn a_widened_image_may_have_windows_wholly_in_its_padding() {
    let layer = "input x: f16[1, 40, 6, 7]; input w: f16[4, 40, 1, 3]
        output y: f32[1, 4, 10, 9] = conv(x, w, pad = 2)";
    let folder = Folder::with(&[("layer.arr", layer)]);
    for flags in ["", "--set matrix.scales=false", "--set nbin.size=1KiB --set nbout.size=128B"] {
        folder.exits(0, &format!("run layer.arr --precision mxfp4 -O0 --check {flags}"));
    }
}

#[test]
fn a_packed_type_is_refused_where_it_cannot_serve() {
    for (text, cause) in [
        ("input q: e2m1[4, 8]; output y: e2m1[4, 8] = attention(q, q, q)", "no arithmetic"),
        ("input q: i4[4]; output y: i4[4] = q + q", "no arithmetic"),
        ("const k: e2m1[1] = [100]; output y: e2m1[1] = k", "100 is not a value of e2m1"),
        ("const k: e2m1[1] = [nan]; output y: e2m1[1] = k", "is not a value of e2m1"),
    ] {
        Folder::with(&[("bad.arr", text)]).refuses("run bad.arr", &[cause, "bad.arr:1"]);
    }
}

#[test]
fn plans_and_sweeps_give_what_the_flags_give() {
    let folder = layer();
    let cycles =
        |flags| folder.report(&format!("layer.arr --timing-only {flags}"))["cycles"].clone();
    let expected = cycles("--weights mxfp4 --sparsity 2:4");
    let choice = r#""weights": "mxfp4", "sparsity": "2:4""#;
    for plan in [choice.to_owned(), format!(r#""products": {{"y": {{{choice}}}}}"#)] {
        folder.write("plan.json", format!(r#"{{"format": 1, {plan}}}"#));
        assert_eq!(cycles("--plan plan.json"), expected);
    }
    let vary = "--vary weights=source,mxfp4 --vary sparsity=source,2:4";
    folder.exits(0, &format!("sweep layer.arr {vary} --csv table.csv"));
    let rows = [format!("source,source,{},", cycles("")), format!("mxfp4,2:4,{expected},")];
    assert_has(&folder.text("table.csv"), &[&rows[0], &rows[1]]);
    folder.exits(0, "sweep layer.arr --sparsity 2:4 --vary matrix.sparsity=1:4,2:4,any");
}

#[test]
fn tuning_trades_bytes_where_dram_binds() {
    let folder = layer();
    let tuned = |budget| {
        let flags = "layer.arr --in w.npz --random 0 --set convert.lanes=256";
        folder.exits(0, &format!("tune {flags} --max-error {budget} -o plan.json"));
        number(&folder.report(&format!("{flags} --plan plan.json"))["dram"]["read_bytes"])
    };
    let bits = [1e-6, 2e-2, 0.2].map(|budget| tuned(budget) * 8.0 / (256.0 * 512.0));
    assert!(bits[0] > 16.0 && (8.0..9.0).contains(&bits[1]) && bits[2] < 5.0, "{bits:?}");
}

#[test]
fn llama_decodes_three_times_as_fast_with_four_bit_weights() {
    let folder = Folder::with(&[
        ("config.json", include_str!("../../../examples/llama-3-8b/config.json")),
        ("machine.yaml", include_str!("../../../examples/datacentre.yaml")),
    ]);
    let step = "config.json -m machine.yaml -D past=2047 -D num_hidden_layers=4";
    let cycles = |flags| number(&folder.report(&format!("{step} {flags}"))["cycles"]);
    assert!(cycles("") >= 3.0 * cycles("--weights i4 --set matrix.rate.i4=2"));
}

#[test]
fn a_kernel_may_be_written_with_scales_and_indices() {
    let kernel = "
        .const a: i4[1, 8]
            .data 1, 2, 3, 4, 5, 6, 7, -8
        .const b: e2m1[4, 1]
            .data 0.5, 6, -1.5, 2
        .const index: u2[4, 1]
            .data 0, 3, 1, 2
        .const scale: e8m0[2, 1]
            .data 4, 0.25
        .output y: f32[1, 1]
        .macro fetch type, memory, to, from, place, shape
            tensor.type t9, dram[from], shape
            tensor.type to, memory[place], shape
            loadv.memory.dram to, t9
        .endm
        fetch i4, nbin, t1, a, 0, (1, 8)
        fetch e2m1, sb, t2, b, 0, (4, 1)
        fetch u2, sb, t3, index, 8, (4, 1)
        fetch e8m0, sb, t4, scale, 16, (2, 1)
        tensor.f32 t0, nbout[0], (1, 1)
        gemm t0, t1, t2, b_scale = t4, b_index = t3, block = 4, sparsity = (2, 4)
        tensor.f32 t9, dram[y], (1, 1)
        storev.dram.nbout t9, t0
        halt";
    let oracle = "output y: f32[1, 1] = (1 * 0.5 + 4 * 6) * 4 + (6 * -1.5 + 7 * 2) * 0.25";
    let folder = Folder::with(&[("kernel.tasm", kernel), ("oracle.arr", oracle)]);
    let run = "run kernel.tasm --set matrix.rate.e2m1=4 --set matrix.rate.i4=4";
    folder.exits(0, &format!("{run} --check --oracle oracle.arr"));
    assert_has(&folder.exits(3, &format!("{run} --set matrix.scales=false")).err, &["scales"]);
    folder.edit("kernel.tasm", "0, 3, 1, 2", "0, 3, 2, 2");
    assert_has(&folder.exits(3, run).err, &["kernel.tasm:21", "must ascend"]);
}

#[test]
fn an_image_in_groups_is_not_scaled_without_its_filters() {
    let text = "input x: f32[1, 4, 3, 3]; input w: e4m3[2, 2, 1, 1]; input s: f32[2, 1, 1, 1]
        output y: f32[1, 2, 3, 3] = conv(x, w, groups = 2, w_scale = s)";
    let folder = Folder::with(&[("p.arr", text)]);
    folder.exits(0, "run p.arr --out y.npz");
    folder.exits(0, "run p.arr --precision fp8 --check --expect y.npz");
}
