# The naive translation of one statement, with a temporary for the product.
# TEST: --snapshot asdg,explain
# TEST: --set nbin.size=1KiB --set nbout.size=1KiB --snapshot explain
input  B: f32[42, 42]
input  C: f32[42, 42]
input  D: f32[42, 42]
output A: f32[42, 42]
var tmp: f32[42, 42]
[1..41, 1..41] tmp = C@(0, 1) * D@(-1, 0)
[1..41, 1..41] A = B + tmp
