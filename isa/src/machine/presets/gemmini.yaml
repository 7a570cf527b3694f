# Gemmini's default build: a 16 x 16 weight-stationary int8 array behind a 128-bit DMA
#
# After Genc et al., "Gemmini" (DAC 2021). Its one 256 KiB scratchpad is split between NBin and SB.
# Lines marked "fitted" were chosen to match RTL cycle counts from UC Berkeley's DOSA project, and
# those marked "unverified" are guesses.
name: gemmini
clock: 1 GHz                            # unverified
nbin:  { size: 128 KiB, width: 16 B }
sb:    { size: 128 KiB, width: 16 B }
nbout: { size: 64 KiB, width: 64 B }
load:  { queue: 8 }
store: { queue: 4 }
matrix:
  rows: 16
  cols: 16
  dataflow: ws
  conv: per-tap
  rate: { i8: 1 }
  scales: false
  min_fold: 9                           # fitted: one step of up to 16 output positions
  queue: 16
vector:  { lanes: 16 }                  # unverified: scaling and ReLU on the way out
convert: { lanes: 16 }                  # unverified
dram:
  device: ideal
  bandwidth: 10.5 B/cycle               # fitted: what the DMA sustains on hits, of its 16
  latency: 0
  caches:                               # shapes unverified: the SoC's L2, FireSim's LLC; misses fitted
  - { size: 512 KiB, ways: 8, line: 64 B, read_miss: 3, write_miss: 27 }
  - { size: 4 MiB, ways: 8, line: 64 B, read_miss: 13, write_miss: 13 }
area: { dram: { ideal: 0 } }            # the memory controller is the SoC's
