//! The `tensim` command.

fn main() -> std::process::ExitCode {
    tensim::command(std::env::args_os()).into()
}
