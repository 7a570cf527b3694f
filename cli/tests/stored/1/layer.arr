# TEST: -m machine.yaml
input  x: f32[6, 8]
input  w: f32[8, 4]
output y: f32[6, 4]

y = max(matmul(x, w) + convert(arange(4), f32), 0)
