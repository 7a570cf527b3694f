//! `--dump` and `--time-stages`: a look at the compiler after each of its stages.

use std::fmt::Display;
use std::sync::Mutex;
use std::time::Duration;

use clap::Args;
use tensim_compiler::{Observer, STAGES};

#[derive(Args, Clone, Debug)]
pub struct StageFlags {
    /// Print the program as it is after these stages of the compiler
    #[arg(long, value_name = "STAGE,...", value_delimiter = ',', value_parser = [&STAGES[..], &["all"]].concat())]
    dump: Vec<String>,
    /// Print how long each stage of the compiler took
    #[arg(long)]
    time_stages: bool,
}

/// Each stage that has run, with its time and its dump if that was asked for.
#[derive(Debug)]
pub struct StageLog(StageFlags, Mutex<Vec<(&'static str, Duration, Option<String>)>>);

impl StageFlags {
    pub fn log(&self) -> Option<StageLog> {
        (self.time_stages || !self.dump.is_empty())
            .then(|| StageLog(self.clone(), Mutex::default()))
    }
}

impl Observer for StageLog {
    fn stage(&self, name: &'static str, time: Duration, result: &dyn Display) {
        let dump =
            self.0.dump.iter().any(|it| it == name || it == "all").then(|| result.to_string());
        self.1.lock().expect("no holder panics").push((name, time, dump));
    }
}

impl StageLog {
    pub fn text(&self) -> String {
        let (Self(flags, stages), mut text) = (self, String::new());
        let stages = stages.lock().expect("no holder panics");
        for (name, _, dump) in &*stages {
            text.extend(dump.as_ref().map(|dump| format!("# after {name}\n{dump}")));
        }
        let skipped = |name: &&String| *name != "all" && stages.iter().all(|it| it.0 != *name);
        text.extend(
            flags.dump.iter().filter(skipped).map(|name| format!("# {name} did not run\n")),
        );
        for (name, time, _) in stages.iter().filter(|_| flags.time_stages) {
            text += &format!("{name:<18}{:>10.3} ms\n", time.as_secs_f64() * 1e3);
        }
        text
    }
}
