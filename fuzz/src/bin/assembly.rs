//! Assembly, and the way back from the program that it gives.
#![no_main]

use tensim::Machine;
use tensim_fuzz::{compile, round_trip, run};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some(program) = compile("fuzz.tasm", data) {
        round_trip(&program);
        run(&program, &Machine::default());
    }
});
