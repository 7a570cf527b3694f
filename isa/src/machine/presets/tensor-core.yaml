# One of a V100's 80 SMs: Tensor Cores that take only some shapes, beside ordinary lanes
#
# The 112 TFLOP/s and the shapes are from Zhuang et al., "A tensor intermediate representation for
# machine learning systems" (2022); the clock is the one at which 80 x 512 MACs give that peak.
# Lines marked "unverified" are from memory or are guesses. No cache is modelled.
name: tensor-core
clock: 1.37 GHz
process: 12 nm                          # unverified
nbin:  { size: 64 KiB, width: 128 B }   # unverified: half of shared memory and L1
sb:    { size: 64 KiB, width: 128 B }   # unverified: the other half
nbout: { size: 256 KiB, width: 1 KiB }  # unverified: the register file
matrix:
  rows: 16                              # unverified: eight cores of 64 MACs, as one array
  cols: 8
  dataflow: os
  rate: { f16: 4 }
  scales: false
  shapes: [{ m: 16, n: 16, k: 16 }, { m: 32, n: 8, k: 16 }, { m: 8, n: 32, k: 16 }]
vector:  { lanes: 128 }                 # unverified: a quarter of the Tensor Cores' rate in f16
convert: { lanes: 64 }                  # unverified
dram: { device: ideal, bandwidth: 11.25 GB/s, latency: 400, size: 16 GiB }   # unverified: 1/80 of 900 GB/s
energy: { dram: { ideal: 43.75 } }      # HBM2
