# DianNao: 16 adder trees of 16 multipliers, 16-bit fixed point, and 2 KiB buffers
#
# After Chen et al., "DianNao" (ASPLOS 2014). The array, the clock and the process are its
# published figures. Lines marked "unverified" are from memory or are guesses.
name: diannao
clock: 980 MHz
process: 65 nm
nbin:  { size: 2 KiB, width: 32 B }     # unverified
sb:    { size: 32 KiB, width: 512 B }   # unverified
nbout: { size: 2 KiB, width: 32 B }     # unverified
matrix:
  rows: 16
  cols: 16
  dataflow: tree
  rate: { i16: 1, i8: 1, u8: 1 }
  scales: false
  latency: 4                            # unverified: 8 pipeline stages, 4 of them the tree's
vector:  { lanes: 16 }                  # unverified
convert: { lanes: 16 }                  # unverified
dram: { device: ideal, bandwidth: 250 GB/s, latency: 50 }   # unverified
area: { dram: { ideal: 0 } }            # unverified: its layout has no memory controller
