format: 1
name: typical
clock: 1 GHz
nbin:
  size: 256 KiB
  width: 256 B
sb:
  size: 256 KiB
  width: 256 B
nbout:
  size: 256 KiB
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
  dataflow: ws
  overlap: true
  conv: flat
  rate:
    f64: 0.0625
    f32: 0.25
    f16: 1.0
    bf16: 1.0
    e4m3: 2.0
    e5m2: 2.0
    i32: 0.25
    i16: 1.0
    i8: 2.0
    u8: 2.0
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
  queue: 32
  startup: 0
  latency: 4
convert:
  lanes: 64
  queue: 32
  startup: 0
  latency: 2
dram:
  device: ddr4-3200
  size: 64 GiB
  channels: 2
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
  sram: 1.25
  dram:
    ddr4-3200: 162.5
    lpddr4: 162.5
    hbm2: 43.75
    ideal: 162.5
