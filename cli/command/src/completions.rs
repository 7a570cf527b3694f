//! `tensim completions`.

use clap::{Args, CommandFactory};
use clap_complete::Shell;
use tensim_library::Result;
use tensim_output::Destination;

use super::Arguments;

pub const EXAMPLES: &str = "\
Examples:
  source <(tensim completions bash)          in ~/.bashrc
  source <(tensim completions zsh)           in ~/.zshrc, after compinit
  tensim completions fish > ~/.config/fish/completions/tensim.fish";

#[derive(Args, Debug)]
pub struct Completions {
    /// The shell that will read it
    shell: Shell,
}

impl Completions {
    pub fn execute(self) -> Result<()> {
        // The generator panics if it cannot write, as when a pipe closes.
        let mut script = vec![];
        clap_complete::generate(self.shell, &mut Arguments::command(), "tensim", &mut script);
        Destination::stdout().write(script)
    }
}
