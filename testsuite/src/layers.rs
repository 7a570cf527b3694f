//! The programs that the optimiser is judged on. Single layers have f16 operands and f32 results.

use std::path::Path;

use tensim_compiler::Pass;
use tensim_isa::Machine;

use crate::differential::{machine, preset, typical_with};

/// A named program.
pub type Layer = (String, String);

/// A convolution at batch 1, padded to keep its size unless its filter is 11 × 11.
pub fn conv(name: &str, filters: u64, side: u64, channels: u64, kernel: u64, stride: u64) -> Layer {
    let pad = if kernel == 11 { 0 } else { kernel / 2 };
    let out = (side + 2 * pad - kernel) / stride + 1;
    let text = format!(
        "input x: f16[1, {channels}, {side}, {side}]
         input w: f16[{filters}, {channels}, {kernel}, {kernel}]
         output y: f32[1, {filters}, {out}, {out}]
         y = conv(x, w, stride = {stride}, pad = {pad})"
    );
    (name.into(), text)
}

pub fn gemm(name: &str, m: u64, n: u64, k: u64) -> Layer {
    let text = format!(
        "input x: f16[{m}, {k}]
         input w: f16[{k}, {n}]
         output y: f32[{m}, {n}]
         y = matmul(x, w)"
    );
    (name.into(), text)
}

/// Table 2 of Zhuang et al., "A tensor intermediate representation for machine learning systems".
pub fn table_2() -> Vec<Layer> {
    vec![
        conv("Conv1", 96, 227, 3, 11, 4),
        conv("Conv2", 486, 32, 1024, 3, 1),
        conv("Conv3", 324, 64, 512, 3, 1),
        conv("Conv4", 64, 56, 64, 3, 1),
        gemm("Gemm1", 32, 96, 24),
        gemm("Gemm2", 32, 1000, 2048),
        gemm("Gemm3", 32, 1000, 1536),
    ]
}

/// Layers of ResNet, VGG and transformers, and some of awkward sizes.
pub fn ordinary() -> Vec<Layer> {
    vec![
        conv("stem 7×7", 64, 224, 3, 7, 2),
        conv("3×3 on 112", 128, 112, 64, 3, 1),
        conv("3×3 on 28", 128, 28, 128, 3, 1),
        conv("3×3 on 7", 512, 7, 512, 3, 1),
        conv("3×3 stride 2", 256, 28, 128, 3, 2),
        conv("1×1 on 56", 256, 56, 64, 1, 1),
        conv("1×1 on 14", 256, 14, 1024, 1, 1),
        gemm("1024³", 1024, 1024, 1024),
        gemm("feed-forward", 197, 3072, 768),
        gemm("projection", 512, 768, 3072),
        gemm("matrix-vector", 1, 4096, 4096),
        gemm("primes", 509, 1021, 257),
        gemm("128³", 128, 128, 128),
    ]
}

/// The array programs in `examples/`, in order of name.
pub fn examples() -> std::io::Result<Vec<Layer>> {
    let mut examples = Vec::new();
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples").read_dir()? {
        let path = entry?.path();
        if let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".arr")) {
            examples.push((name.to_owned(), std::fs::read_to_string(&path)?));
        }
    }
    examples.sort();
    Ok(examples)
}

/// For each pass, a machine and a program on which it pays.
pub fn showcases() -> Result<Vec<(Pass, Machine, Layer)>, String> {
    let streams = "input a: f32[1024, 1024]
                   input b: f32[1024, 1024]
                   input c: f32[1024, 1024]
                   output y: f32[1024, 1024]
                   y = a * b + c";
    let streams = ("`a * b + c`, 8 KiB buffers".into(), streams.into());
    let softmax = "input x: f32[512, 1024]
                   output y: f32[512, 1024]
                   y = softmax(x)";
    let softmax = ("softmax, 512 × 1024".to_owned(), softmax.to_owned());
    let (name, stem) = conv("i8 7×7 convolution of 3 channels", 64, 112, 3, 7, 2);
    let stem = (name, stem.replace("f16", "i8").replace("f32", "i32"));
    let typical = preset("typical")?;
    Ok(vec![
        (Pass::Layout, typical_with(8)?, streams),
        (Pass::Pad, preset("gemmini")?, stem),
        (Pass::Fuse, typical.clone(), softmax.clone()),
        (Pass::Contract, typical.clone(), softmax),
        (Pass::Pipeline, typical, gemm("matmul, 1024³", 1024, 1024, 1024)),
        (
            Pass::Rle,
            machine("typical", &["dram.channels=1"])?,
            gemm("matmul, 4096 × 256 × 128, one DRAM channel", 4096, 256, 128),
        ),
    ])
}

pub fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}
