# matmul.arr with narrow factors. A block of 0 means no scales, and f16 has none.
param n = 2048, left = e2m1, right = e2m1, scales = e8m0, block = 32, sums = f32
input  a: left[n, n]
input  b: right[n, n]
output c: sums[n, n]

if block == 0 {
  c = matmul(a, b)
} else if left == f16 {
  input b_scale: scales[n // block, n]
  c = matmul(a, b, b_scale = b_scale, block = block)
} else {
  input a_scale: scales[n, n // block]
  input b_scale: scales[n // block, n]
  c = matmul(a, b, a_scale = a_scale, b_scale = b_scale, block = block)
}
