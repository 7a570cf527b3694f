# A three-layer perceptron that classifies a batch of images.
param batch = 512, pixels = 784, hidden = 256, classes = 10
input  x:      f16[batch, pixels]
input  w1:     f16[pixels, hidden]
input  w2:     f16[hidden, hidden]
input  w3:     f16[hidden, classes]
input  b1, b2: f32[hidden]
input  b3:     f32[classes]
output p:      f32[batch, classes]

fn dense(x, w, b) = convert(relu(matmul(x, w) + b), f16)

let h1 = dense(x, w1, b1)
let h2 = dense(h1, w2, b2)
p = softmax(matmul(h2, w3) + b3)
