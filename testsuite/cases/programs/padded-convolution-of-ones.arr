# Each output counts the taps that fall inside the image: 4 6 4, 6 9 6, 4 6 4.
var    x: f32[1, 1, 3, 3]
var    w: f32[1, 1, 3, 3]
output y: f32[1, 1, 3, 3]
x = 1
w = 1
y = conv(x, w, pad = 1)
