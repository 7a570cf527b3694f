# The vector is (-1,0), so rows must run backwards.
# TEST: --snapshot asdg,explain
# TEST: --set nbin.size=1KiB --set nbout.size=1KiB --snapshot explain
input  B: f32[42, 42]
output A: f32[42, 42]
output C: f32[42, 42]
[1..41, 1..41] A = B
[1..41, 1..41] C = A@(1, 0)
