layers:
  y:
    units: [matrix]
    order: [n, m]
    tile: { m: 16, n: 8, k: 24 }
