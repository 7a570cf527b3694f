# TEST: --set nbin.size=1KiB --set sb.size=1KiB --set nbout.size=1KiB
# TEST: --set nbin.size=1KiB --set sb.size=1KiB --set nbout.size=1KiB -O0
input  x: i8[45, 67]
input  w: i8[67, 35]
output y: i32[45, 35]
y = matmul(x, w)
