//! The tensor IR.
#![no_main]

use tensim_fuzz::exercise;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    exercise("fuzz.tir", data);
});
