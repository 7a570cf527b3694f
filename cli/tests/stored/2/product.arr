input  x: i8[2, 3]
input  w: i8[3, 2]
output y: i32[2, 2]

y = matmul(x, w)
