# NVDLA's largest configuration: 2,048 int8 MACs and a convolution buffer of 512 KiB
#
# After NVIDIA's "NVDLA primer" and its `nv_large.spec`, which give the array, the buffer, the lanes,
# the memory interface, the clock and the process. Lines marked "unverified" are from memory or are
# guesses. `typical`'s coefficients of area are fitted to this machine at the primer's seven sizes.
name: nvdla
clock: 1 GHz
process: 16 nm
nbin:  { size: 512 KiB, width: 128 B }  # for features and weights alike; width unverified
sb:    null
nbout: { size: 32 KiB, width: 128 B }   # unverified: the accumulators
matrix:
  rows: 64
  cols: 32
  dataflow: ws                          # unverified: adder trees that keep their weights
  conv: per-tap                         # unverified
  rate: { i8: 1, i16: 0.5, f16: 0.5 }   # unverified: i16 and f16
  scales: false
vector:  { lanes: 16 }
convert: { lanes: 16 }                  # unverified
dram: { device: ideal, bandwidth: 20 GB/s, width: 32 B, latency: 100 }   # unverified: latency
area: { dram: { ideal: 0 } }            # a block of a larger chip, whose memory controller it uses
