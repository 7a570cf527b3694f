# Multi-head self-attention, with its four projections.
param tokens = 256, heads = 4, width = 64, causal = false
param model = heads * width
input  x:              f16[tokens, model]
input  wq, wk, wv, wo: f16[model, model]
output y:              f32[tokens, model]

fn project(w) {
  let all = convert(matmul(x, w), f16)
  return transpose(reshape(all, (tokens, heads, width)), 0, 1)
}

let q = project(wq)
let k = project(wk)
let v = project(wv)
let mixed = attention(q, k, v, causal = causal)
y = matmul(reshape(transpose(mixed, 0, 1), (tokens, model)), wo)
