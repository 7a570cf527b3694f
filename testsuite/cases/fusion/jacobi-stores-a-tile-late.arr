# No loop order suits reads from both sides, so each tile is stored after the next is loaded.
# TEST: --snapshot asdg,explain
# TEST: --set nbin.size=1KiB --set nbout.size=1KiB --snapshot explain
input  first: f32[400, 20]
output b: f32[400, 20]
b = first
for t in 0..2 {
  [1..399, 1..19] b = b@(-1, 0) + b@(1, 0) + b@(0, -1) + b@(0, 1)
}
