format: 1
layers:
  y:
    units: [vector]
    order: [b, m, n]
    tile: { b: 2, m: 16, n: 24, k: 8 }  # of 2, 24, 24, 8
  y#2:
    order: [i, j, k]
    tile: { i: 2, j: 24, k: 24 }  # of 2, 24, 24
  y#3:
    order: [i, j]
    tile: { i: 24, j: 24 }  # of 24, 24
  y#4:
    order: [i, j, k]
    tile: { i: 1, j: 24, k: 24 }  # of 2, 24, 24
  y#5:
    order: [i, j]
    tile: { i: 2, j: 24, r: 24 }  # of 2, 24, 24
  y#6:
    order: [i, j, k]
    tile: { i: 1, j: 24, k: 24 }  # of 2, 24, 24
  y#7:
    order: [i, j]
    tile: { i: 2, j: 24, r: 24 }  # of 2, 24, 24
  y#8:
    order: [i, j, k]
    tile: { i: 1, j: 24, k: 24 }  # of 2, 24, 24
  y#9:
    units: [vector]
    order: [b, m, n]
    tile: { b: 2, m: 16, n: 8, k: 24 }  # of 2, 24, 8, 24
  y#10:
    order: [i, j, k]
    tile: { i: 2, j: 24, k: 8 }  # of 2, 24, 8
