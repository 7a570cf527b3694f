# The standard library. Narrow floats are widened to f32 by `_widen`, worked on, and rounded once.
# Multiplying by 1 and adding -0.0 change nothing, so as defaults they cost nothing.

fn relu(x) = max(x, 0)

fn clip(x, low, high) = min(max(x, low), high)

fn isnan(x) = x != x

fn sigmoid(x) = convert(1 / (1 + exp(-_widen(x))), x.dtype)

fn silu(x) {
  let wide = _widen(x)
  return convert(wide / (1 + exp(-wide)), x.dtype)
}

fn gelu(x) {
  let wide = _widen(x)
  return convert(0.5 * wide * (1 + erf(wide * sqrt(0.5))), x.dtype)
}

fn softmax(x, axis = -1) {
  let top = max(x, axis = axis, keepdims = true)
  let e = exp(_widen(x) - _widen(top))
  return convert(e / sum(e, axis = axis, keepdims = true), x.dtype)
}

fn layer_norm(x, weight = 1, bias = -0.0, eps = 1e-5, axis = -1) {
  let centred = _widen(x) - mean(x, axis = axis, keepdims = true)
  let variance = mean(centred * centred, axis = axis, keepdims = true)
  return convert(centred * (1 / sqrt(variance + eps)) * _widen(weight) + _widen(bias), x.dtype)
}

fn attention(q, k, v, mask = -0.0, scale = 1 / sqrt(q.shape[-1]), causal = false) {
  let scores = matmul(q, transpose(k, -2, -1)) * scale + _widen(mask)
  let weights = softmax(_hide_future(scores, causal))
  return convert(matmul(convert(weights, v.dtype), v), v.dtype)
}

# The queries belong to the last keys, as in a decode step.
fn _hide_future(scores, causal) {
  let queries = scores.shape[-2]
  let keys = scores.shape[-1]
  let last_seen = reshape(arange(queries) + _past(queries, keys, causal), (-1, 1))
  return where(causal, where(arange(keys) > last_seen, -inf, scores), scores)
}
