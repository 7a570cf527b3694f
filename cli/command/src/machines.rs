//! `tensim machines`.

use std::path::Path;

use clap::Args;
use tensim_flags::MachineFlags;
use tensim_isa::machine::{PRESETS, Preset};
use tensim_library::Result;

use super::console;

pub const EXAMPLES: &str = "\
Examples:
  tensim machines
  tensim machines gemmini --set matrix.rows=32 > mine.yaml";

#[derive(Args, Debug)]
pub struct Machines {
    /// A preset, a YAML file or a SCALE-Sim .cfg
    #[arg(value_name = "NAME|FILE")]
    machine: Option<String>,
    /// Override a key of the machine, as in nbin.size=64KiB
    #[arg(long, value_name = "KEY=VALUE", requires = "machine")]
    set: Vec<String>,
}

impl Machines {
    pub fn execute(self) -> Result<()> {
        let Self { machine, set } = self;
        if machine.is_none() {
            let width = PRESETS.iter().map(|preset| preset.name.len()).max().unwrap_or(0);
            let row = |preset: &Preset| format!("{:width$}  {}\n", preset.name, preset.summary());
            return console::print(&PRESETS.iter().map(row).collect::<String>());
        }
        let machine = MachineFlags { machine, set }.load(Path::new(""))?;
        console::show(machine.warnings());
        console::print(&machine.to_yaml())
    }
}
