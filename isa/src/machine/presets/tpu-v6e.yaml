# Google's TPU v6e: four 256 x 256 arrays and a unified scratchpad of 128 MiB
#
# The clock, the arrays, the four vector units and both sizes are NeuSim's (configs/chips/tpuv6e.json).
# The rates and a vector unit's 8 x 128 lanes follow from JAX (jax/_src/tpu_info.py), which gives the
# same peak for two arrays. Lines marked "fitted" were chosen to match the times of bf16 matmuls that
# PyTorchSim publishes, and those marked "unverified" are guesses. SparseCores are not modelled.
name: tpu-v6e
clock: 1.75 GHz
process: 5 nm                           # unverified
nbin:  { size: 128 MiB, width: 32 KiB } # unverified: a width that keeps the arrays busy
sb:    null
nbout: null
core:  { startup: 3500 }                # fitted: launching a kernel
matrix:
  rows: 256
  cols: 256
  count: 4
  dataflow: ws
  overlap: false                        # fitted: each fold pays for filling and draining its array
  rate: { bf16: 1, e4m3: 1, e5m2: 1, i8: 2, u8: 2, i4: 4, u4: 4,
          f32: 0.25 }                   # unverified: f32
  scales: false
vector:  { lanes: 4096 }
convert: { lanes: 1024 }                # fitted: a register of 8 x 128 a cycle
dram:
  device: ideal
  size: 32 GiB
  bandwidth: 1450 GB/s                  # fitted: what HBM sustains, of its 1,640
energy: { dram: { ideal: 32.4 } }       # unverified: as `hbm3`
