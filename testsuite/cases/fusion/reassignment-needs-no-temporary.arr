# Each update gets a temporary and loses it again; the second must run backwards.
# TEST: --snapshot asdg,explain
# TEST: --set nbin.size=1KiB --set nbout.size=1KiB --snapshot explain
input  first: f32[42, 42]
output A: f32[42, 42]
A = first
for once in 0..1 {
  [1..41, 1..41] A = A + A
}
for once in 0..1 {
  [1..41, 1..41] A = A@(-1, 0) + A@(-1, 0)
}
