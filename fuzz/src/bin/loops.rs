//! Assembly that runs for long enough to be extrapolated. It must do the same work, or fault in the same way.
#![no_main]

use tensim::{Inputs, Machine, RunOptions};
use tensim_fuzz::compile;

const INSTRUCTIONS: u64 = 40_000;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(program) = compile("fuzz.tasm", data) else { return };
    // On a real device, one instruction can ask for a million bursts.
    let machine = Machine::default().with(&["dram.device=ideal"]).unwrap();
    let [abridged, full] = [false, true].map(|full_timing| {
        let mut options = RunOptions::default();
        (options.max_instructions, options.timing_only) = (INSTRUCTIONS, true);
        options.full_timing = full_timing;
        let run = program.run(&machine, &Inputs::new(), &options).map_err(|it| it.to_string())?;
        let (report, text) = (&run.report, run.report.to_string());
        let executed = text.lines().find(|line| line.starts_with("instructions")).map(String::from);
        Ok::<_, String>((
            executed,
            report.macs(),
            report.dram_read_bytes(),
            report.dram_write_bytes(),
        ))
    });
    assert_eq!(abridged, full);
});
