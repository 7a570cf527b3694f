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

# The least scale is f32's least normal number, so a row of zeros divides by no zero.
fn quantize_rows(x, float = false) {
  let wide = convert(x, f32)
  if float { let largest = 448 } else { let largest = 127 }
  let scales = max(max(abs(wide), axis = -1, keepdims = true) / largest, 2.0 ** -126)
  if float { return convert(wide / scales, e4m3, saturate = true), scales }
  return quantize(wide, i8, scales), scales
}
