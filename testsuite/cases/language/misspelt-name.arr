# TEST: --error bais
input  bias: f32[4]
output y:    f32[4]
y = bais + 1
