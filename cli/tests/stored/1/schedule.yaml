format: 1
layers:
  y:
    units: [vector]
    order: [m, n]
    tile: { m: 3, n: 4, k: 8 }  # of 6, 4, 8
