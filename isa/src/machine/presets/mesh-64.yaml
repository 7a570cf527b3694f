# 64 cores on a mesh, each with a 32 x 32 array, that share an L2 and two stacks of HBM3
#
# It models no chip: every figure is a round one of our own, and unverified. A core is `typical`'s
# with twice the scratchpads and without the types that are wider than f32. The 16 links at the
# mesh's edges carry 2,048 GB/s each way, a little more than DRAM's 1,638.
name: mesh-64
clock: 1 GHz
process: 7 nm
cores: 64
nbin:  { size: 512 KiB }
sb:    { size: 512 KiB }
nbout: { size: 512 KiB }
matrix:
  rate: { i8: 2, u8: 2, e4m3: 2, e5m2: 2, i16: 1, f16: 1, bf16: 1, tf32: 0.5, i32: 0.25, f32: 0.25 }
noc:  { topology: mesh, width: 128 B, hop: 2 }
l2:   { size: 32 MiB, ways: 16, line: 256 B, width: 4 KiB, latency: 20 }
dram: { device: hbm3, channels: 32, size: 48 GiB }
