//! The ONNX importer, through the compiler to the oracle.
#![no_main]

use tensim_fuzz::exercise;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    exercise("fuzz.onnx", data);
});
