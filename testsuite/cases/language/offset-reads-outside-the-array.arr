# TEST: --error outside
input  a: f32[8]
output b: f32[8]
[0..8] b = a@(1)
