# Maxwell's equations in two dimensions on a Yee grid, with a lossy medium and a sine source.
param n = 384, steps = 10, courant = 0.5
input  start:      f32[n, n]
input  medium:     f32[n, n]
output ez, hx, hy: f32[n, n]

let loss = 0.01 * abs(medium)
let keep = (1 - loss) / (1 + loss)
let gain = courant / (1 + loss)

ez = start
for t in 0..steps {
  [0..n-1, 0..n-1] {
    let dy = ez@(1, 0) - ez
    let dx = ez@(0, 1) - ez
    hx -= courant * dy
    hy += courant * dx
  }
  [1..n-1, 1..n-1] {
    let curl = (hy - hy@(0, -1)) - (hx - hx@(-1, 0))
    ez = keep * ez + gain * curl
  }
  ez[n // 2, n // 2] += sin(2 * pi * t / 20)
}
