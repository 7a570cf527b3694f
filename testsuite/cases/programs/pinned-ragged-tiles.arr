# TEST: --schedule pinned-ragged-tiles.yaml --snapshot schedule
input  x: f16[37, 50]
input  w: f16[50, 21]
output y: f32[37, 21]
y = matmul(x, w)
