# An H100, as the tile search sees it for `--emit cuda --arch sm_90`
#
# A core is one thread block on an SM, and its three scratchpads share that block's shared memory.
# They leave some of it for padding rows. The figures are from memory, and unverified: they only
# steer the search, and no time on this machine has been compared with a GPU's.
name: sm_90
clock: 1.75 GHz
cores: 132
nbin:  { size: 36 KiB, width: 128 B }
sb:    { size: 48 KiB, width: 128 B }
nbout: { size: 130 KiB, width: 1 KiB }   # sums stay in registers while k ascends
matrix:
  rows: 32
  cols: 32
  dataflow: os
  rate: { f16: 2, bf16: 2, tf32: 1 }
  scales: false
  arithmetic: [hopper]
  shapes: [{ m: 16, n: 8, k: 16 }]
  startup: 30                            # a barrier
vector:  { lanes: 32, startup: 30, rate: { tensor_core: 0.01 } }
convert: { lanes: 32, startup: 30 }
noc:  { topology: crossbar, width: 64 B }
l2:   { size: 50 MiB, ways: 16, line: 128 B, width: 4 KiB, latency: 200 }
dram: { device: ideal, bandwidth: 3350 GB/s, latency: 300, size: 1024 GiB }
