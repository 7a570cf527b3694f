# TEST: --skip
input  q, k, v: f32[2, 24, 8]
output y:       f16[2, 24, 8]
y = convert(attention(q, k, v, causal = true), f16)
