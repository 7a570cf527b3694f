//! A test case's comments and its golden. Each input is offered as both.
#![no_main]

use tensim::suite::Suite;
use tensim_fuzz::{saved, shown};

const SOURCE: &str = "input x: f32[4]; output y: f32[4] = x + 1\n";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let suite = Suite::default();
    // A `TEST:` comment can name any file and any amount of work, so these runs are only planned.
    shown(suite.plan(&[saved("planned.arr", &[SOURCE.as_bytes(), data].concat())]));

    let text = String::from_utf8_lossy(data);
    let checks = text.lines().filter(|line| line.starts_with("# CHECK") && !line.contains("TEST"));
    let checks = Vec::from_iter(checks).join("\n");
    let flags = if checks.is_empty() { "" } else { "--filecheck asm" };
    saved("case.arr.golden", data);
    let case = saved("case.arr", format!("{SOURCE}# TEST: {flags}\n{checks}").as_bytes());
    for job in shown(suite.plan(&[case])).unwrap_or_default() {
        suite.run(&job).details();
    }
});
