//! The lines of `--log`, `--watch` and `--print`, printed as the program runs.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, Write};

use tensim_library::tensor::print::{corners, summary};
use tensim_library::{Program, Result};
use tensim_output::{Destination, Output};
use tensim_sim::exec::{self, Executed, Snapshot};

pub struct Narrator<'a> {
    program: &'a Program,
    destination: &'a Destination,
    /// With the first failure to write. The simulator's callbacks share it.
    output: RefCell<(Output<'a>, io::Result<()>)>,
}

impl<'a> Narrator<'a> {
    pub fn new(program: &'a Program, destination: &'a Destination) -> Result<Self> {
        Ok(Self { program, destination, output: RefCell::new((destination.open()?, Ok(()))) })
    }

    pub fn executed(&self, count: u64, executed: &Executed) {
        self.say(format_args!(
            "{count:>7} {:>5}  {}{executed}",
            executed.pc,
            self.line(executed.pc)
        ));
    }

    pub fn wrote(&self, exec::Write { core, pc, element, value, through }: exec::Write) {
        let (line, instruction) = (self.line(pc), &self.program.code().code[pc]);
        let through = through.map(|name| format!(", as part of `{name}`")).unwrap_or_default();
        let core = core.map(|core| format!("core {core}: ")).unwrap_or_default();
        self.say(format_args!(
            "{pc:>5}  {line}{core}{instruction}  ; writes {element} = {value}{through}"
        ));
    }

    pub fn saw(&self, what: &str, Snapshot { pc, trip, seen, .. }: &Snapshot) {
        let place = self
            .program
            .origin(*pc)
            .map_or(format!("pc{pc}"), |(file, line)| format!("{file}:{line}"));
        let seen = match seen {
            Err(cause) => cause.clone(),
            Ok((value, None)) => corners(value),
            Ok((values, Some(place))) => {
                let summary = summary(values).map(|text| format!(", {text}")).unwrap_or_default();
                format!("{place}{summary}\n{}", corners(values))
            }
        };
        self.say(format_args!("{what} after {place}, trip {trip}: {seen}"));
    }

    /// Whether the lines go to a pipe that was closed.
    pub fn is_unheard(&self) -> bool {
        self.output.borrow().0.is_closed()
    }

    pub fn finish(self) -> Result<()> {
        let (output, status) = self.output.into_inner();
        status.map_err(|cause| self.destination.error(cause))?;
        output.commit()
    }

    fn line(&self, pc: usize) -> String {
        self.program.origin(pc).map(|(file, line)| format!("{file}:{line}: ")).unwrap_or_default()
    }

    fn say(&self, what: impl Display) {
        let (output, status) = &mut *self.output.borrow_mut();
        if status.is_ok() {
            *status = writeln!(output, "{what}");
        }
    }
}
