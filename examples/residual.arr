# A ResNet basic block: two 3 × 3 convolutions, each with a folded batch norm, and a shortcut.
param n = 1, c = 64, size = 56
input  x:              f16[n, c, size, size]
input  w1, w2:         f16[c, c, 3, 3]
input  scale1, shift1: f32[c, 1, 1]
input  scale2, shift2: f32[c, 1, 1]
output y:              f16[n, c, size, size]

let inner = convert(relu(conv(x, w1, pad = 1) * scale1 + shift1), f16)
let outer = conv(inner, w2, pad = 1) * scale2 + shift2
y = convert(relu(outer + convert(x, f32)), f16)
