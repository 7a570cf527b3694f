//! Compares tensim's timing with reference data: prints a CSV file again, with a column
//! `predicted_cycles` that is computed from its input columns alone.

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
}

fn main() -> ExitCode {
    let result = match Reference::parse() {
        Reference::Dram { file, detailed } => {
            let model = if detailed { DramModel::Detailed } else { DramModel::Fast };
            table::extend(&file, |case: dramsim3::Case| case.predict(model))
        }
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::from(2)
        }
    }
}
