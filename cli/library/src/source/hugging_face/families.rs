//! The kinds of model, and how the keys of each set its architecture's params.
//!
//! A key that is left out has transformers' default for that kind, apart from the main sizes.

use std::fmt::Debug;

use tensim_isa::DType;

use super::config::{Config, Result};

/// An architecture's file name and text.
pub type Architecture = (&'static str, &'static str);

const LLAMA: Architecture = ("llama.arr", include_str!("../../../architectures/llama.arr"));
const GPT2: Architecture = ("gpt2.arr", include_str!("../../../architectures/gpt2.arr"));

pub struct Family {
    pub model_type: &'static str,
    /// Its class in transformers.
    pub class: &'static str,
    pub architecture: Architecture,
    pub read: fn(&mut Config, &mut Settings) -> Result<()>,
}

pub const FAMILIES: [Family; 6] = [
    Family { model_type: "llama", class: "LlamaForCausalLM", architecture: LLAMA, read: llama },
    Family {
        model_type: "mistral",
        class: "MistralForCausalLM",
        architecture: LLAMA,
        read: mistral,
    },
    Family {
        model_type: "mixtral",
        class: "MixtralForCausalLM",
        architecture: LLAMA,
        read: mixtral,
    },
    Family { model_type: "qwen2", class: "Qwen2ForCausalLM", architecture: LLAMA, read: qwen2 },
    Family { model_type: "qwen3", class: "Qwen3ForCausalLM", architecture: LLAMA, read: qwen3 },
    Family { model_type: "gpt2", class: "GPT2LMHeadModel", architecture: GPT2, read: gpt2 },
];

/// Values for params, as `-D` would write them.
#[derive(Default)]
pub struct Settings(pub Vec<(String, String)>);

impl Settings {
    pub fn set(&mut self, param: &str, value: impl Debug) {
        self.0.push((param.into(), format!("{value:?}")));
    }

    /// Without a value, the architecture's default stands.
    fn offer(&mut self, param: &str, value: Option<impl Debug>) {
        value.into_iter().for_each(|value| self.set(param, value));
    }
}

pub fn dtype(config: &mut Config) -> Result<DType> {
    use DType::{BF16, F16, F32, F64};
    let known = [("float32", F32), ("bfloat16", BF16), ("float16", F16), ("float64", F64)];
    let dtype = config.either(["dtype", "torch_dtype"], |it, key| it.choice(key, &known))?;
    Ok(dtype.unwrap_or(F32))
}

/// The defaults in which Llama's relatives differ.
struct Defaults {
    /// Otherwise there are as many as of queries.
    key_heads: Option<u64>,
    /// Otherwise the heads share the hidden size.
    head_dim: Option<u64>,
    eps: f64,
    theta: f64,
}

const PLAIN: Defaults = Defaults { key_heads: None, head_dim: None, eps: 1e-6, theta: 1e4 };

fn llama(config: &mut Config, settings: &mut Settings) -> Result<()> {
    decoder(config, settings, PLAIN)?;
    attention_bias(config, settings)?;
    settings.offer("mlp_bias", config.flag("mlp_bias")?);
    Ok(())
}

fn mistral(config: &mut Config, settings: &mut Settings) -> Result<()> {
    let layers = decoder(config, settings, Defaults { key_heads: Some(8), ..PLAIN })?;
    let window = window(config, Some(4096))?;
    slide(config, settings, window, layers, 0)
}

fn mixtral(config: &mut Config, settings: &mut Settings) -> Result<()> {
    let defaults = Defaults { key_heads: Some(8), eps: 1e-5, theta: 1e6, ..PLAIN };
    let layers = decoder(config, settings, defaults)?;
    let experts = config.either(["num_local_experts", "num_experts"], Config::size)?.unwrap_or(8);
    let chosen = config.size("num_experts_per_tok")?.unwrap_or(2);
    if chosen > experts {
        let problem = format!("is {chosen}, but there are only {experts} experts");
        return Err(config.error("num_experts_per_tok", problem));
    }
    settings.set("num_local_experts", experts);
    settings.set("num_experts_per_tok", chosen);
    let window = window(config, None)?;
    slide(config, settings, window, layers, 0)
}

fn qwen2(config: &mut Config, settings: &mut Settings) -> Result<()> {
    if config.flag("attention_bias")? == Some(false) {
        return Err(config.error("attention_bias", "is false, but Qwen2 always has these biases"));
    }
    settings.set("qkv_bias", true);
    qwen(config, settings, None)
}

fn qwen3(config: &mut Config, settings: &mut Settings) -> Result<()> {
    settings.set("qk_norm", true);
    attention_bias(config, settings)?;
    qwen(config, settings, Some(128))
}

fn qwen(config: &mut Config, settings: &mut Settings, head_dim: Option<u64>) -> Result<()> {
    let layers = decoder(config, settings, Defaults { key_heads: Some(32), head_dim, ..PLAIN })?;
    let slides = config.flag("use_sliding_window")? == Some(true);
    let window = window(config, Some(4096))?.filter(|_| slides);
    let first = config.count("max_window_layers")?.unwrap_or(28);
    slide(config, settings, window, layers, first)
}

fn attention_bias(config: &mut Config, settings: &mut Settings) -> Result<()> {
    let biased = config.flag("attention_bias")?;
    ["qkv_bias", "output_bias"].into_iter().for_each(|param| settings.offer(param, biased));
    Ok(())
}

/// What Llama and its relatives share. Returns how many layers there are.
fn decoder(config: &mut Config, settings: &mut Settings, defaults: Defaults) -> Result<u64> {
    let mut size = |key| config.required_size(key).inspect(|size| settings.set(key, size));
    let (hidden, heads) = (size("hidden_size")?, size("num_attention_heads")?);
    let (layers, ..) =
        (size("num_hidden_layers")?, size("intermediate_size")?, size("vocab_size")?);

    let key = "num_key_value_heads";
    let default = defaults.key_heads.filter(|_| !config.is_null(key));
    let key_heads = config.size(key)?.or(default);
    if let Some(key_heads) = key_heads.filter(|&it| !heads.is_multiple_of(it)) {
        return Err(
            config.error(key, format!("is {key_heads}, which does not divide the {heads} heads"))
        );
    }
    settings.offer(key, key_heads);

    let head_dim = config.size("head_dim")?.or(defaults.head_dim);
    let width = head_dim.unwrap_or(hidden / heads);
    if width == 0 || !width.is_multiple_of(2) {
        let key = if head_dim.is_some() { "head_dim" } else { "hidden_size" };
        let problem = format!("gives a head {width} elements, but rotary embeddings turn pairs");
        return Err(config.error(key, problem));
    }
    settings.offer("head_dim", head_dim);

    config.choice("hidden_act", &[("silu", ()), ("swish", ())])?;
    settings.set("rms_norm_eps", config.positive("rms_norm_eps")?.unwrap_or(defaults.eps));
    settings.offer("tie_word_embeddings", config.flag("tie_word_embeddings")?);
    settings.offer("max_position_embeddings", config.size("max_position_embeddings")?);

    let theta = config.positive("rope_theta")?;
    let rope = config.either(["rope_parameters", "rope_scaling"], |config, key| {
        config.object(key)?.map(|mut it| rope(&mut it, theta, defaults.theta)).transpose()
    })?;
    settings.set("rope_theta", theta.unwrap_or(defaults.theta));
    rope.into_iter().flatten().for_each(|(param, value)| settings.set(param, value));
    Ok(layers)
}

/// The params that `rope_parameters` sets, which was once called `rope_scaling`.
fn rope(config: &mut Config, outer: Option<f64>, default: f64) -> Result<Vec<(&'static str, f64)>> {
    let theta = config.positive("rope_theta")?.or(outer).unwrap_or(default);
    let mut params = vec![("rope_theta", theta)];
    let known = [("default", false), ("llama3", true)];
    if config.either(["rope_type", "type"], |it, key| it.choice(key, &known))? == Some(true) {
        for key in
            ["factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"]
        {
            let value = config.positive(key)?.ok_or_else(|| config.missing(key))?;
            params.push((if key == "factor" { "rope_factor" } else { key }, value));
        }
        if params[3].1 < params[2].1 {
            return Err(config.error("high_freq_factor", "is below `low_freq_factor`"));
        }
    }
    let is_neutral = |key, value: &serde_json::Value| {
        matches!(key, "partial_rotary_factor" | "factor") && value.as_f64() == Some(1.0)
    };
    match config.remaining().find(|&(key, value)| !is_neutral(key, value)) {
        Some((key, _)) => Err(config.error(key, "changes the arithmetic, and tensim lacks it")),
        None => Ok(params),
    }
}

fn window(config: &mut Config, default: Option<u64>) -> Result<Option<u64>> {
    let default = default.filter(|_| !config.is_null("sliding_window"));
    Ok(config.size("sliding_window")?.or(default))
}

/// Gives the window to the layers that `layer_types` names, or else to those from `first` on.
fn slide(
    config: &mut Config,
    settings: &mut Settings,
    window: Option<u64>,
    layers: u64,
    first: u64,
) -> Result<()> {
    let expected = format!("{layers} of \"full_attention\" or \"sliding_attention\"");
    let named = config.take("layer_types", &expected, |types| {
        let slides =
            |it| ["full_attention", "sliding_attention"].iter().position(|name| it == name);
        let types = types.as_array().filter(|types| types.len() as u64 == layers)?;
        types.iter().map(slides).collect::<Option<Vec<_>>>()
    })?;
    if window.is_none() && named.as_ref().is_some_and(|named| named.contains(&1)) {
        return Err(config.error("layer_types", "has sliding layers, but no window is in use"));
    }
    settings.offer("sliding_window", window);
    // No program has more layers than this, and a larger number is refused when they are made.
    let layers = 0..layers.min(1 << 20);
    let later = || layers.map(|layer| usize::from(layer >= first)).collect();
    if let Some(slides) = named.or_else(|| (window.is_some() && first > 0).then(later)) {
        settings.set("slides_period", slides.len());
        settings.set("slides", slides);
    }
    Ok(())
}

fn gpt2(config: &mut Config, settings: &mut Settings) -> Result<()> {
    let mut size = |keys: [&str; 2], default| {
        let size = config.either(keys, Config::size)?.or(default);
        size.ok_or_else(|| config.missing(keys[0])).inspect(|size| settings.set(keys[0], size))
    };
    let width = size(["n_embd", "hidden_size"], None)?;
    let heads = size(["n_head", "num_attention_heads"], None)?;
    size(["n_layer", "num_hidden_layers"], None)?;
    size(["n_positions", "max_position_embeddings"], Some(1024))?;
    if !width.is_multiple_of(heads) {
        return Err(config.error("n_head", format!("is {heads}, which does not divide {width}")));
    }
    settings.set("vocab_size", config.required_size("vocab_size")?);
    settings.offer("n_inner", config.size("n_inner")?);
    settings.offer("layer_norm_epsilon", config.positive("layer_norm_epsilon")?);
    let known =
        [("gelu_new", false), ("gelu_pytorch_tanh", false), ("gelu_fast", false), ("gelu", true)];
    settings.offer("exact_gelu", config.choice("activation_function", &known)?);
    for key in ["tie_word_embeddings", "scale_attn_weights", "scale_attn_by_inverse_layer_idx"] {
        settings.offer(key, config.flag(key)?);
    }
    Ok(())
}
