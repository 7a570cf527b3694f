# TEST: --error matmul
input  x: f16[2, 3]
input  w: f16[4, 2]
output y: f32[2, 2]
y = matmul(x, w)
