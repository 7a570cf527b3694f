//! What a run says when finite values give an infinity or NaN.
//!
//! In a type that the source chose, that is the source's meaning, and gets a warning. In one that a
//! plan chose, it is an error: the outputs would be neither the source's nor close to them.

use tensim_compiler::Options;
use tensim_compiler::precision::{Peaks, overflowing_constants, with_plain_products};
use tensim_diag::Diagnostic as Raw;
use tensim_isa::num::Format;
use tensim_isa::program::Layer;
use tensim_sim::exec::{Overflow, Overflows};

use crate::precision::Lowered;
use crate::run::NamedTensor;
use crate::text::list;
use crate::{Diagnostic, Error, ErrorKind, Machine, Program, Result};

impl Program {
    /// Fails if a plan's type was too small in a run on `values`, and otherwise gives the warning.
    pub(crate) fn judge_overflows(
        &self,
        found: Overflows,
        machine: &Machine,
        values: &[NamedTensor],
        arguments: &[(String, i64)],
    ) -> Result<Option<Diagnostic>> {
        let lost =
            found.infinity.filter(|it| Format::of(it.dtype).is_some_and(|it| !it.has_infinity()));
        match (&self.lowered, found.narrowing.or(lost)) {
            (None, None) => {}
            // Only the instruction is left to say where it was.
            (None, Some(Overflow { pc, dtype })) => {
                let layer = &self.layer_of(pc).name;
                let error = Raw::error(format!("layer `{layer}` overflows {dtype} in `narrow`"))
                    .help("compile it in a precision with a wider range");
                return Err(Error::new(ErrorKind::Overflow, self.blame(pc, error, &[])));
            }
            (Some(lowered), _) => {
                let sign = found.narrowing.or(found.infinity).or(found.product);
                if sign.is_some() || self.check_constants().is_err() {
                    self.check_products(lowered, machine, values, arguments)?;
                }
            }
        }
        Ok(found.first().map(|Overflow { pc, dtype }| {
            let Layer { name, sources, .. } = self.layer_of(pc);
            let mut warning = Raw::warning(format!(
                "layer `{name}` is the first in which finite operands give an infinity or NaN in {dtype}"
            ));
            // A model has no lines that would say which of its nodes it was.
            if sources.len() > 1 && self.origin(pc).is_none() {
                let nodes = list(sources.iter().map(|source| format!("`{source}`")));
                warning = warning.help(format!("the layer fuses {nodes}; `-O0` keeps them apart"));
            }
            self.blame(pc, warning, &[])
        }))
    }

    /// Fails if a constant became infinite as it was lowered, which no instruction will show.
    #[doc(hidden)]
    pub fn check_constants(&self) -> Result<()> {
        let Some(Lowered { plan, array }) = self.lowered.as_deref() else { return Ok(()) };
        self.refuse(overflowing_constants(self.source.array()?, array, &plan.0))
    }

    /// Runs again with each product's operands as further outputs. That names the products, and
    /// passes over elements that were converted but that no product reads.
    fn check_products(
        &self,
        lowered: &Lowered,
        machine: &Machine,
        values: &[NamedTensor],
        arguments: &[(String, i64)],
    ) -> Result<()> {
        let plain = with_plain_products(self.source.array()?);
        let plain = plain.map_err(|error| Error::located(error, &self.source.0.sources))?;
        let peaks = Peaks::of(&plain, &lowered.plan.0);
        let probe = self.source.follow(&peaks.program, &lowered.plan)?;
        let probe = self.source.compile_variant(&probe, machine, &Options::default())?;
        self.refuse(
            peaks.overflows(&probe.measure(machine, values, arguments)?.outputs, &lowered.plan.0),
        )
    }

    fn refuse(&self, errors: Vec<Raw>) -> Result<()> {
        let errors = Diagnostic::all(&errors, &self.source.0.sources).into_iter();
        let errors = errors.map(|error| Error::new(ErrorKind::Overflow, error));
        errors.reduce(Error::followed_by).map_or(Ok(()), Err)
    }

    fn layer_of(&self, pc: usize) -> &Layer {
        let code = self.code();
        &code.layers[code.origins[pc].layer as usize]
    }
}
