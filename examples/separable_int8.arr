# A quantised depthwise-separable convolution, as in MobileNet, with a scale for each channel.
param c = 32, k = 64, size = 112
input  x:           i8[1, c, size, size]
input  depthwise:   i8[c, 1, 3, 3]
input  pointwise:   i8[k, c, 1, 1]
input  depth_scale: f32[c]
input  point_scale: f32[k]
output y:           i8[1, k, size // 2, size // 2]

# Real values are in units of 6 / 127, so that saturation is ReLU6's upper limit.
fn requantize(sums, scale) = quantize(relu(dequantize(sums, scale, axis = 1)), i8, 6 / 127)

let spatial = requantize(conv(x, depthwise, pad = 1, groups = c), depth_scale * 2 ** -12)
y = maxpool(requantize(conv(spatial, pointwise), point_scale * 2 ** -12), 2)
