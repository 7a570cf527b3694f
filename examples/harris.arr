# An image pipeline: grey levels, Sobel gradients, and Harris's corner response.
param h = 480, w = 640, k = 0.04, threshold = 0.01
input  image:   u8[3, h, w]
output corners: bool[h, w]

var ixx, ixy, iyy: f32[h, w]

fn level(c) = convert(image[c], f32, scale = 1 / 255)
fn row(u) = u@(0, -1) + u + u@(0, 1)
fn box(u) = row(u)@(-1, 0) + row(u) + row(u)@(1, 0)

let g = 0.299 * level(0) + 0.587 * level(1) + 0.114 * level(2)

[1..h-1, 1..w-1] {
  let ix = (g@(-1, 1) - g@(-1, -1) + 2 * (g@(0, 1) - g@(0, -1)) + g@(1, 1) - g@(1, -1)) * 0.125
  let iy = (g@(1, -1) - g@(-1, -1) + 2 * (g@(1, 0) - g@(-1, 0)) + g@(1, 1) - g@(-1, 1)) * 0.125
  ixx = ix * ix
  ixy = ix * iy
  iyy = iy * iy
}

[2..h-2, 2..w-2] {
  let sxx = box(ixx)
  let sxy = box(ixy)
  let syy = box(iyy)
  let trace = sxx + syy
  corners = sxx * syy - sxy * sxy - k * trace * trace > threshold
}
