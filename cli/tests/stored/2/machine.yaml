format: 1
name: mesh-64
clock: 1 GHz
process: 7 nm
cores: 4
nbin:
  size: 512 KiB
  width: 256 B
sb:
  size: 512 KiB
  width: 256 B
nbout:
  size: 512 KiB
  width: 256 B
core:
  startup: 0
  issue: 1
  access: 2
load:
  queue: 32
  startup: 0
  latency: 0
store:
  queue: 32
  startup: 0
  latency: 0
matrix:
  rows: 32
  cols: 32
  count: 1
  dataflow: ws
  overlap: true
  conv: flat
  rate:
    f32: 0.25
    f16: 1.0
    bf16: 1.0
    e4m3: 2.0
    e5m2: 2.0
    i32: 0.25
    i16: 1.0
    i8: 2.0
    u8: 2.0
    tf32: 0.5
  scales: true
  sparsity: []
  arithmetic:
  - any
  shapes: []
  min_fold: 0
  queue: 32
  startup: 0
  latency: 0
vector:
  lanes: 64
  rate:
    div: 0.25
    pow: 0.125
    sqrt: 0.25
    exp: 0.25
    log: 0.25
    tanh: 0.25
    erf: 0.25
    sin: 0.25
    cos: 0.25
    atan: 0.25
    tensor_core: 1.0
  queue: 32
  startup: 0
  latency: 4
convert:
  lanes: 64
  queue: 32
  startup: 0
  latency: 2
noc:
  topology: mesh
  width: 128 B
  hop: 2
l2:
  size: 32 MiB
  ways: 16
  line: 256 B
  width: 4 KiB
  latency: 20
dram:
  device: hbm3
  size: 48 GiB
  channels: 32
  model: fast
  mapping: row-rank-bank-column-group-channel
  latency: 0
energy:
  instruction: 1.35
  add:
    f64: 1.8
    f32: 0.9
    f16: 0.4
    bf16: 0.28
    e4m3: 0.2
    e5m2: 0.2
    i64: 0.2
    i32: 0.1
    i16: 0.05
    i8: 0.03
    u8: 0.03
    bool: 0.03
    i4: 0.015
    u4: 0.015
    e2m1: 0.1
    e2m3: 0.15
    e3m2: 0.15
    e8m0: 0.03
    u2: 0.008
  multiply:
    f64: 13.0
    f32: 3.7
    f16: 1.1
    bf16: 0.68
    e4m3: 0.3
    e5m2: 0.3
    i64: 12.0
    i32: 3.1
    i16: 0.8
    i8: 0.2
    u8: 0.2
    bool: 0.03
    i4: 0.05
    u4: 0.05
    e2m1: 0.075
    e2m3: 0.2
    e3m2: 0.17
    e8m0: 0.03
    u2: 0.013
  sram: 1.25
  bank: 256 KiB
  wire: 0.8
  hop: 0.34
  dram:
    ddr4-3200: 162.5
    lpddr4: 64.0
    hbm2: 43.75
    ddr5: 137.0
    lpddr5: 48.0
    hbm2e: 43.75
    hbm3: 32.4
    ideal: 162.5
area:
  core: 310000.0
  pe: 3570.0
  mac:
    f64: 120600.0
    f32: 23600.0
    f16: 4460.0
    bf16: 3000.0
    e4m3: 1100.0
    e5m2: 1100.0
    i64: 32700.0
    i32: 8350.0
    i16: 2350.0
    i8: 850.0
    u8: 850.0
    bool: 360.0
    i4: 475.0
    u4: 475.0
    e2m1: 550.0
    e2m3: 900.0
    e3m2: 850.0
    e8m0: 400.0
    u2: 380.0
  vector: 32000.0
  convert: 5000.0
  sram: 10000.0
  port: 120.0
  link: 6000.0
  dram:
    ddr4-3200: 4780000.0
    lpddr4: 4780000.0
    hbm2: 2020000.0
    ddr5: 2390000.0
    lpddr5: 1195000.0
    hbm2e: 2020000.0
    hbm3: 1010000.0
    ideal: 39500.0
leakage:
  logic: 32.0
  sram: 47.0
  dram: 155.0
