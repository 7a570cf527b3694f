# A transformer's "add and normalise".
param tokens = 1024, width = 768
input  x, update:    bf16[tokens, width]
input  weight, bias: f32[width]
output y:            bf16[tokens, width]

y = layer_norm(x + update, weight, bias)
