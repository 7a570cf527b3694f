//! Compares what is given with what a source declares. Every command does, with values or without.

use tensim_diag::Diagnostic;
use tensim_isa::{DType, Number};

use super::names::resembles;
use super::offers::{Offers, Opened};
use crate::tensor::TensorFile;
use crate::text::list;
use crate::{Declaration, Error, Result, Source};

impl Offers<'_> {
    /// Refuses what was given for nothing, and what contradicts the source.
    pub fn check(&self, source: &Source) -> Result<()> {
        self.check_agreement(source)?;
        self.check_use(&[source])
    }

    /// Refuses a tensor that contradicts the source, or that has only nearly the name of an input.
    pub fn check_agreement(&self, source: &Source) -> Result<()> {
        for Declaration { name, dtype, shape } in source.inputs_and_states() {
            for offer in self.all(name) {
                let found = offer.shape()?;
                if found != shape {
                    let declared = format!("input `{name}` is declared {dtype}{shape:?}");
                    return Err(Error::advising(
                        format!("{declared}, but {offer} has the shape {found:?}"),
                        "inputs are never reshaped: change the tensor, the declaration or a `-D`",
                    ));
                }
            }
        }
        source.0.built_in.check(self)?;
        self.check_defines(source)?;
        self.check_near_misses(source)
    }

    /// Refuses a tensor or a file that none of `sources` reads.
    pub fn check_use(&self, sources: &[&Source]) -> Result<()> {
        let names: Vec<_> = sources.iter().flat_map(|source| source.input_names()).collect();
        let is_unused = |opened: &&Opened| names.iter().all(|name| opened.offer(name).is_none());
        match self.opened.iter().find(is_unused) {
            None => Ok(()),
            Some(Opened::File(file)) => Err(holds_no_input(file, &names)),
            Some(Opened::Tensor { name, .. } | Opened::Entry { name, .. }) => {
                let error = Diagnostic::error(format!("the program has no input `{name}`"));
                let inputs = format!("its inputs are {}", list(&names));
                Err(Error::unlocated(error.suggest(name, names).help(inputs)))
            }
        }
    }

    /// A size may come from a tensor of one integer, which a `-D` of its name would hide.
    fn check_defines(&self, source: &Source) -> Result<()> {
        let inputs = source.input_names();
        for (name, text) in &source.0.options.defines {
            let Ok(defined) = text.parse() else { continue };
            for offer in self.all(name).filter(|_| !inputs.contains(&name.as_str())) {
                let is_one = offer.shape().is_ok_and(|shape| shape.iter().all(|&len| len == 1));
                let Some(Ok(given)) = is_one.then(|| offer.as_stored(DType::I64)) else { continue };
                let given = given.bits().next().map(|bits| Number::from_bits(bits, given.dtype()));
                if let Some(Number::Int(given)) = given.filter(|&it| it != Number::Int(defined)) {
                    let message = format!("`-D` makes `{name}` {defined}, but {offer} has {given}");
                    return Err(Error::input(message));
                }
            }
        }
        Ok(())
    }

    /// Otherwise the input would be random or keep its default, while the user thinks it given.
    fn check_near_misses(&self, source: &Source) -> Result<()> {
        let (inputs, outputs) = (source.input_names(), source.outputs());
        let missing: Vec<_> = inputs.iter().filter(|name| self.first(name).is_none()).collect();
        let is_used = |key: &str| inputs.contains(&key) || outputs.iter().any(|it| it.name == key);
        for opened in &self.opened {
            let Opened::File(file) = opened else { continue };
            for key in file.keys().into_iter().flatten().filter(|key| !is_used(key)) {
                let Some(input) = missing.iter().find(|input| resembles(key, input)) else {
                    continue;
                };
                let path = file.path().display();
                let error = format!("{path} holds `{key}`, but the input is called `{input}`");
                let error = Diagnostic::error(error)
                    .help(format!("rename it, or give it with `--in {input}={path}:{key}`"))
                    .help(format!("to leave it out, give the others as `--in NAME={path}`"));
                return Err(Error::unlocated(error));
            }
        }
        Ok(())
    }
}

fn holds_no_input(file: &TensorFile, inputs: &[&str]) -> Error {
    let path = file.path().display();
    let Some(keys) = file.keys() else {
        let name = inputs.first().unwrap_or(&"NAME");
        let help = format!("say which input it is, as in `--in {name}={path}`");
        return Error::advising(format!("the tensor in {path} has no name"), help);
    };
    let error = Diagnostic::error(format!("{path} holds none of the program's inputs"))
        .help(format!("it holds {}; the inputs are {}", list(keys), list(inputs)))
        .help(format!("`--in NAME={path}:KEY` gives a tensor another name"));
    Error::unlocated(error)
}
