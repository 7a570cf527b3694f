format: 2
layers:
  y:
    units: [matrix]
    order: [n, m]
    tile: { m: 26, n: 128, k: 64 }  # of 256, 256, 64
    cores: { m: 2, n: 2 }
