# TEST: --error f16
input  a: f16[4]
input  b: f32[4]
output y: f32[4]
y = a + b
