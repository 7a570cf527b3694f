# An L40S, as the tile search sees it for `--emit cuda --arch sm_89`
#
# A core is one thread block on an SM, and its three scratchpads share that block's shared memory.
# They leave some of it for padding rows. The figures are from memory, and unverified: they only
# steer the search, and no time on this machine has been compared with a GPU's.
name: sm_89
clock: 2.52 GHz
cores: 142
nbin:  { size: 24 KiB, width: 128 B }
sb:    { size: 24 KiB, width: 128 B }
nbout: { size: 38 KiB, width: 1 KiB }   # sums stay in registers while k ascends
matrix:
  rows: 32
  cols: 32
  dataflow: os
  rate: { e4m3: 1, e5m2: 1, f16: 0.5, bf16: 0.5, tf32: 0.25 }
  scales: false
  arithmetic: [ampere, ada]
  shapes: [{ m: 16, n: 8, k: 16 }]
  startup: 30                            # a barrier
vector:  { lanes: 32, startup: 30, rate: { tensor_core: 0.01 } }
convert: { lanes: 32, startup: 30 }
noc:  { topology: crossbar, width: 64 B }
l2:   { size: 96 MiB, ways: 16, line: 128 B, width: 4 KiB, latency: 200 }
dram: { device: ideal, bandwidth: 864 GB/s, latency: 300, size: 1024 GiB }
