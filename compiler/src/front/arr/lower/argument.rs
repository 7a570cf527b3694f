//! `arg`: a whole number that each run chooses, unless `-D` fixes it.

use tensim_isa::Number;

use super::item::{Item, refusal};
use super::{Lowering, Result, fail};
use crate::front::arr::ast::{Name, Range};
use crate::front::arr::lexer::parse_number;

impl Lowering<'_> {
    pub(super) fn run_argument(&mut self, name: Name<'_>, range: &Range) -> Result<Item> {
        let (Some(start), Some(end), None) = (range.start, range.end, range.step) else {
            return fail(range.span, "an argument's range has both its ends, and no step");
        };
        let values = self.operand(start)?.integer()?..self.operand(end)?.integer()?;
        let Some((_, text)) = self.defines.iter().rfind(|(defined, _)| defined == name.text) else {
            let argument = self.builder.argument(name.text, values);
            return Ok(argument.map_err(|cause| refusal(cause, range.span, &[]))?.into());
        };
        match parse_number(text.trim()) {
            Some(Number::Int(value)) if values.contains(&value) => Ok(value.into()),
            _ => {
                let problem = format!("expected a whole number in {values:?}");
                fail(range.span, format!("-D {}={text}: {problem}", name.text))
            }
        }
    }
}
