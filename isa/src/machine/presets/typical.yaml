# A DianNao-style accelerator with a 32 x 32 systolic array and two channels of DDR4
#
# The structure is the "typical accelerator" of Zhuang et al., "A tensor intermediate representation
# for machine learning systems" (2022). The figures are round ones of our own: it models no chip.
# Every other machine takes the keys that it leaves out from here.
name: typical
clock: 1 GHz
process: 45 nm
cores: 1
nbin:  { size: 256 KiB, width: 256 B }
sb:    { size: 256 KiB, width: 256 B }
nbout: { size: 256 KiB, width: 256 B }
core:  { startup: 0, issue: 1, access: 2 }
load:  { queue: 32, startup: 0, latency: 0 }
store: { queue: 32, startup: 0, latency: 0 }
matrix:
  rows: 32
  cols: 32
  count: 1
  dataflow: ws
  overlap: true
  conv: flat
  rate: { i8: 2, u8: 2, e4m3: 2, e5m2: 2, i16: 1, f16: 1, bf16: 1,
          tf32: 0.5, i32: 0.25, f32: 0.25, f64: 0.0625 }
  scales: true
  sparsity: []
  arithmetic: [any]
  min_fold: 0
  queue: 32
  startup: 0
  latency: 0
vector:
  lanes: 64
  rate: { div: 0.25, sqrt: 0.25, exp: 0.25, log: 0.25, tanh: 0.25, erf: 0.25,
          sin: 0.25, cos: 0.25, atan: 0.25, pow: 0.125, tensor_core: 1 }
  queue: 32
  startup: 0
  latency: 4
convert: { lanes: 64, queue: 32, startup: 0, latency: 2 }
dram: { device: ddr4-3200, channels: 2, size: 64 GiB }

# Picojoules at 45 nm, from Jouppi et al., "Ten lessons from three generations shaped Google's
# TPUv4i" (ISCA 2021), Table 2, after Horowitz. Only the first line of each table is in that
# source: the others are scaled from it by us, and unverified.
energy:
  instruction: 1.35   # a 32-bit addition, and one byte of a small SRAM; unverified
  add:      { i8: 0.03, i32: 0.1, f16: 0.4, f32: 0.9,
              u8: 0.03, bool: 0.03, i16: 0.05, i64: 0.2, e4m3: 0.2, e5m2: 0.2, bf16: 0.28, f64: 1.8,
              i4: 0.015, u4: 0.015, u2: 0.008, e2m1: 0.1, e2m3: 0.15, e3m2: 0.15, e8m0: 0.03 }
  multiply: { i8: 0.2, i32: 3.1, f16: 1.1, f32: 3.7,
              u8: 0.2, bool: 0.03, i16: 0.8, i64: 12, e4m3: 0.3, e5m2: 0.3, bf16: 0.68, f64: 13,
              i4: 0.05, u4: 0.05, u2: 0.013, e2m1: 0.075, e2m3: 0.2, e3m2: 0.17, e8m0: 0.03 }
  sram: 1.25
  bank: 256 KiB       # unverified
  wire: 0.8           # unverified
  hop: 0.34           # FlooNoC's 0.15 at 12 nm (Fischer et al., 2025)
  dram:     { ddr4-3200: 162.5, hbm2: 43.75,
              lpddr4: 64, hbm3: 32.4,                               # Accelergy's hwcomponents
              ddr5: 137, lpddr5: 48, hbm2e: 43.75, ideal: 162.5 }   # unverified

# Square micrometres at 45 nm. What is "fitted" brings `nvdla` to the areas in NVDLA's primer.
# Figures of LLMCompass (Zhang et al., ISCA 2024) are scaled from 7 nm, and those of Aladdin (Shao
# et al., ISCA 2014) from 40 nm.
area:
  core: 310000        # fitted
  pe: 3570            # fitted
  mac: { f16: 4460, f32: 23600, f64: 120600,                   # LLMCompass
         i8: 850, u8: 850, i16: 2350, i32: 8350, i64: 32700,   # Aladdin's multiplier and adder
         bf16: 3000, e4m3: 1100, e5m2: 1100, e2m3: 900, e3m2: 850, e2m1: 550,   # unverified
         e8m0: 400, i4: 475, u4: 475, u2: 380, bool: 360 }                      # unverified
  vector: 32000       # a MAC in f32 and one in i32
  convert: 5000       # unverified
  sram: 10000         # fitted
  port: 120           # unverified: a register for each bit in each direction
  link: 6000          # unverified
  dram: { ddr5: 2390000, hbm2e: 2020000,                       # LLMCompass, not scaled
          ddr4-3200: 4780000, lpddr4: 4780000, lpddr5: 1195000,   # unverified: as DDR5 for each pin
          hbm2: 2020000, hbm3: 1010000,                        # unverified: as HBM2E for each pin
          ideal: 39500 }                                       # as HBM2E for each GB/s

# Milliwatts for each square millimetre at 45 nm. They give the static power in NeuSim's model of a
# TPU v4: 1.22 W an array of 128 x 128, 0.17 W a MiB, and 10 W for the interface to four stacks.
leakage: { logic: 32, sram: 47, dram: 155 }
