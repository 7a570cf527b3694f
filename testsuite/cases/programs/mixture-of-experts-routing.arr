# Each token chooses two experts, and gets a slot in the queue of each.
param tokens = 12, experts = 5
input  scores: f32[tokens, experts]
output load:   i32[experts]
output gates:  f32[tokens, experts]
output slots:  i32[tokens, 2]

let best, chosen = topk(scores, 2)
let token = reshape(arange(tokens), (-1, 1))
load[chosen] += 1
gates[token, chosen] = softmax(best)
slots = cumsum(gates > 0, axis = 0)[token, chosen] - 1
