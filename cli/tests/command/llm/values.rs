//! Tokens and logits against those of transformers.

use safetensors::Dtype;
use serde_json::json;
use tensim::{DType, GenerateOptions, ImportOptions, Inputs, Machine, Prompt, Source, Tensor};

use super::Model;
use crate::assert_has;

fn agrees_with_transformers(name: &str) {
    let model = Model::named(name);
    let (folder, machine) = (model.folder(), Machine::default());
    let prompts: Vec<Vec<u32>> = serde_json::from_value(model.stored["prompts"].clone()).unwrap();
    let options = GenerateOptions::new(Prompt::Tokens(prompts.clone()), 8);
    let generation = tensim::generate(folder.path("m"), &machine, &options).unwrap();
    assert_eq!(json!(generation.tokens), model.stored["tokens"]);

    let mut import = ImportOptions::default();
    import.defines = vec![("batch".into(), "2".into()), ("tokens".into(), "7".into())];
    let source = Source::open(folder.path("m/config.json"), &import).unwrap();
    let ids: Vec<f64> = prompts.concat().into_iter().map(f64::from).collect();
    let inputs =
        Inputs::new().tensor("input_ids", Tensor::from_f64(DType::I64, &[2, 7], &ids).unwrap());
    let program = source.compile(&machine, &Default::default()).unwrap();
    let logits =
        program.run(&machine, &inputs, &Default::default()).unwrap().outputs["logits"].to_f64();
    let expected: Vec<Vec<f64>> = serde_json::from_value(model.stored["logits"].clone()).unwrap();
    assert_eq!(logits.len(), expected.concat().len());
    for (ours, theirs) in logits.iter().zip(expected.concat()) {
        assert!((ours - theirs).abs() < 1e-4, "{name}: {ours} is not {theirs}");
    }
}

#[test]
fn llama() {
    ["llama", "llama3"].into_iter().for_each(agrees_with_transformers);
}

#[test]
fn mistral_and_mixtral() {
    ["mistral", "mixtral"].into_iter().for_each(agrees_with_transformers);
}

#[test]
fn several_cores_give_the_same_tokens() {
    let model = Model::named("mixtral");
    // The model is tiny, so it takes slow cores for sharing to pay.
    let machine = Machine::default().with(&["cores=6", "vector.lanes=1", "matrix.startup=500"]);
    let prompts = serde_json::from_value(model.stored["prompts"].clone()).unwrap();
    let options = GenerateOptions::new(Prompt::Tokens(prompts), 8);
    let generation =
        tensim::generate(model.folder().path("m"), &machine.unwrap(), &options).unwrap();
    assert_eq!(json!(generation.tokens), model.stored["tokens"]);
    let prefill: serde_json::Value = serde_json::from_str(&generation.prefill.to_json()).unwrap();
    assert!(prefill["cores"][5]["executed"].as_u64() > Some(0));
}

#[test]
fn qwen() {
    ["qwen2", "qwen3"].into_iter().for_each(agrees_with_transformers);
}

#[test]
fn gpt2() {
    ["gpt2", "gpt2-options"].into_iter().for_each(agrees_with_transformers);
}

#[test]
fn shards_need_no_index_and_names_no_prefix() {
    let mut model = Model::named("gpt2");
    model.weights.iter_mut().for_each(|it| it.0 = it.0.replace("transformer.", ""));
    let (folder, flags) =
        (model.sharded(Dtype::F32), format!("m {} --new-tokens 8", model.prompt_flags()));
    assert_eq!(folder.generated(&flags)["tokens"], model.stored["tokens"]);
    std::fs::remove_file(folder.path("m/model.safetensors.index.json")).unwrap();
    assert_eq!(folder.generated(&flags)["tokens"], model.stored["tokens"]);
}

#[test]
fn weights_are_widened_or_rounded_to_the_type_that_is_asked_for() {
    let mut model = Model::named("llama").with(json!({ "torch_dtype": "bfloat16" }));
    let values = model.weights.iter_mut().flat_map(|it| &mut it.2);
    values.for_each(|value| *value = f32::from_bits(value.to_bits() & !0xffff));
    let folders = [model.folder(), model.sharded(Dtype::BF16)];
    let [own, wide, _] = ["", "-D dtype=f32", "-D dtype=f16 -D cache_dtype=e4m3"].map(|flags| {
        let [from_f32, from_bf16] = folders.each_ref().map(|folder| {
            folder.exits(0, &format!("run m -D tokens=3 {flags} --check --out y.safetensors"));
            folder.bytes("y.safetensors")
        });
        assert!(from_f32 == from_bf16, "{flags}");
        String::from_utf8_lossy(&from_f32).into_owned()
    });
    assert!(own.contains("\"BF16\"") && !wide.contains("\"BF16\""));
}

#[test]
fn a_copied_architecture_runs_with_the_models_weights() {
    let model = Model::named("mistral");
    let folder = model.folder();
    folder.exits(0, "compile m --emit architecture -o own.arr");
    let flags = format!("m {} --new-tokens 8 -D architecture=own.arr", model.prompt_flags());
    assert_eq!(folder.generated(&flags)["tokens"], model.stored["tokens"]);

    // A kind that tensim lacks sets the params that have its keys' names.
    folder.edit("m/config.json", "\"mistral\"", "\"novel\", \"sign\": 1");
    folder.edit(
        "own.arr",
        "logits = convert(lm_head, f32)",
        "param sign = -1; logits = sign * convert(lm_head, f32)",
    );
    assert_eq!(folder.generated(&flags)["tokens"], model.stored["tokens"]);
    assert_ne!(folder.generated(&(flags + " -D sign=-1"))["tokens"], model.stored["tokens"]);
}

#[test]
fn a_model_is_built_swept_tuned_and_tested_like_any_source() {
    let folder = Model::named("llama").folder();
    folder.exits(0, "compile m -D capacity=16");
    folder.exits(0, "run m -D capacity=16 --arg past=5 --out y.npz");
    folder.exits(0, "run m.tbin --arg past=5 --expect y.npz");
    assert_has(&folder.exits(0, "sweep m --vary batch=1,2 --vary past=0,99").out, &["4 points"]);
    folder.exits(0, "tune m -D tokens=4 --max-error 0.05 -o plan.json");
    folder.generated("m --prompt 1,2 --new-tokens 3 --plan plan.json");

    folder.write("m/tokenizer.json", "{}");
    folder.write("tool/config.json", "{}");
    folder.write("timed/config.json", Model::named("gpt2").config());
    folder.exits(0, "test m timed --bless");
    std::fs::remove_file(folder.path("m.tbin")).unwrap();
    assert_has(&folder.exits(0, "test .").out, &["2 passed"]);
}
