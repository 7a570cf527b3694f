# What fuzzed machines, plans and schedules are tried on
input  x: f32[1, 3, 6, 5]
input  k: f32[4, 3, 3, 3]
input  w: f32[30, 7]
output y: f32[4, 7]

let z = max(conv(x, k, pad = 1), 0)
y = matmul(reshape(z, (4, 30)), w)
