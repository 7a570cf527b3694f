//! Reproduces the figures in the docs. Given reference timings, it prints their CSV file again, with
//! a column of predictions that are computed from its input columns alone.

mod cuda;
mod doubling;
mod fit;
mod hardware;
mod mixing;
mod models;
mod nodes;
mod optimiser;
mod random;
mod shortcuts;
mod table;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use tensim_compiler::back::cuda::Arch;
use tensim_isa::machine::DramModel;
use tensim_testsuite::{dramsim3, gemmini, tpuv3, tpuv6e};

use crate::hardware::Comparison;
use crate::table::Columns;

#[derive(Parser)]
#[command(about = "Reproduce the figures in tensim's docs")]
enum Reference {
    /// Address streams timed by DRAMsim3
    Dram {
        file: PathBuf,
        /// Use `dram.model: detailed`
        #[arg(long)]
        detailed: bool,
    },
    /// Layers timed on Gemmini's RTL, each with its tiling pinned
    Gemmini(Comparison),
    /// Operators timed on one core of a TPUv3
    Tpuv3(Comparison),
    /// Matmuls timed on a TPU v6e, in nanoseconds
    Tpuv6e(Comparison),
    /// What the optimiser achieves, as the tables of docs/compiler.md
    Optimiser,
    /// ONNX's node tests, from the folder that testsuite/onnx_nodes.py writes
    OnnxNodes {
        folder: PathBuf,
        /// How many plain tests must pass
        #[arg(long, default_value_t = 600)]
        at_least: usize,
    },
    /// Folders of model.onnx, inputs.npz and expected.npz
    Models {
        folder: PathBuf,
        /// Which of them [default: all]
        names: Vec<String>,
        /// Also demand the same bits with 16 KiB buffers and at -O0
        #[arg(long)]
        same_bits: bool,
    },
    /// Table 2 of the mixed-precision paper: the points that each record threshold selects
    MixingPoints,
    /// Table 3 of the mixed-precision paper: the error of f32 products with f64 sums
    MixingErrors,
    /// Random array programs, compiled every way, against the oracle's bits
    Random {
        #[arg(long, default_value_t = 1000)]
        count: u64,
        /// The first seed
        #[arg(long, default_value_t = 0)]
        from: u64,
    },
    /// Random layers on random machines: how often doubling a resource makes one slower
    Doubling {
        #[arg(long, default_value_t = 1000)]
        count: u64,
        /// The first seed
        #[arg(long, default_value_t = 0)]
        from: u64,
    },
    /// Long random programs on random machines: how far the timing model's shortcuts move cycles
    Shortcuts {
        #[arg(long, default_value_t = 1000)]
        count: u64,
        /// The first seed
        #[arg(long, default_value_t = 0)]
        from: u64,
    },
    /// Layers and random programs as CUDA, against the simulator's bits
    Cuda {
        /// Build with nvcc and run on this GPU, such as sm_90 [default: g++, and a stand-in on the CPU]
        #[arg(long, value_parser = |name: &str| Arch::from_name(name).ok_or("there is no such GPU"))]
        gpu: Option<Arch>,
        #[arg(long, default_value_t = 200)]
        count: u64,
        /// The first seed
        #[arg(long, default_value_t = 0)]
        from: u64,
    },
    /// Layers as CUDA, through nvcc and nvdisasm: no warnings, and matrix instructions
    CudaBuilds {
        /// ONNX models to build as well
        models: Vec<PathBuf>,
    },
}

fn main() -> ExitCode {
    let result = match Reference::parse() {
        Reference::Dram { file, detailed } => {
            let model = if detailed { DramModel::Detailed } else { DramModel::Fast };
            table::extend(&file, Columns::in_cycles("device"), |case: dramsim3::Case| {
                case.predict(model)
            })
        }
        Reference::Gemmini(comparison) => comparison.run::<gemmini::Case>(),
        Reference::Tpuv3(comparison) => comparison.run::<tpuv3::Case>(),
        Reference::Tpuv6e(comparison) => comparison.run::<tpuv6e::Case>(),
        Reference::Optimiser => optimiser::tables(),
        Reference::OnnxNodes { folder, at_least } => nodes::run(&folder, at_least),
        Reference::Models { folder, names, same_bits } => models::run(&folder, &names, same_bits),
        Reference::MixingPoints => mixing::points(),
        Reference::MixingErrors => mixing::errors(),
        Reference::Random { count, from } => random::check(from..from.saturating_add(count)),
        Reference::Doubling { count, from } => doubling::check(from..from.saturating_add(count)),
        Reference::Shortcuts { count, from } => shortcuts::check(from..from.saturating_add(count)),
        Reference::Cuda { gpu, count, from } => cuda::bits(gpu, from..from.saturating_add(count)),
        Reference::CudaBuilds { models } => cuda::builds(&models),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::from(2)
        }
    }
}
