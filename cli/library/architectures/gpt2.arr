# One step of GPT-2: `tokens` new tokens follow `past` in the caches.
# A model's config.json sets these params, and `-D` overrides any of them.

param batch = 1, tokens = 1, capacity = 1024
param dtype = f32, cache_dtype = dtype, sum_dtype = wider(dtype)
param vocab_size = 50257, n_positions = 1024, n_embd = 768, n_inner = 4 * n_embd, n_layer = 12, n_head = 12
param layer_norm_epsilon = 1e-5, tie_word_embeddings = true, exact_gelu = false
param scale_attn_weights = true, scale_attn_by_inverse_layer_idx = false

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

fn wide(x) = convert(x, sum_dtype)

# The checkpoints hold these weights with the inputs first.
fn linear(x, width) {
  learned weight: dtype[x.shape[-1], width]
  learned bias: dtype[width]
  return matmul(x, weight, sum_dtype) + wide(bias)
}

fn norm(x) {
  learned weight, bias: dtype[n_embd]
  return convert(layer_norm(wide(x), wide(weight), wide(bias), layer_norm_epsilon), dtype)
}

fn activate(x) {
  if exact_gelu { return gelu(x) }
  return 0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x)))
}

fn plus(h, x) = convert(wide(h) + x, dtype)

fn filled(cache) = cache[.., .., ..past + tokens]

# Attention does this as it loads each block, so the result never lies in DRAM.
fn scaled(cache, scales) = convert(filled(cache), dtype, scale = filled(scales))

learned "wte.weight": dtype[vocab_size, n_embd]
learned "wpe.weight": dtype[n_positions, n_embd]
var embedded: dtype[batch, tokens, n_embd] = "wte.weight"[input_ids] + "wpe.weight"[past..past + tokens]
var hidden: dtype[batch * tokens, n_embd] = reshape(embedded, (-1, n_embd))

module h for l in 0..n_layer {
  let ln_1 = norm(hidden)
  module attn {
    state keys, values: stored_dtype[batch, n_head, capacity, n_embd // n_head]
    let c_attn = convert(linear(ln_1, 3 * n_embd), dtype)
    let qkv = transpose(reshape(c_attn, (batch, tokens, 3, n_head, -1)), (2, 0, 3, 1, 4))
    if is_scaled {
      state key_scales, value_scales: f32[batch, n_head, capacity, 1]
      let new_keys, new_key_scales = quantize_rows(qkv[1], float = cache_dtype == fp8)
      keys[.., .., past..past + tokens] = new_keys
      key_scales[.., .., past..past + tokens] = new_key_scales
      let new_values, new_value_scales = quantize_rows(qkv[2], float = cache_dtype == fp8)
      values[.., .., past..past + tokens] = new_values
      value_scales[.., .., past..past + tokens] = new_value_scales
      let k, v = [scaled(keys, key_scales), scaled(values, value_scales)]
    } else {
      keys[.., .., past..past + tokens] = convert(qkv[1], cache_dtype)
      values[.., .., past..past + tokens] = convert(qkv[2], cache_dtype)
      let k, v = [filled(keys), filled(values)]
    }

    if scale_attn_weights { let by_width = 1 / sqrt(n_embd // n_head) } else { let by_width = 1 }
    if scale_attn_by_inverse_layer_idx { let scale = by_width / (l + 1) } else { let scale = by_width }
    let heads = attention(convert(qkv[0], attention_dtype), k, v, scale = scale, causal = true)
    let c_proj = linear(reshape(transpose(convert(heads, dtype), 1, 2), (-1, n_embd)), n_embd)
    hidden = plus(hidden, c_proj)
  }

  let ln_2 = norm(hidden)
  module mlp {
    let c_fc = convert(activate(linear(ln_2, n_inner)), dtype)
    let c_proj = linear(c_fc, n_embd)
    hidden = plus(hidden, c_proj)
  }
}

let ln_f = norm(reshape(hidden, (batch, tokens, -1))[.., -1])
if tie_word_embeddings {
  let lm_head = matmul(ln_f, "wte.weight".T, sum_dtype)
} else {
  learned "lm_head.weight": dtype[vocab_size, n_embd]
  let lm_head = matmul(ln_f, "lm_head.weight".T, sum_dtype)
}
logits = convert(lm_head, f32)
