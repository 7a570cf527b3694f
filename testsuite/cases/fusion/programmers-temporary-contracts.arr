# B is only copied to C.
# TEST: --snapshot asdg,explain
# TEST: --set nbin.size=1KiB --set nbout.size=1KiB --snapshot explain
input  A: f32[40, 40]
output C: f32[40, 40]
let B = A + A
C = B
