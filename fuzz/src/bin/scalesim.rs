//! SCALE-Sim's topologies and configurations. Each input is offered as both.
#![no_main]

use tensim::Machine;
use tensim_fuzz::{exercise, run_layers, saved, shown};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    exercise("fuzz.csv", data);
    if let Some(machine) = shown(Machine::load(saved("fuzz.cfg", data))) {
        run_layers(&machine, &Default::default());
    }
});
