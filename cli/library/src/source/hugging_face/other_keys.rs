//! The keys that a model's family has not taken.
//!
//! One that changes the arithmetic of some model is refused, unless its value changes nothing. One
//! that concerns only training, sampling or bookkeeping is dropped. Any other gets a warning.

use serde_json::Value;
use tensim_diag::Diagnostic;

use super::config::{Config, Result};

/// Each with the JSON of the value that changes nothing.
const ARITHMETIC: [(&str, &str); 39] = [
    ("quantization_config", "null"),
    ("quantization", "null"),
    ("compression_config", "null"),
    ("sparsity_config", "null"),
    ("pruned_heads", "{}"),
    ("is_encoder_decoder", "false"),
    ("add_cross_attention", "false"),
    ("is_causal", "true"),
    ("use_bidirectional_attention", "false"),
    ("attention_bias", "false"),
    ("mlp_bias", "false"),
    ("use_qk_norm", "false"),
    ("qk_layernorm", "false"),
    ("clip_qkv", "null"),
    ("attn_logit_softcapping", "null"),
    ("final_logit_softcapping", "null"),
    ("query_pre_attn_scalar", "null"),
    ("attention_multiplier", "null"),
    ("embedding_multiplier", "1"),
    ("residual_multiplier", "1"),
    ("logits_scaling", "1"),
    ("logit_scale", "1"),
    ("hidden_activation", "\"silu\""),
    ("use_parallel_residual", "false"),
    ("sliding_window", "null"),
    ("use_sliding_window", "false"),
    ("attention_chunk_size", "null"),
    ("dual_chunk_attention_config", "null"),
    ("alibi", "false"),
    ("rope_scaling", "null"),
    ("rope_parameters", "null"),
    ("rope_interleaved", "false"),
    ("rope_traditional", "false"),
    ("partial_rotary_factor", "1"),
    ("no_rope_layers", "null"),
    ("use_mrope", "false"),
    ("num_local_experts", "1"),
    ("num_experts", "1"),
    ("norm_topk_prob", "true"),
];

const HARMLESS: &str = "auto_map bad_words_ids begin_suppress_tokens cache_implementation \
    chunk_size_feed_forward cross_attention_hidden_size diversity_penalty do_sample early_stopping \
    encoder_no_repeat_ngram_size exponential_decay_length_penalty finetuning_task \
    gradient_checkpointing id2label initializer_range is_decoder is_llama_config label2id \
    length_penalty max_length min_length n_ctx n_special no_repeat_ngram_size num_beam_groups \
    num_beams num_labels num_return_sequences predict_special_tokens prefix pretraining_tp \
    problem_type remove_invalid_values reorder_and_upcast_attn repetition_penalty \
    router_aux_loss_coef router_jitter_noise suppress_tokens task_specific_params temperature \
    tf_legacy_loss tie_encoder_decoder tokenizer_class top_k top_p torchscript \
    transformers.js_config typical_p use_bfloat16 use_cache";

fn is_harmless(key: &str) -> bool {
    ["_", "summary_", "output_", "return_dict", "unsloth_"].iter().any(|it| key.starts_with(it))
        || ["_token_id", "dropout", "_pdrop", "_version"].iter().any(|it| key.ends_with(it))
        || HARMLESS.split(' ').any(|it| it == key)
}

/// Whether the value changes nothing, if the key could.
fn is_neutral(key: &str, value: &Value) -> Option<bool> {
    if key == "layer_types" {
        return Some(
            value.as_array().is_some_and(|all| all.iter().all(|it| it == "full_attention")),
        );
    }
    let neutral: Value = ARITHMETIC.iter().find(|it| it.0 == key)?.1.parse().expect("it is JSON");
    Some(*value == neutral || neutral.is_number() && value.as_f64() == neutral.as_f64())
}

/// Returns the warnings.
pub fn judge(config: &Config, model_type: &str) -> Result<Vec<Diagnostic>> {
    let mut warnings = vec![];
    for (key, value) in config.remaining() {
        match is_neutral(key, value) {
            Some(false) => {
                let problem =
                    format!("changes the arithmetic, and tensim's `{model_type}` lacks it");
                return Err(config.error(key, problem));
            }
            None if !is_harmless(key) => {
                let message = format!("`{key}` is not a key of `{model_type}`, and has no effect");
                warnings.push(Diagnostic::warning(message).at(config.span(key)));
            }
            _ => {}
        }
    }
    Ok(warnings)
}
