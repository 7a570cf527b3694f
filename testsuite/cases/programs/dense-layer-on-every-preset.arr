# TEST: -m typical
# TEST: -m diannao
# TEST: -m gemmini
# TEST: -m tpu-v1
# TEST: -m tensor-core
# TEST: -m tpu-v3
# TEST: -m tpu-v6e
input  x:    f16[37, 50]
input  w:    f16[50, 21]
input  bias: f32[21]
output y:    bf16[37, 21]
y = convert(max(matmul(x, w) + bias, 0), bf16)
