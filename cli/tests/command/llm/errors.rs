//! Configurations, weights and flags that are refused.

use safetensors::Dtype;
use serde_json::json;

use super::Model;
use crate::{Folder, assert_has};

#[test]
fn a_key_that_changes_the_arithmetic_is_never_ignored() {
    for (name, keys, message) in [
        ("llama", json!({ "quantization_config": { "bits": 4 } }), "`quantization_config` changes"),
        ("llama", json!({ "hidden_act": "relu2" }), "`hidden_act` is `relu2`, which tensim lacks"),
        ("llama", json!({ "rope_scaling": { "type": "yarn" } }), "`rope_scaling.type` is `yarn`"),
        ("llama", json!({ "rope_parameters": { "mrope_section": [1] } }), "mrope_section` changes"),
        ("llama", json!({ "rope_scaling": { "rope_type": "llama3" } }), "factor` is missing"),
        ("llama", json!({ "partial_rotary_factor": 0.5 }), "`partial_rotary_factor` changes"),
        ("llama", json!({ "sliding_window": 4 }), "`sliding_window` changes"),
        ("llama", json!({ "model_type": "gemma" }), "is `gemma`, which tensim lacks"),
        ("llama", json!({ "architectures": ["LlamaForQuestionAnswering"] }), "`LlamaForCausalLM`"),
        ("llama", json!({ "dtype": "float16", "torch_dtype": "float32" }), "disagrees with"),
        ("llama", json!({ "hidden_size": "64" }), "must be a whole number from 1 up, not \"64\""),
        ("llama", json!({ "vocab_size": null }), "`vocab_size` is missing"),
        ("llama", json!({ "num_key_value_heads": 7 }), "does not divide"),
        ("llama", json!({ "head_dim": 5 }), "turn pairs"),
        ("mistral", json!({ "attention_bias": true }), "`attention_bias` changes"),
        ("mixtral", json!({ "num_experts_per_tok": 9 }), "there are only"),
        ("qwen3", json!({ "layer_types": ["full_attention", "linear_attention"] }), "must be 2 of"),
        ("qwen3", json!({ "use_sliding_window": false }), "no window is in use"),
        ("gpt2", json!({ "add_cross_attention": true }), "`add_cross_attention` changes"),
    ] {
        let folder = Folder::with(&[("config.json", &Model::named(name).with(keys).config())]);
        folder.refuses("run config.json", &[message, "config.json:"]);
    }
}

#[test]
fn other_keys_get_a_warning_at_most() {
    let harmless =
        json!({ "pad_token_id": 0, "rope_interleaved": false, "partial_rotary_factor": 1.0 });
    let folder = Folder::with(&[("config.json", &Model::named("llama").with(harmless).config())]);
    assert_eq!(folder.exits(0, "run config.json").err, "");
    folder.edit("config.json", "pad_token_id", "rope_tehta");
    assert_has(&folder.exits(0, "run config.json").err, &["warning", "`rope_tehta`"]);
    folder.edit("config.json", "false,", "False,");
    folder.refuses("run config.json", &["invalid JSON", "False"]);
}

#[test]
fn weights_must_be_those_of_the_configuration() {
    let mut model = Model::named("llama");
    let folder = model.folder();
    folder.refuses(
        "run m -D num_hidden_layers=3",
        &["has no tensor `layers.2.input_layernorm.weight`"],
    );
    folder.refuses("run m -D vocab_size=99", &["`model.embed_tokens.weight`", "makes it [99, "]);
    assert_has(&folder.exits(0, "run m -D mlp_bias=false").err, &["does not use", "up_proj.bias"]);
    folder.refuses("run m --out m/model.safetensors", &["reads that file"]);

    folder.write("m/model.safetensors", "version https://git-lfs.github.com/spec/v1");
    folder.refuses("run m", &["git lfs pull"]);
    folder.exits(0, "run m --timing-only");
    std::fs::remove_file(folder.path("m/model.safetensors")).unwrap();
    folder.refuses("run m", &["has no model.safetensors", "--timing-only"]);
    folder.refuses("generate m/config.json --prompt 1", &["has no weights"]);
    folder.refuses("run .", &["without a model's config.json"]);

    model.weights[0].2[0] = 1e6;
    let folder = model.sharded(Dtype::F32);
    folder.refuses("run m -D dtype=f16", &["too large for f16"]);
    std::fs::remove_file(folder.path("m/model-00002-of-00003.safetensors")).unwrap();
    folder.refuses("run m", &["model-00002-of-00003.safetensors"]);
}

#[test]
fn steps_and_prompts_must_make_sense() {
    let folder = Model::named("gpt2").folder();
    folder.write("a.arr", "output y: f32");
    for (arguments, message) in [
        ("run m -D tokens=0", "from 1 up"),
        ("run m -D past=8 -D capacity=8", "must hold 9 positions"),
        ("run m -D past=256", "`n_positions` of 256"),
        ("run m -D dtype=i8", "expected a float type"),
        ("run m -D dtype=fp8", "expected a float type"),
        ("run m -D cache_dtype=u8", "or i8 or fp8"),
        ("run m -D bacth=2", "did you mean `batch`?"),
        ("generate m", "--prompt"),
        ("generate m --prompt hello", "is no token id"),
        ("generate m --prompt 1,29", "has token 29, but the model has only 29"),
        ("generate m --prompt 1 --prompt 1,2", "prompts of one length"),
        ("generate m --prompt 1 --prompt 2 --batch 3", "2 prompts for a batch of 3"),
        ("generate m --prompt 1 --new-tokens 0", "at least one new token"),
        ("generate m --prompt-length 250", "`n_positions` of 256"),
        ("generate m --prompt 1 -D capacity=8", "must hold 32 positions"),
        ("generate m --prompt 1 -D batch=2", "`generate` sets `batch` itself"),
        ("generate m --prompt 1 --json m/config.json", "config.json"),
        ("generate a.arr --prompt 1", "is not the Hugging Face model"),
    ] {
        folder.refuses(arguments, &[message]);
    }
}
