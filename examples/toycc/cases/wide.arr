input  x: i8[16, 384]
input  w: i8[384, 384]
output y: i32[16, 384]

y = matmul(x, w)
