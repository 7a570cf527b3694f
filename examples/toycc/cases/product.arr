# TEST: --filecheck asm
# TEST: -D m=1000
param m = 64, k = 32, n = 32
input  x: i8[m, k]
input  w: i8[k, n]
output y: i32[m, n]

y = matmul(x, w)

# The weights are loaded once.
# CHECK:     loadv.sb.dram [[W:t[0-9]+]],
# CHECK:     gemm {{.*}}, [[W]]
# CHECK-NOT: loadv.sb
