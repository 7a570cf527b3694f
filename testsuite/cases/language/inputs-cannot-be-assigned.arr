# TEST: --error assigned
input  a: f32[2]
output b: f32[2]
a = b
