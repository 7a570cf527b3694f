//! The `.tbin` reader. What opens must write back the same.
#![no_main]

use tensim_fuzz::{compile, round_trip, sealed};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let file = sealed(data);
    if let Some(program) = compile("fuzz.tbin", &file) {
        assert_eq!(program.to_bytes(), file);
        round_trip(&program);
    }
});
