//! Precision plans and schedules. Each input is offered as both.
#![no_main]

use tensim::{CompileOptions, Machine, Plan};
use tensim_fuzz::{run_layers, saved, shown};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let file = saved("fuzz.plan", data);
    let mut options = CompileOptions::default();
    options.plan = shown(Plan::open(&file));
    options.schedule = options.plan.is_none().then_some(file);
    run_layers(&Machine::default(), &options);
});
