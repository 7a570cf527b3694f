//! `tensim diff`.

mod compare;

use std::path::PathBuf;

use clap::Args;
use tensim_library::Result;

use self::compare::{Saved, diff};
use super::console;

pub const EXAMPLES: &str = "\
Examples:
  tensim run dense.arr --json a.json
  tensim run dense.arr --json b.json --set dram.channels=4
  tensim diff a.json b.json";

/// The layers that fit on the screen.
const MOST_CHANGED: usize = 10;

#[derive(Args, Debug)]
pub struct Diff {
    /// A report from `tensim run --json`
    #[arg(value_name = "A.json")]
    before: PathBuf,
    /// The report to compare with it; each change is B minus A
    #[arg(value_name = "B.json")]
    after: PathBuf,
    /// List every layer, not only those that changed most
    #[arg(long)]
    all_layers: bool,
}

impl Diff {
    pub fn execute(self) -> Result<()> {
        let layers = if self.all_layers { usize::MAX } else { MOST_CHANGED };
        console::print(&diff(&Saved::open(&self.before)?, &Saved::open(&self.after)?, layers))
    }
}
