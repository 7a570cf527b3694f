# Google's first TPU: a 256 x 256 weight-stationary int8 array with 28 MiB on chip
#
# After Jouppi et al., "In-datacenter performance analysis of a tensor processing unit" (ISCA 2017).
# The array, the clock, the three sizes and the bandwidth are its published figures. Lines marked
# "unverified" are from memory or are guesses. Here activations share DRAM with the weights; the
# chip takes them over PCIe.
name: tpu-v1
clock: 700 MHz
process: 28 nm                          # unverified
nbin:  { size: 24 MiB, width: 256 B }   # the unified buffer; widths follow from the array
sb:    { size: 256 KiB, width: 256 B }  # the weight FIFO
nbout: { size: 4 MiB, width: 1 KiB }    # the accumulators
matrix:
  rows: 256
  cols: 256
  dataflow: ws
  rate: { i8: 1, u8: 1, i16: 0.25 }     # unverified: i16
  scales: false
  min_fold: 256                         # unverified: weights shift in a row a cycle
vector:  { lanes: 256 }                 # unverified
convert: { lanes: 256 }                 # unverified
dram: { device: ideal, bandwidth: 34 GB/s, latency: 50, size: 8 GiB }   # unverified: latency, size
area: { dram: { ideal: 281000 } }       # unverified: two channels of DDR3, as large as DDR4's
