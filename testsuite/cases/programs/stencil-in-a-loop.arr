# TEST: -D n=5
# TEST: -D n=40 --set nbin.size=2KiB --set nbout.size=2KiB
param n = 8
input  a: f32[n, n]
output b: f32[n, n]
b = a
for t in 0..3 {
  [1..n-1, 1..n-1] b = 0.25 * (b@(-1, 0) + b@(1, 0) + b@(0, -1) + b@(0, 1))
}
