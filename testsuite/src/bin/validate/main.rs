//! Compares tensim's timing with reference data: prints a CSV file again, with a column
//! `predicted_cycles` that is computed from its input columns alone.

mod random;
mod table;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use tensim_isa::machine::DramModel;
use tensim_testsuite::dramsim3;

#[derive(Parser)]
#[command(about = "Print a CSV file of reference timings with a `predicted_cycles` column")]
enum Reference {
    /// Address streams timed by DRAMsim3
    Dram {
        file: PathBuf,
        /// Use `dram.model: detailed`
        #[arg(long)]
        detailed: bool,
    },
    /// Random array programs, compiled every way, against the oracle's bits
    Random {
        #[arg(long, default_value_t = 1000)]
        count: u64,
        /// The first seed
        #[arg(long, default_value_t = 0)]
        from: u64,
    },
}

fn main() -> ExitCode {
    let result = match Reference::parse() {
        Reference::Dram { file, detailed } => {
            let model = if detailed { DramModel::Detailed } else { DramModel::Fast };
            table::extend(&file, |case: dramsim3::Case| case.predict(model))
        }
        Reference::Random { count, from } => random::check(from..from.saturating_add(count)),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::from(2)
        }
    }
}
