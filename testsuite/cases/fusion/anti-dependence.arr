# The last statement overwrites what the one before reads.
# TEST: --snapshot asdg,explain
# TEST: --set nbin.size=1KiB --set nbout.size=1KiB --snapshot explain
input  C: f32[400]
output A: f32[400]
output B: f32[400]
for once in 0..1 { A = -C }
B = A
A = C
