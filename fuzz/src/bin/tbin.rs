//! The `.tbin` reader. What opens must write back the same, unless it is of version 1.
#![no_main]

use tensim_fuzz::{compile, is_version_1, round_trip, sealed};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let file = sealed(data);
    if let Some(program) = compile("fuzz.tbin", &file) {
        assert!(is_version_1(&file) || program.to_bytes() == file);
        round_trip(&program);
    }
});
