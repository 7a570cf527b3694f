# TEST: -D row=3 --error row
param rows = 2
output y: f32[rows]
y = 1
