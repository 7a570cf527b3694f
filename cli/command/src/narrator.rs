//! The lines of `--log` and `--watch`, printed as the program runs.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, Write};

use tensim_library::{Program, Result};
use tensim_output::{Destination, Output};
use tensim_sim::exec::{self, Executed};

pub struct Narrator<'a> {
    program: &'a Program,
    destination: &'a Destination,
    /// With the first failure to write. The simulator's two callbacks share it.
    output: RefCell<(Output<'a>, io::Result<()>)>,
}

impl<'a> Narrator<'a> {
    pub fn new(program: &'a Program, destination: &'a Destination) -> Result<Self> {
        Ok(Self { program, destination, output: RefCell::new((destination.open()?, Ok(()))) })
    }

    pub fn executed(&self, executed: &Executed) {
        self.say(executed.pc, executed);
    }

    pub fn wrote(&self, exec::Write { pc, element, value }: exec::Write) {
        let instruction = &self.program.code().code[pc];
        self.say(pc, format_args!("{instruction}  ; writes {element} = {value}"));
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

    fn say(&self, pc: usize, what: impl Display) {
        let (output, status) = &mut *self.output.borrow_mut();
        if status.is_ok() {
            *status = match self.program.origin(pc) {
                Some((file, line)) => writeln!(output, "{pc:>5}  {file}:{line}: {what}"),
                None => writeln!(output, "{pc:>5}  {what}"),
            };
        }
    }
}
