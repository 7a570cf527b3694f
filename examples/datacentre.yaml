# One large core: 128 x 128 multipliers, 40 MiB of scratchpads and 1 TB/s of HBM2.
extends: typical
matrix: { rows: 128, cols: 128 }
vector: { lanes: 1024 }
convert: { lanes: 1024 }
nbin:  { size: 16 MiB, width: 2048 B }
sb:    { size: 16 MiB, width: 2048 B }
nbout: { size: 8 MiB, width: 2048 B }
dram: { device: hbm2, channels: 32 }
