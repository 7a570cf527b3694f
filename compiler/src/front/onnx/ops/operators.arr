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
  let near = Log1p(size + size * size / (1 + sqrt(1 + size * size)))
  return where(x < 0, -1, 1) * where(size > 1e9, log(size) + log(2), near)
}
fn Acosh(x) = where(x > 1e9, log(x) + log(2), Log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)))
fn Atanh(x) = 0.5 * (Log1p(x) - Log1p(-x))

fn Log1p(x) {
  let sum = 1 + x
  return where(sum == 1 or x == inf, x, log(sum) * (x / (sum - 1)))
}

fn Expm1(x) {
  let e = exp(x)
  return where(abs(x) > 1, e - 1, where(e == 1, x, (e - 1) * (x / log(e))))
}

# Gives a power the sign that its whole exponent calls for. `1 / base` shows the sign of a zero.
fn signed_power(power, base, exponent) {
  let size = abs(power)
  return where((exponent & 1) != 0 and (base < 0 or 1 / base < 0), -size, size)
}

fn floored_mod(a, b) {
  let rest = a % b
  return where(rest != 0 and (rest < 0) != (b < 0), rest + b, rest)
}

# A remainder of zero has the divisor's sign too.
fn float_mod(a, b) {
  let size = abs(floored_mod(a, b))
  return where(b < 0, -size, size)
}

fn cosine_sum(angle, a, b, c) = a - b * cos(angle) + c * cos(2 * angle)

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
fn QuickGelu(x, alpha = 1.702) = Swish(x, alpha)
fn SwiGLU(gate, x, alpha = 1) = Swish(gate, alpha) * x
fn Softplus(x) = max(x, 0) + Log1p(exp(-abs(x)))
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

fn log_add_exp(a, b) {
  let top = max(a, b)
  return where(abs(top) == inf, top, top + Log1p(exp(min(a, b) - top)))
}

# The largest term of the sum is 1. It is left out, so that small ones are not rounded away.
fn log_softmax(x, axis) {
  let shifted = _widen(x) - _widen(ReduceMax(x, axis))
  let ties = ReduceSum(convert(shifted == 0, shifted.dtype), axis) - 1
  let rest = ReduceSum(where(shifted == 0, 0, exp(shifted)), axis) + ties
  return convert(shifted - Log1p(rest), x.dtype)
}

# Normalisations

fn batch_norm(x, scale, bias, average, variance, epsilon) {
  let gain = _widen(scale) / sqrt(_widen(variance) + epsilon)
  let offset = _widen(bias) - _widen(average) * gain
  let wide = _widen(x)
  return convert(wide * convert(gain, wide.dtype) + convert(offset, wide.dtype), x.dtype)
}

fn variance_of(x, average, axes) {
  let centred = _widen(x) - average
  return ReduceMean(centred * centred, axes)
}

fn inverse_deviation(variance, epsilon) = 1 / sqrt(variance + epsilon)

fn moving_average(old, new, momentum) {
  let wide = _widen(old)
  return convert(wide * momentum + convert(new, wide.dtype) * (1 - momentum), old.dtype)
}

fn rms_norm(x, scale, axes, epsilon) {
  let wide = _widen(x)
  let normal = wide * (1 / sqrt(ReduceMean(wide * wide, axes) + epsilon))
  return convert(normal * convert(scale, wide.dtype), scale.dtype)
}

fn mean_variance_norm(x, axes, epsilon) {
  let centred = x - ReduceMean(x, axes)
  return centred / (sqrt(ReduceMean(centred * centred, axes)) + epsilon)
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

# Moves a negative index so far down that it faults, where it would count from the end.
fn not_negative(index, len) = where(index < 0, index - len, index)

# `(high * 2^32 + low) / count`, rounded down, by long division. `low` is not negative.
fn floored_mean(high, low, count) {
  let rest = floored_mod(high, count)
  return ((high - rest) / count << 32) + ((rest << 32) + low) / count
}

fn reversed(position, len) = where(position < len, len - 1 - position, position)

# Sampling. A `place` is a coordinate in pixels, and an axis ends `margin` past its outer centres.

fn unnormalize(place, len, margin) = ((place + 1) * (len - 1 + 2 * margin) - 2 * margin) / 2

fn reflect(place, len, margin) {
  let period = max(2 * (len - 1 + 2 * margin), 1)
  let phase = abs(place + margin) % period
  return min(phase, period - phase) - margin
}

fn linear_weight(distance) = 1 - abs(distance)
fn cubic_weight(distance, a = -0.75) {
  let x = abs(distance)
  return where(x <= 1, ((a + 2) * x - (a + 3)) * x * x + 1, a * (x - 1) * (x - 2) * (x - 2))
}

# Quantisation

fn dynamic_scale(x) {
  let range = max(max(x), 0) - min(min(x), 0)
  return where(range == 0, 1, range / 255)
}

fn dynamic_zero(x, scale) = quantize(-min(min(x), 0), u8, scale)

# Attention

fn soft_cap(x, cap) = cap * tanh(x / cap)

fn softmax_terms(x) {
  let top = ReduceMax(x, -1)
  return exp(x - where(top == -inf, 0, top))
}

# A row that is all masked attends to nothing.
fn normalised(x, terms) {
  let total = ReduceSum(terms, -1)
  return _widen(x) / where(total == 0, 1, total)
}

# `x` is (..., 2, pairs): the two coordinates of each pair that turns.
fn rotate(x, cosine, sine) {
  let a = _widen(x[.., .., .., 0..1])
  let b = _widen(x[.., .., .., 1..2])
  let c = _widen(cosine)
  let s = _widen(sine)
  return convert(concat((c * a - s * b, s * a + c * b), axis = 3), x.dtype)
}

# Recurrence. A layer calls its activations by their names, and these four are called only so.

fn Relu(x) = relu(x)
fn Tanh(x) = tanh(x)
fn Affine(x, alpha, beta) = alpha * x + beta
fn ScaledTanh(x, alpha, beta) = alpha * tanh(beta * x)

fn recur(hidden, weights, bias) = matmul(hidden, weights) + bias
fn gru_blend(update, new, hidden) = (1 - update) * new + update * _widen(hidden)
fn peep(sums, weights, cell) = sums + _widen(weights) * cell
fn lstm_cell(admit, forget, new, cell) = forget * cell + admit * new

# Linear attention. A head's `state` is (key size, value size), and `key` and `value` are rows.

fn delta_rule(state, key, value, rate) = rate * (value - matmul(key, state))
fn remember(state, key, value) = matmul(transpose(key, -2, -1), value, init = state)
fn recall(state, query, scale) = matmul(query, state) * scale
