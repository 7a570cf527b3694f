input  x: f32[3, 5]
output y: f32[3, 5]
y = softmax(x)
