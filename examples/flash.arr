# What flash.tasm computes.
param N = 1024, D = 64, SCALE = 0.125
input  q, k, v: f16[N, D]
output o: f32[N, D]

o = matmul(softmax(matmul(q, k.T) * SCALE), convert(v, f32))
