# TEST: --snapshot explain
# Each temporary must be stored, for a reason of its own.
input  a: f32[600, 600]
output y, z: f32[600, 600]

let scale = a * 2
for i in 0..3 { y += a / scale }

var border: f32[600, 600]
border[1..] = a[1..] * 3
z = border + a
