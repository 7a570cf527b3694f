//! `tensim machines`.

use std::path::Path;

use clap::Args;
use tensim_flags::MachineFlags;
use tensim_isa::Machine;
use tensim_isa::cost::{Floorplan, leakage};
use tensim_isa::machine::{PRESETS, Preset};
use tensim_library::Result;
use tensim_sim::report::format::{area, power};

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
            return console::print(&presets());
        }
        let machine = MachineFlags { machine, set }.load(Path::new(""))?;
        console::show(machine.warnings());
        let (size, leaks) = (size(&machine.inner), power(leakage(&machine.inner)));
        console::print(&machine.to_yaml())?;
        console::note(&format!("an estimated {size}, which leaks {leaks}"));
        Ok(())
    }
}

fn presets() -> String {
    let width = PRESETS.iter().map(|preset| preset.name.len()).max().unwrap_or(0);
    let row = |preset: &Preset| {
        let size = size(&Machine::preset(preset.name).expect("it is a preset"));
        format!("{:width$}  {size:>17}  {}\n", preset.name, preset.summary())
    };
    PRESETS.iter().map(row).collect()
}

fn size(machine: &Machine) -> String {
    format!("{} at {}", area(Floorplan::of(machine).total()), machine.process)
}
