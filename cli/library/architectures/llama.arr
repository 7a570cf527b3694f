# One step of Llama, Mistral, Qwen2, Qwen3 or Mixtral: `tokens` new tokens follow `past` in the caches.
# A model's config.json sets these params, and `-D` overrides any of them.

param batch = 1, tokens = 1, capacity = 4096
param dtype = bf16, cache_dtype = dtype, sum_dtype = wider(dtype)
param vocab_size = 32000, hidden_size = 4096, intermediate_size = 11008, num_hidden_layers = 32
param num_attention_heads = 32, num_key_value_heads = num_attention_heads
param head_dim = hidden_size // num_attention_heads
param rms_norm_eps = 1e-6, tie_word_embeddings = false
param qkv_bias = false, output_bias = false, mlp_bias = false, qk_norm = false

# Llama 3 divides the low frequencies by `rope_factor`.
param rope_theta = 10000, rope_factor = 1, low_freq_factor = 1, high_freq_factor = 4
param original_max_position_embeddings = 8192

# With a window, the layers that have a 1 in the repeating list `slides` see only that many keys.
param sliding_window = 0, slides = [1], slides_period = 1

# Without experts, each layer has one MLP.
param num_local_experts = 0, num_experts_per_tok = 2, timing_only = false, routing_seed = 0

# A long sum in f32 would cost an f32 model two of its digits.
fn wider(t) {
  if t == f32 or t == f64 { return f64 }
  return f32
}

# A cache of `i8` or `fp8` has a scale for each token and head, and attention multiplies in `dtype`.
# Any other has none, and attention multiplies in the cache's type.
let is_scaled = cache_dtype == i8 or cache_dtype == fp8
if cache_dtype == fp8 { let stored_dtype = e4m3 } else { let stored_dtype = cache_dtype }
if is_scaled { let attention_dtype = dtype } else { let attention_dtype = cache_dtype }

arg    past in 0..capacity - tokens + 1
input  input_ids: i32[batch, tokens]
output logits:    f32[batch, vocab_size]

fn linear(x, width, biased = false) {
  learned weight: dtype[width, x.shape[-1]]
  if biased {
    learned bias: dtype[width]
    return matmul(x, weight.T, sum_dtype) + convert(bias, sum_dtype)
  }
  return matmul(x, weight.T, sum_dtype)
}

fn rms_norm(x) {
  learned weight: dtype[x.shape[-1]]
  let wide = convert(x, sum_dtype)
  let scale = rsqrt(mean(wide * wide, axis = -1, keepdims = true) + rms_norm_eps)
  return convert(wide * scale * convert(weight, sum_dtype), dtype)
}

fn swiglu(gate, up) = convert(silu(gate) * up, dtype)

fn plus(h, x) = convert(convert(h, sum_dtype) + x, dtype)

# From [batch * tokens, heads * head_dim] to [batch, heads, tokens, head_dim].
fn split_heads(x) = transpose(reshape(x, (batch, tokens, -1, head_dim)), 1, 2)

fn frequencies() {
  let plain = 1 / pow(rope_theta, arange(head_dim // 2, f32) * 2 / head_dim)
  if rope_factor == 1 { return plain }
  let turns = plain * (original_max_position_embeddings / (2 * pi))
  let kept = clip((turns - low_freq_factor) / (high_freq_factor - low_freq_factor), 0, 1)
  return (1 - kept) * plain / rope_factor + kept * plain
}

let angles = reshape(convert(arange(tokens) + past, f32), (-1, 1)) * frequencies()
let cosines = cos(angles)
let sines = sin(angles)

# Element i of a head turns with element i + head_dim / 2.
fn rotate(x) {
  let a = convert(x[.., .., .., ..head_dim // 2], f32)
  let b = convert(x[.., .., .., head_dim // 2..], f32)
  return concat([
    convert(a * cosines - b * sines, attention_dtype),
    convert(b * cosines + a * sines, attention_dtype),
  ], axis = -1)
}

fn filled(cache) = cache[.., .., ..past + tokens]

# Attention does this as it loads each block, so the result never lies in DRAM.
fn scaled(cache, scales) = convert(filled(cache), dtype, scale = filled(scales))

# Row e of the results lists the tokens in expert e's queue, and their weights.
# A place that nobody takes has token 0 with a weight of 0.
fn route(scores) {
  let best, chosen = topk(scores, num_experts_per_tok)
  let token = reshape(arange(batch * tokens), (-1, 1))
  let takes = reshape(chosen, (batch * tokens, -1, 1)) == arange(num_local_experts)
  let place = cumsum(sum(takes, axis = 1), axis = 0)[token, chosen] - 1
  var queues: i32[num_local_experts, batch * tokens]
  var shares: sum_dtype[num_local_experts, batch * tokens]
  queues[chosen, place] = token
  shares[chosen, place] = softmax(best)
  return queues, shares
}

learned "embed_tokens.weight": dtype[vocab_size, hidden_size]
var h: dtype[batch * tokens, hidden_size] = "embed_tokens.weight"[reshape(input_ids, -1)]

module layers for l in 0..num_hidden_layers {
  let input_layernorm = rms_norm(h)
  module self_attn {
    state keys, values: stored_dtype[batch, num_key_value_heads, capacity, head_dim]
    let q_proj = convert(linear(input_layernorm, num_attention_heads * head_dim, qkv_bias), dtype)
    let k_proj = convert(linear(input_layernorm, num_key_value_heads * head_dim, qkv_bias), dtype)
    let v_proj = convert(linear(input_layernorm, num_key_value_heads * head_dim, qkv_bias), attention_dtype)
    if qk_norm {
      let q_norm = rms_norm(split_heads(q_proj))
      let k_norm = rms_norm(split_heads(k_proj))
    } else {
      let q_norm, k_norm = [split_heads(q_proj), split_heads(k_proj)]
    }
    let queries = rotate(q_norm)
    if is_scaled {
      state key_scales, value_scales: f32[batch, num_key_value_heads, capacity, 1]
      let new_keys, new_key_scales = quantize_rows(rotate(k_norm), float = cache_dtype == fp8)
      keys[.., .., past..past + tokens] = new_keys
      key_scales[.., .., past..past + tokens] = new_key_scales
      let new_values, new_value_scales = quantize_rows(split_heads(v_proj), float = cache_dtype == fp8)
      values[.., .., past..past + tokens] = new_values
      value_scales[.., .., past..past + tokens] = new_value_scales
      let k, v = [scaled(keys, key_scales), scaled(values, value_scales)]
    } else {
      keys[.., .., past..past + tokens] = rotate(k_norm)
      values[.., .., past..past + tokens] = split_heads(v_proj)
      let k, v = [filled(keys), filled(values)]
    }

    if sliding_window > 0 and slides[l % slides_period] == 1 {
      let heads = attention(queries, k, v, causal = true, window = sliding_window)
    } else {
      let heads = attention(queries, k, v, causal = true)
    }
    let joined = reshape(transpose(convert(heads, dtype), 1, 2), (batch * tokens, -1))
    let o_proj = linear(joined, hidden_size, output_bias)
    h = plus(h, o_proj)
  }

  let post_attention_layernorm = rms_norm(h)
  if num_local_experts == 0 {
    module mlp {
      let gate_proj = linear(post_attention_layernorm, intermediate_size, mlp_bias)
      let up_proj = linear(post_attention_layernorm, intermediate_size, mlp_bias)
      let down_proj = linear(swiglu(gate_proj, up_proj), hidden_size, mlp_bias)
      h = plus(h, down_proj)
    }
  } else {
    module block_sparse_moe {
      let gate = linear(post_attention_layernorm, num_local_experts)
      let queues, shares = route(gate)
      let loads = uniform_loads(batch * tokens, num_local_experts, num_experts_per_tok, (routing_seed, l))
      var mixed: sum_dtype[batch * tokens, hidden_size]
      module experts for e in 0..num_local_experts {
        # Shapes are fixed, so with values every queue needs room for every token.
        if timing_only { let room = loads[e] } else { let room = batch * tokens }
        let x = post_attention_layernorm[queues[e, ..room]]
        let w1 = linear(x, intermediate_size)
        let w3 = linear(x, intermediate_size)
        let w2 = linear(swiglu(w1, w3), hidden_size)
        mixed[queues[e, ..room]] += w2 * reshape(shares[e, ..room], (room, 1))
      }
      h = plus(h, mixed)
    }
  }
}

let norm = rms_norm(reshape(h, (batch, tokens, -1))[.., -1])
if tie_word_embeddings {
  let lm_head = matmul(norm, "embed_tokens.weight".T, sum_dtype)
} else {
  let lm_head = linear(norm, vocab_size)
}
logits = convert(lm_head, f32)
