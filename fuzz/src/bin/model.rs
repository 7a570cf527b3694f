//! A Hugging Face model's configuration, through the compiler to a timed run.
#![no_main]

use tensim_fuzz::exercise;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    exercise("config.json", data);
});
