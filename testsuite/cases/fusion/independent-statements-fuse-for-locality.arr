# No dependence joins these, but both read A.
# TEST: --snapshot asdg,explain
# TEST: --set nbin.size=1KiB --set nbout.size=1KiB --snapshot explain
input  A: f32[40, 40]
output B: f32[40, 40]
output C: f32[40, 40]
B = A + A
C = A * A
