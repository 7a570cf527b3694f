# The second statement reads what the first writes.
# TEST: --snapshot asdg,explain
# TEST: --set nbin.size=1KiB --set nbout.size=1KiB --snapshot explain
input  B: f32[400]
output A: f32[400]
output C: f32[400]
A = B
C = A
