# 1 and 2 can share loops (1,2), and 1 and 3 loops (-2,-1), but no nest suits all three.
# TEST: --snapshot asdg,explain
# TEST: --set nbin.size=1KiB --set nbout.size=1KiB --snapshot explain
output A: f32[42, 42]
output B: f32[42, 42]
output C: f32[42, 42]
[1..41, 1..41] A = B@(-1, 0) + 1
[1..41, 1..41] C = A@(0, -1)
[1..41, 1..41] B = A@(-1, 1)
