# One of a TPUv3's two cores: two 128 x 128 arrays and a unified scratchpad of 16 MiB
#
# The clock, the arrays and the scratchpad's size are those of PyTorchSim's model of one core
# (configs/systolic_ws_128x128_c1_simple_noc_tpuv3.yml). HBM's size and bandwidth are a core's half
# of the chip's in JAX (jax/_src/tpu_info.py). Lines marked "fitted" were chosen to match the cycle
# counts that PyTorchSim publishes, and those marked "unverified" are guesses.
name: tpu-v3
clock: 940 MHz
process: 16 nm                          # unverified
nbin:  { size: 16 MiB, width: 4 KiB }   # unverified: a width that keeps the arrays busy
sb:    null
nbout: null
core:  { startup: 500 }                 # fitted: launching a kernel
matrix:
  rows: 128
  cols: 128
  count: 2
  dataflow: ws
  conv: per-tap                         # fitted
  rate: { bf16: 1, f32: 1 }             # f32 as in PyTorchSim; here its products are not rounded to bf16
  scales: false
vector:
  lanes: 128                            # fitted: what the measured kernels sustain, of 8 x 128
  rate: { div: 1, exp: 1 }              # fitted
convert: { lanes: 1024 }                # unverified: a register of 8 x 128 a cycle
dram: { device: ideal, bandwidth: 412.5 GB/s, latency: 200, size: 16 GiB }   # unverified: latency
energy: { dram: { ideal: 43.75 } }      # HBM2
