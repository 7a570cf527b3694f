//! The terminal: results go to the standard output, and everything else to the standard error.

use std::io::Write;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tensim_library::{Diagnostic, Result};
use tensim_output::Destination;

pub fn print(text: &str) -> Result<()> {
    Destination::stdout().write(text)
}

/// Colours are kept only on a terminal.
fn eprint(text: &str) {
    // With no standard error, there is nowhere left to complain to.
    let _ = anstream::stderr().write_all(text.as_bytes());
}

pub fn note(text: &str) {
    eprint(&format!("note: {text}\n"));
}

pub fn show(diagnostics: &[Diagnostic]) {
    for diagnostic in diagnostics {
        eprint(&format!("{}\n\n", diagnostic.styled()));
    }
}

/// A bar that appears once the work has lasted long enough to need one, and only on a terminal.
pub struct Progress {
    bar: ProgressBar,
    start: Instant,
}

impl Progress {
    const DELAY: Duration = Duration::from_millis(700);

    pub fn new() -> Self {
        let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr());
        Self { bar, start: Instant::now() }
    }

    /// `done` is so many out of so many, if that can be told.
    pub fn update(&self, done: Option<(u64, u64)>, message: impl FnOnce() -> String) {
        if self.bar.is_hidden() || self.start.elapsed() < Self::DELAY {
            return;
        }
        if self.bar.message().is_empty() {
            let template = match done {
                Some(_) => "{elapsed:>4} {wide_bar} {percent:>3}% {msg}",
                None => "{elapsed:>4} {msg}",
            };
            self.bar.set_style(ProgressStyle::with_template(template).expect("it is valid"));
        }
        self.bar.set_message(message());
        if let Some((done, total)) = done {
            self.bar.update(|state| {
                state.set_len(total);
                state.set_pos(done);
            });
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
