# ONNX operators as formulas. A function with an operator's name takes its inputs and then its
# attributes, under ONNX's names and with ONNX's defaults. The others are called from Rust.

# Element-wise

fn Reciprocal(x) = 1 / x
fn Sign(x) = where(x > 0, 1, where(x < 0, convert(-1, x.dtype), x))
fn IsNaN(x) = x != x
fn IsInf(x, detect_negative = 1, detect_positive = 1) {
  return (x == -inf and detect_negative != 0) or (x == inf and detect_positive != 0)
}

fn Tan(x) = sin(x) / cos(x)
fn Asin(x) = atan(x / sqrt((1 - x) * (1 + x)))
fn Acos(x) = 2 * atan(sqrt((1 - x) / (1 + x)))
fn Cosh(x) {
  let half = exp(abs(x) * 0.5)
  return 0.5 * half * half + 0.5 / half / half
}
fn Sinh(x) = tanh(x) * Cosh(x)
fn Asinh(x) {
  let size = abs(x)
  let near = _log1p(size + size * size / (1 + sqrt(1 + size * size)))
  return where(x < 0, -1, 1) * where(size > 1e9, log(size) + log(2), near)
}
fn Acosh(x) = where(x > 1e9, log(x) + log(2), _log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)))
fn Atanh(x) = 0.5 * (_log1p(x) - _log1p(-x))

fn _log1p(x) {
  let sum = 1 + x
  return where(sum == 1 or x == inf, x, log(sum) * (x / (sum - 1)))
}

fn floored_mod(a, b) {
  let rest = a % b
  return where(rest != 0 and (rest < 0) != (b < 0), rest + b, rest)
}

# Activations

fn LeakyRelu(x, alpha = 0.01) = where(x < 0, alpha * x, x)
fn PRelu(x, slope) = where(x < 0, slope * x, x)
fn ThresholdedRelu(x, alpha = 1) = where(x > alpha, x, 0)
fn Elu(x, alpha = 1) = where(x < 0, alpha * (exp(x) - 1), x)
fn Celu(x, alpha = 1) = max(x, 0) + min(alpha * (exp(x / alpha) - 1), 0)
fn Selu(x, alpha = 1.6732632423543772, gamma = 1.0507009873554805) = gamma * Elu(x, alpha)
fn Sigmoid(x) = sigmoid(x)
fn HardSigmoid(x, alpha = 0.2, beta = 0.5) = clip(alpha * x + beta, 0, 1)
fn HardSwish(x) = x * HardSigmoid(x, 1 / 6)
fn Swish(x, alpha = 1) = x / (1 + exp(-(x * alpha)))
fn Softplus(x) = max(x, 0) + _log1p(exp(-abs(x)))
fn Softsign(x) = x / (1 + abs(x))
fn Mish(x) = x * tanh(Softplus(x))
fn Shrink(x, bias = 0, lambd = 0.5) = where(x < -lambd, x + bias, where(x > lambd, x - bias, 0))

fn gelu_tanh(x) {
  let wide = _widen(x)
  let inner = sqrt(2 / pi) * (wide + 0.044715 * (wide * wide * wide))
  return convert(0.5 * wide * (1 + tanh(inner)), x.dtype)
}

# Reductions, which keep their axes

fn ReduceSum(x, axes) = sum(x, axis = axes, keepdims = true)
fn ReduceProd(x, axes) = prod(x, axis = axes, keepdims = true)
fn ReduceMax(x, axes) = max(x, axis = axes, keepdims = true)
fn ReduceMin(x, axes) = min(x, axis = axes, keepdims = true)
fn ReduceMean(x, axes) = mean(x, axis = axes, keepdims = true)
fn ReduceL1(x, axes) = ReduceSum(abs(x), axes)
fn ReduceSumSquare(x, axes) = ReduceSum(_widen(x) * _widen(x), axes)
fn ReduceL2(x, axes) = sqrt(ReduceSumSquare(x, axes))
fn ReduceLogSum(x, axes) = log(ReduceSum(x, axes))
fn ReduceLogSumExp(x, axes) {
  let top = _widen(ReduceMax(x, axes))
  let shift = where(abs(top) == inf, 0, top)
  return ReduceLogSum(exp(_widen(x) - shift), axes) + shift
}

# `positions` where `x` is the extreme `best`, which is NaN if any element is; elsewhere `other`.
fn where_best(x, best, positions, other) = where(x == best or x != x, positions, other)

fn log_softmax(x, axis) {
  let shifted = _widen(x) - _widen(ReduceMax(x, axis))
  return convert(shifted - ReduceLogSum(exp(shifted), axis), x.dtype)
}

# Normalisations

fn batch_norm(x, scale, bias, average, variance, epsilon) {
  let gain = _widen(scale) / sqrt(_widen(variance) + epsilon)
  let offset = _widen(bias) - _widen(average) * gain
  let wide = _widen(x)
  return convert(wide * convert(gain, wide.dtype) + convert(offset, wide.dtype), x.dtype)
}

fn inverse_deviation(x, axes, epsilon) {
  let centred = _widen(x) - ReduceMean(x, axes)
  return 1 / sqrt(ReduceMean(centred * centred, axes) + epsilon)
}

fn rms_norm(x, scale, axes, epsilon) {
  let wide = _widen(x)
  let normal = wide * (1 / sqrt(ReduceMean(wide * wide, axes) + epsilon))
  return convert(normal * convert(scale, wide.dtype), scale.dtype)
}

fn MeanVarianceNormalization(x, axes = (0, 2, 3)) {
  let centred = x - ReduceMean(x, axes)
  return centred / (sqrt(ReduceMean(centred * centred, axes)) + 1e-9)
}

fn divide_by_norm(x, norm) = convert(where(norm == 0, 0, _widen(x) / norm), x.dtype)

# `x` is (N, 1, C, positions), so that a pool runs across channels.
fn local_response(x, size, alpha, beta, bias) {
  let wide = _widen(x)
  let means = avgpool(wide * wide, (size, 1), stride = 1, pad = ((size - 1) // 2, 0, size // 2, 0))
  return convert(wide / pow(bias + alpha * means, beta), x.dtype)
}

# Indexing

fn bounded(index, len, other) = where(index >= 0 and index < len, index, other)

# Quantisation

fn dynamic_scale(x) {
  let range = max(max(x), 0) - min(min(x), 0)
  return where(range == 0, 1, range / 255)
}

fn dynamic_zero(x, scale) = quantize(-min(min(x), 0), u8, scale)

# Attention

fn soft_cap(x, cap) = cap * tanh(x / cap)

# A row that is all masked attends to nothing.
fn masked_softmax(x) {
  let top = ReduceMax(x, -1)
  let e = exp(x - where(top == -inf, 0, top))
  let total = ReduceSum(e, -1)
  return e / where(total == 0, 1, total)
}

# `x` is (..., 2, pairs): the two coordinates of each pair that turns.
fn rotate(x, cosine, sine) {
  let a = _widen(x[.., .., .., 0..1])
  let b = _widen(x[.., .., .., 1..2])
  let c = _widen(cosine)
  let s = _widen(sine)
  return convert(concat((c * a - s * b, s * a + c * b), axis = 3), x.dtype)
}

# Recurrence. `x` is a step's projected input, and `h` the hidden state.

fn gate_sums(x, h, weights, bias) = matmul(h, weights) + bias + x

fn rnn_step(x, h, weights, bias) = tanh(gate_sums(x, h, weights, bias))

fn gru_step(x, h, weights, bias) {
  let n = h.shape[1]
  let gates = sigmoid(gate_sums(x[.., ..2 * n], h, weights[.., ..2 * n], bias[..2 * n]))
  let reset = convert(gates[.., n..] * _widen(h), h.dtype)
  let new = tanh(gate_sums(x[.., 2 * n..], reset, weights[.., 2 * n..], bias[2 * n..]))
  return (1 - gates[.., ..n]) * new + gates[.., ..n] * _widen(h)
}

fn gru_linear_step(x, h, weights, bias) {
  let n = h.shape[1]
  let sums = matmul(h, weights) + bias
  let gates = sigmoid(sums[.., ..2 * n] + x[.., ..2 * n])
  let new = tanh(gates[.., n..] * sums[.., 2 * n..] + x[.., 2 * n..])
  return (1 - gates[.., ..n]) * new + gates[.., ..n] * _widen(h)
}

fn peep(sums, weights, cell) = sums + _widen(weights) * cell
fn lstm_cell(admit, forget, new, cell) = sigmoid(forget) * cell + sigmoid(admit) * tanh(new)
fn lstm_hidden(show, cell) = sigmoid(show) * tanh(cell)
