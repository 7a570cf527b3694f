input x: f16[256, 64]
input w: f16[64, 256]
output y: f32[256, 256] = max(matmul(x, w), 0)
