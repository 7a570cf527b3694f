# Relaxes a curved mesh, in the manner of SPEC's Tomcatv: find each point's residual, solve a
# tridiagonal system down every column, and correct.
param n = 257, steps = 2
input  x0, y0: f32[n, n]   # how far each point starts from a regular grid
output x, y:   f32[n, n]
output worst:  f32[steps]

region inner = [1..n-1, 1..n-1]
var aa, dd, rx, ry: f32[n, n]

fn across(u) = u@(0, 1) - u@(0, -1)
fn down(u) = u@(1, 0) - u@(-1, 0)

fn residual(u, a, b, c) {
  let along = u@(0, 1) - 2 * u + u@(0, -1)
  let between = u@(1, 0) - 2 * u + u@(-1, 0)
  let twist = u@(1, 1) - u@(1, -1) - u@(-1, 1) + u@(-1, -1)
  return a * along + b * between - c * twist
}

x = arange(n, f32) + 0.1 * x0
y = reshape(arange(n, f32), (n, 1)) + 0.1 * y0

for t in 0..steps {
  [inner] {
    let xx = across(x)
    let yx = across(y)
    let xy = down(x)
    let yy = down(y)
    let a = 0.25 * (xy * xy + yy * yy)
    let b = 0.25 * (xx * xx + yx * yx)
    let c = 0.125 * (xx * xy + yx * yy)
    aa = -b
    dd = 2 * (b + a / 0.98)
    rx = residual(x, a, b, c)
    ry = residual(y, a, b, c)
  }
  worst[t] = max(max(abs(rx), abs(ry)))

  for i in 2..n-1 {
    [i, 1..n-1] {
      let r = aa / dd@(-1, 0)
      dd -= r * aa@(-1, 0)
      rx -= r * rx@(-1, 0)
      ry -= r * ry@(-1, 0)
    }
  }
  for i in 2..n {
    [n-i, 1..n-1] {
      rx = (rx - aa * rx@(1, 0)) / dd
      ry = (ry - aa * ry@(1, 0)) / dd
    }
  }
  [inner] x += rx
  [inner] y += ry
}
