# The first feed-forward layer of sentence-transformers/all-MiniLM-L6-v2. The weights have the
# names that they have in the model's own file:
#
#   tensim run examples/minilm_ffn.arr --in model.safetensors --random 0 --out y.npz
param tokens = 128
input  x: f32[tokens, 384]
input  "encoder.layer.0.intermediate.dense.weight": f32[1536, 384]
input  "encoder.layer.0.intermediate.dense.bias":   f32[1536]
input  "encoder.layer.0.output.dense.weight":       f32[384, 1536]
input  "encoder.layer.0.output.dense.bias":         f32[384]
input  "encoder.layer.0.output.LayerNorm.weight":   f32[384]
input  "encoder.layer.0.output.LayerNorm.bias":     f32[384]
output y: f32[tokens, 384]

fn linear(x, weight, bias) = matmul(x, weight.T) + bias

let hidden = gelu(linear(x, "encoder.layer.0.intermediate.dense.weight",
                            "encoder.layer.0.intermediate.dense.bias"))
let update = linear(hidden, "encoder.layer.0.output.dense.weight",
                            "encoder.layer.0.output.dense.bias")
y = layer_norm(x + update, "encoder.layer.0.output.LayerNorm.weight",
                           "encoder.layer.0.output.LayerNorm.bias", eps = 1e-12)
