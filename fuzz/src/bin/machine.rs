//! Machine files. One that loads must print as itself, and run a layer or say why not.
#![no_main]

use tensim::Machine;
use tensim_fuzz::{run_layers, saved, shown};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some(machine) = shown(Machine::load(saved("fuzz.yaml", data))) {
        let text = machine.to_yaml();
        assert_eq!(Machine::from_yaml("again.yaml", &text).unwrap().to_yaml(), text);
        run_layers(&machine, &Default::default());
    }
});
