//! Caches of `i8` and `fp8`, which have a scale for each token and head.

use serde_json::json;
use tensim::{ImportOptions, Inputs, Machine, Source};

use super::Model;
use crate::Folder;

#[test]
fn logits_stay_near_those_of_a_plain_cache() {
    for name in ["llama", "mistral", "gpt2"] {
        let (folder, machine) = (Model::named(name).folder(), Machine::default());
        let [plain, i8, fp8] = ["f32", "i8", "fp8"].map(|cache| {
            let mut import = ImportOptions::default();
            import.defines =
                vec![("tokens".into(), "7".into()), ("cache_dtype".into(), cache.into())];
            let source = Source::open(folder.path("m"), &import).unwrap();
            let program = source.compile(&machine, &Default::default()).unwrap();
            let run = program.run(&machine, &Inputs::new().random(1), &Default::default());
            run.unwrap().outputs["logits"].to_f64()
        });
        let [i8, fp8] = [i8, fp8].map(|logits| {
            logits.iter().zip(&plain).map(|(a, b)| (a - b).abs()).sum::<f64>() / plain.len() as f64
        });
        assert!(0.0 < i8 && i8 < 0.02 && i8 < fp8 && fp8 < 0.1, "{name}: {i8}, {fp8}");
    }
}

#[test]
fn the_bits_are_the_same_however_a_step_is_compiled() {
    for (name, cache) in [("mistral", "i8"), ("qwen3", "fp8"), ("gpt2", "fp8")] {
        let folder = Model::named(name).folder();
        let step = format!("run m -D batch=2 -D tokens=7 -D dtype=bf16 -D cache_dtype={cache}");
        folder.exits(0, &format!("{step} --check --out y.safetensors"));
        folder.exits(0, &format!("{step} -O0 -m gemmini --expect y.safetensors"));
    }
}

#[test]
fn decoding_reads_the_scales_that_earlier_steps_left() {
    for (name, cache) in [("mistral", "fp8"), ("gpt2", "i8")] {
        let folder = Model::named(name).folder();
        folder.exits(0, "compile m --emit architecture -o own.arr");
        let flags = format!("m -D cache_dtype={cache} -D architecture=own.arr");
        let decoded = folder.generated(&format!("{flags} --prompt 1,2,3 --new-tokens 8"));
        let tokens = decoded["tokens"][0].as_array().unwrap();
        let earlier: String = tokens[..7].iter().map(|token| format!(",{token}")).collect();
        let at_once = folder.generated(&format!("{flags} --prompt 1,2,3{earlier} --new-tokens 1"));
        assert_eq!(at_once["tokens"][0][0], tokens[7]);
    }
}

#[test]
fn a_decode_step_moves_only_the_narrow_cache_and_its_scales() {
    let sizes = json!({
        "hidden_size": 256, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64,
        "num_hidden_layers": 1,
    });
    let folder = Folder::with(&[("config.json", &Model::named("mistral").with(sizes).config())]);
    for (window, seen) in [(0, 2048), (512, 512)] {
        let [plain, unscaled, i8, fp8] = ["bf16", "e4m3", "i8", "fp8"].map(|cache| {
            let report = folder.report(&format!(
                "config.json -D dtype=bf16 -D batch=8 -D capacity=2048 --arg past=2047 \
                 -D sliding_window={window} -D cache_dtype={cache}"
            ));
            ["minimum_bytes", "read_bytes"].map(|key| report["dram"][key].as_u64().unwrap())
        });
        let rows = 2 * 8 * 2 * seen;
        assert_eq!([plain[0] - unscaled[0], i8[0] - unscaled[0]], [64 * rows, 4 * rows]);
        assert!(i8[0] == fp8[0] && i8[1].max(fp8[1]) + 55 * rows < plain[1], "{i8:?}, {plain:?}");
    }
}
