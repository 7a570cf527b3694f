//! The simulator, on whatever programs decode.
#![no_main]

use tensim_fuzz::{compile, machine_for, run, sealed};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some(program) = compile("fuzz.tbin", &sealed(data)) {
        run(&program, machine_for(data));
    }
});
