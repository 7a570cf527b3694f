# TEST: --error 'never closed'
output y: f32[2]
y = max(y, 0
