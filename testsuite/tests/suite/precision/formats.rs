//! Scaled precisions, narrow weights and sparsity. python/tests/test_formats.py holds their values
//! to gfloat and NumPy.

use tensim_compiler::array::interpret;
use tensim_compiler::precision::{Formats, Precision, Tensors};
use tensim_isa::{DType, Number, Tensor};
use tensim_sim::report::Report;
use tensim_testsuite::differential::{Subject, machine, preset};

use super::inputs;

fn formats(text: &str) -> Formats {
    let mut formats = Formats::default();
    for (key, value) in text.split_whitespace().filter_map(|pair| pair.split_once('=')) {
        formats.set(key, value).unwrap();
    }
    formats
}

fn lowered(text: &str, flags: &str) -> Subject {
    let mut subject = Subject::parse(text, &[]).unwrap();
    subject.follow(formats(flags)).unwrap();
    subject
}

fn time(text: &str, flags: &str, preset: &str, overrides: &[&str]) -> Report {
    lowered(text, flags).time(&machine(preset, overrides).unwrap(), &[]).unwrap()
}

/// Random inputs whose rows differ widely in size, with zeros and a few extremes among them.
fn rough(subject: &Subject) -> Tensors {
    let roughen = |(name, tensor): (String, Tensor)| {
        let (dtype, width) = (tensor.dtype(), tensor.shape()[tensor.shape().len() - 1] as usize);
        let bits = tensor.bits().enumerate().map(|(at, bits)| {
            let value = tensim_isa::num::to_f64(bits, dtype);
            let gain = [1.0, 0.0, 1e-3, 1e-40, 3e4, 1e-7][at / width % 6];
            let extreme = [f64::INFINITY, f64::NAN, -0.0]
                .get(at.wrapping_sub(400) / 90)
                .filter(|_| at % 90 == 41);
            Number::Float(extreme.copied().unwrap_or(value * gain)).to_bits(dtype).unwrap()
        });
        (name, Tensor::from_bits(dtype, tensor.shape().into(), bits).unwrap())
    };
    inputs(&subject.program, 3).into_iter().map(roughen).collect()
}

#[test]
fn a_constant_is_quantised_to_the_bits_that_the_machine_gives_an_input() {
    let programs = [
        "input a: T[5, 70]; input w: T[12, 70]; output y: S[5, 12]; y = matmul(a, w.T)",
        "input a: T[5, 70]; input w: T[3, 70]; output y: S[5, 3]; y = matmul(a, w.T)",
        "input a: T[2, 35, 4, 4]; input w: T[3, 35, 2, 2]; output y: S[2, 3, 3, 3]; y = conv(a, w)",
        "input a: T[4, 40]; input w: T[3, 40, 2]; output y: S[3, 4, 2]; for t in 0..3 { y[t] = matmul(a, w[t]) }",
    ];
    for &precision in Precision::ALL.iter().filter(|it| it.is_scaled()) {
        for (text, dtype) in programs
            .into_iter()
            .flat_map(|it| [DType::F32, DType::F16, DType::F64].map(|t| (it, t)))
        {
            let text = text
                .replace("T[", &format!("{dtype}["))
                .replace("S[", &format!("{}[", dtype.accumulator()));
            let [given, embedded] = [false, true].map(|is_constant| {
                let mut subject = Subject::parse(&text, &[]).unwrap();
                let mut values = rough(&subject);
                values.insert("a".into(), inputs(&subject.program, 5)["a"].clone());
                if is_constant {
                    subject.embed("w", &mut values);
                }
                subject.follow(precision.into()).unwrap();
                interpret(&subject.program, &values).unwrap()
            });
            assert!(given == embedded, "{precision}: {text}");
        }
    }
}

#[test]
fn a_sparse_product_skips_what_a_dense_one_would_multiply_by_zero() {
    let text = "const w: f32[4, 2] = [[1, 0.1], [0.1, 0.2], [0.2, 2], [3, 4]]
        input x: f32[2, 4]; output y: f32[2, 2]
        y = matmul(x, w, init = -0.0)";
    let tensor = |shape: &[u64], values: &[f32]| {
        Tensor::from_bits(DType::F32, shape.into(), values.iter().map(|it| it.to_bits().into()))
            .unwrap()
    };
    let values = Tensors::from([(
        "x".into(),
        tensor(&[2, 4], &[1.0, f32::INFINITY, 1.0, 1.0, -0.0, 5.0, -0.0, -0.0]),
    )]);
    let subject = lowered(text, "sparsity=2:4");
    assert_eq!(
        interpret(&subject.program, &values).unwrap()["y"],
        tensor(&[2, 2], &[4.0, 6.0, -0.0, -0.0])
    );
    let machines =
        [preset("typical"), machine("typical", &["matrix.sparsity=[2:4]"]), preset("gemmini")]
            .map(Result::unwrap);
    let reports = subject.check(&values, &machines.each_ref().map(|it| (it, &[][..]))).unwrap();
    assert!(reports.iter().all(|report| report.macs == 8));
}

#[test]
fn sparsity_halves_the_time_only_on_a_unit_that_has_it() {
    let text = "input a: f16[4096, 4096]; const  w: f16[4096, 4096]; output y: f32[4096, 4096]; y = matmul(a, w)";
    let dense = time(text, "", "typical", &[]).cycles as f64;
    let share = |overrides| time(text, "sparsity=2:4", "typical", overrides).cycles as f64 / dense;
    assert!((0.5..=0.55).contains(&share(&["matrix.sparsity=[2:4]"])));
    assert!((0.99..1.02).contains(&share(&["matrix.sparsity=[1:4]"])));
}

#[test]
fn weights_cross_from_dram_packed_with_their_scales_and_indices() {
    let text = "input x: bf16[1, 1024]; const  w: bf16[512, 1024]; output y: f32[1, 512]; y = matmul(x, w.T)";
    let bits = [
        ("", 16.0),
        ("weights=e4m3", 8.0),
        ("weights=i8", 8.0 + 16.0 / 1024.0),
        ("weights=i4", 4.5),
        ("weights=mxfp6", 6.25),
        ("weights=mxfp4", 4.25),
        ("sparsity=2:4", 9.0),
        ("weights=i4 sparsity=2:4", 3.5),
    ];
    for (flags, bits) in bits {
        let dram = time(text, flags, "typical", &[]).dram;
        let expected = (bits * 512.0 * 1024.0 / 8.0) as u64 + 2048;
        assert_eq!(dram.minimum_bytes, expected + 2048, "{flags}");
        assert!(
            (expected..expected + expected / 10).contains(&dram.read_bytes),
            "{flags}: {}",
            dram.read_bytes
        );
    }
}

#[test]
fn a_unit_that_lacks_a_format_gets_it_widened_on_chip() {
    let text = "const  a: f32[256, 256]; const  b: f32[256, 256]; output y: f32[256, 256]; y = matmul(a, b)";
    let busy = |flags, preset, overrides: &[&str]| {
        let report = time(text, flags, preset, overrides);
        [tensim_isa::Unit::Matrix, tensim_isa::Unit::Convert].map(|unit| report.units[&unit].busy)
    };
    let at_rate = |rate: u64| 256 * 256 * 256 / (1024 * rate);
    let native = ["matrix.rate.e2m1=4", "nbout.width=1024", "dram.channels=16"];
    assert_eq!(busy("precision=mxfp4", "typical", &native), [at_rate(4), 0]);
    for (overrides, rate) in [(&[][..], 2), (&["matrix.scales=false"], 1)] {
        let [matrix, convert] = busy("precision=mxfp4", "typical", overrides);
        assert!(matrix == at_rate(rate) && convert > 0, "{overrides:?}: {matrix}, {convert}");
    }
    for (flags, preset) in [("precision=i8", "tpu-v1"), ("precision=nvfp4", "tensor-core")] {
        assert!(busy(flags, preset, &[])[0] > 0, "{flags} on {preset}");
    }
}

#[test]
fn what_cannot_be_pruned_or_scaled_is_refused() {
    let refusal =
        |text: &str, flags| Subject::parse(text, &[]).unwrap().follow(formats(flags)).unwrap_err();
    let layer = "input x: f32[4, 60]; const  w: f32[60, 4]; output y: f32[4, 4]; y = matmul(x, w)";
    assert!(
        refusal(layer, "weights=i4 sparsity=2:5")
            .contains("blocks of 32 hold no whole number of groups")
    );
    assert!(
        refusal(layer, "precision=bf16x2 sparsity=2:4")
            .contains("cannot have narrow or sparse weights in bf16x2")
    );
    let part = "arg n in 1..61; input x: f32[4, 60]; const  w: f32[60, 4]; output y: f32[4, 4]
        y = matmul(x[.., ..n], w[..n])";
    assert!(refusal(part, "sparsity=2:4").contains("cannot be pruned"));
}
