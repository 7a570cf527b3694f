//! A source that says what another should compute. It is given the very values that the other got.
//!
//! An array program is interpreted as it is written, so neither the compiler nor a lower precision
//! touches it. Any other kind of source has no meaning but its run, and is simulated.

use std::collections::BTreeMap;
use std::path::Path;

use tensim_compiler::array::interpret_with;
use tensim_isa::{DType, Number, Tensor};

use crate::run::{NamedTensor, Views};
use crate::source::Content;
use crate::tensor::{element_name, value_text};
use crate::text::list;
use crate::{Declaration, Diagnostic, Error, Inputs, Machine, Result, RunOptions, Source};

pub struct Oracle {
    source: Source,
    /// The inputs that the program lacks, as one with its weights built in does.
    own_values: Vec<NamedTensor>,
}

impl Oracle {
    /// Refuses a `source` that cannot be given the inputs of `program`.
    pub fn new(source: Source, program: &Source, inputs: &Inputs) -> Result<Self> {
        let offers = inputs.open()?;
        offers.check_agreement(program)?;
        offers.check_agreement(&source)?;
        offers.check_use(&[program, &source])?;
        let (oracle, subject, shared) =
            (&source.0.name, &program.0.name, program.inputs_and_states());
        if source.outputs().is_empty() && source.states().is_empty() {
            return Err(Error::input(format!("the oracle {oracle} has no outputs to compare")));
        }
        let mut own_values = vec![];
        let is_state = |name| source.states().iter().any(|state| state.name == name);
        for Declaration { name, dtype, shape } in source.inputs_and_states() {
            match (shared.iter().find(|it| it.name == name), offers.first(name)) {
                (Some(theirs), _) if theirs.shape == shape => {}
                (Some(Declaration { dtype: their_type, shape: their_shape, .. }), _) => {
                    return Err(Error::advising(
                        format!(
                            "input `{name}` is {their_type}{their_shape:?} in {subject}, \
                             but {dtype}{shape:?} in the oracle {oracle}"
                        ),
                        "inputs are never reshaped: change a declaration, or set a size with `-D`",
                    ));
                }
                (None, Some(offer)) => own_values.push((name.to_owned(), offer.read(dtype)?)),
                (None, None) if is_state(name) => {}
                (None, None) => {
                    let names = shared.iter().map(|it| it.name);
                    let message = format!(
                        "the oracle {oracle} has the input `{name}`, but {subject} has not"
                    );
                    let error = tensim_diag::Diagnostic::error(message)
                        .suggest(name, names.clone())
                        .help(format!("the program's inputs are {}", list(names)))
                        .help("declare it in both, or give the oracle its value with `--in`");
                    return Err(Error::unlocated(error));
                }
            }
        }
        Ok(Self { source, own_values })
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.source.files().chain([self.source.path()])
    }

    pub fn has_output(&self, name: &str) -> bool {
        [self.source.outputs(), self.source.states()].concat().iter().any(|it| it.name == name)
    }

    /// Those of its source, and one for the outputs of `program` that it cannot judge.
    pub fn warnings(&self, program: &Source) -> Vec<Diagnostic> {
        let names = program.outputs().into_iter().chain(program.states()).map(|it| it.name);
        let others = Vec::from_iter(names.filter(|name| !self.has_output(name)));
        let unjudged = (!others.is_empty()).then(|| {
            let oracle = &self.source.0.name;
            let message =
                format!("the oracle {oracle} has nothing to compare with {}", list(others));
            Diagnostic::unlocated(&tensim_diag::Diagnostic::warning(message))
        });
        self.source.warnings().iter().cloned().chain(unjudged).collect()
    }

    /// Its outputs, from the `values` that the program was given. Its failure is bad input, so that
    /// nobody takes it for the program's.
    pub fn compute(
        &self,
        machine: &Machine,
        values: &[NamedTensor],
        options: &RunOptions,
    ) -> Result<BTreeMap<String, Tensor>> {
        let failed = format!("the oracle {} cannot give its outputs", self.source.0.name);
        let mut given = BTreeMap::new();
        for Declaration { name, dtype, .. } in self.source.inputs_and_states() {
            let mut all = values.iter().chain(&self.own_values);
            let Some((_, value)) = all.find(|(it, _)| it == name) else { continue };
            let value = retype(name, value, dtype).map_err(|it| format!("{failed}: {it}"));
            given.insert(name.to_owned(), value.map_err(Error::input)?);
        }
        // An oracle may have fixed, with `-D`, what the program takes as an argument.
        let (declared, mut arguments) = (self.source.arguments(), options.arguments.clone());
        arguments.retain(|(name, _)| declared.iter().any(|it| it.name == name));
        if let Content::Array(array) = &self.source.0.content {
            let outputs = interpret_with(array, &given, &arguments);
            return outputs.map_err(|it| Error::input(format!("{failed}: {it}")));
        }
        let values = Vec::from_iter(given);
        let plain = RunOptions::default();
        let max_instructions = plain.max_instructions.max(options.max_instructions);
        let options = RunOptions { arguments, max_instructions, ..plain };
        let run = |machine: &Machine| {
            let program = self.source.compile(machine, &Default::default())?;
            program.run_with(machine, Some(&values), &options, Views::default())
        };
        // Values do not depend on the machine, so an oracle need not fit the one under test.
        let typical = Machine::default();
        let run = run(machine).or_else(|error| match machine.to_yaml() == typical.to_yaml() {
            true => Err(error),
            false => run(&typical).or(Err(error)),
        });
        let outputs = run.map_err(|error| Error::input(failed).followed_by(error))?.outputs;
        Ok(outputs.into_iter().map(|(name, tensor)| (name, tensor.0)).collect())
    }
}

/// The same values in `dtype`, so that an oracle in f32 can judge a kernel in f16.
fn retype(name: &str, tensor: &Tensor, dtype: DType) -> Result<Tensor, String> {
    let from = tensor.dtype();
    if from == dtype {
        return Ok(tensor.clone());
    }
    let convert = |(index, bits)| {
        let canonical = |bits| tensim_isa::num::canonical(bits, from);
        let is_exact = |new: &u64| {
            Number::from_bits(*new, dtype).to_bits(from).map(canonical) == Some(canonical(bits))
        };
        Number::from_bits(bits, from).to_bits(dtype).filter(is_exact).ok_or_else(|| {
            let (element, value) =
                (element_name(name, tensor.shape(), index), value_text(bits, from));
            format!("it declares `{name}` as {dtype}, which cannot hold {element} = {value}")
        })
    };
    let bits = (0..).zip(tensor.bits()).map(convert).collect::<Result<Vec<_>, _>>()?;
    Ok(Tensor::from_bits(dtype, tensor.shape().into(), bits).expect("the shape is the same"))
}
