param n = 2048
input  a: f16[n, n]
input  b: f16[n, n]
output c: f32[n, n]

c = matmul(a, b)
