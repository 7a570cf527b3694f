# A dense layer whose columns have uneven scales, as trained weights do.
#   tensim tune examples/uneven.arr --max-error 1e-4 -o plan.json
param m = 1024, k = 1024, n = 512, spread = 1.5
input  x: f32[m, k]
input  w: f32[k, n]
output y: f32[m, n]

# Log-normal scales in no order, by the Box-Muller transform of two scrambled sequences.
fn scrambled(j, step) = ((j * j * step + j) % 1009 + 0.5) / 1009

let j = arange(n, f32)
let normal = sqrt(-2 * log(scrambled(j, 37))) * cos(2 * pi * scrambled(j, 59))
y = matmul(x, w * exp(spread * normal))
