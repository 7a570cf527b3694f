//! The tensors that a run or a tuning starts from: those on offer, and random ones for the rest.

use tensim_compiler::precision::tune::{Distribution, Samples};
use tensim_isa::Tensor;
use tensim_isa::program::Symbol;

use super::Offers;
use crate::run::NamedTensor;
use crate::tensor::random;
use crate::text::list;
use crate::{Error, Program, Result, RunOptions, Source};

impl Offers<'_> {
    /// A value for each of the program's inputs and for the states that are given, in the order of
    /// their names; or `None` if the run is for timing only.
    pub fn values(&self, program: &Program, run: &RunOptions) -> Result<Option<Vec<NamedTensor>>> {
        if run.timing_only {
            return self.check(&program.source).map(|()| None);
        }
        let mut values = vec![];
        for input in self.inputs_of(program)? {
            values.push((input.name.clone(), self.value(input)?));
        }
        values.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(Some(values))
    }

    /// A value for each input and state that is given. With a seed, the other inputs have one too.
    pub(crate) fn given(&self, program: &Program) -> Result<Vec<NamedTensor>> {
        self.check(&program.source)?;
        let value = |input: &Symbol| Ok((input.name.clone(), self.value(input)?));
        self.provided(program).map(value).collect()
    }

    fn value(&self, input @ Symbol { name, dtype, .. }: &Symbol) -> Result<Tensor> {
        match Vec::from_iter(self.all(name))[..] {
            [] => random(self.seed.unwrap_or(0), input).map_err(Error::unlocated),
            [only] => only.read(*dtype),
            [first, second, ..] => Err(Error::input(format!(
                "input `{name}` is given twice: by {first} and by {second}"
            ))),
        }
    }

    /// A state is never random: without a value it starts at zero.
    fn provided<'a>(&self, program: &'a Program) -> impl Iterator<Item = &'a Symbol> {
        program.code().symbols.iter().filter(|Symbol { name, role, .. }| {
            role.is_input() && self.seed.is_some() || role.is_given() && self.first(name).is_some()
        })
    }

    /// An input that is given several times makes as many samples.
    pub(crate) fn samples(&self, program: &Program, distribution: Distribution) -> Result<Samples> {
        let series = |input: &Symbol| {
            let given = self.all(&input.name).map(|offer| offer.read(input.dtype));
            Ok((input.clone(), given.collect::<Result<Vec<Tensor>>>()?))
        };
        let inputs = self.inputs_of(program)?.map(series).collect::<Result<_>>()?;
        Samples::new(inputs, self.seed.unwrap_or(0), distribution, random).map_err(Error::unlocated)
    }

    /// A sentence that names the random inputs, if there are some beside given ones.
    pub fn note_on_random(&self, source: &Source) -> Option<String> {
        let (seed, missing) =
            (self.seed.filter(|_| !self.opened.is_empty())?, self.missing(source));
        let verb = if missing.len() == 1 { "is" } else { "are" };
        let note = format!("{} {verb} not given, and so random, from seed {seed}", list(&missing));
        (!missing.is_empty()).then_some(note)
    }

    /// The inputs, each of which must be given or may be random, and the states that are given.
    fn inputs_of<'a>(&self, program: &'a Program) -> Result<impl Iterator<Item = &'a Symbol>> {
        self.check(&program.source)?;
        program.check_weights()?;
        let missing = self.missing(&program.source);
        if self.seed.is_none() && !missing.is_empty() {
            let help = "give each input with `--in`, or fill the rest with `--random SEED`";
            return Err(Error::advising(format!("no value is given for {}", list(missing)), help));
        }
        Ok(self.provided(program))
    }

    fn missing<'a>(&self, source: &'a Source) -> Vec<&'a str> {
        let names = source.inputs().into_iter().map(|input| input.name);
        names.filter(|name| self.first(name).is_none()).collect()
    }
}
