//! The two compilations of a model, and the runs of each.

use std::path::Path;

use tensim_isa::program::{Role, Symbol};

use super::report::{Generation, Sizes};
use super::sample::{Cost, estimate};
use super::{GenerateOptions, Listener, Prompt, Stage};
use crate::source::SourceKind;
use crate::source::hugging_face::check_capacity;
use crate::{DType, Diagnostic, Error, Inputs, Machine, Report, Result, RunOptions};
use crate::{Session, Source, Tensor};

pub struct Decoder<'a> {
    model: &'a Path,
    machine: &'a Machine,
    options: &'a GenerateOptions,
    sizes: Sizes,
    listener: Listener<'a>,
    /// What each sequence has gained so far. `None` without values.
    tokens: Option<Vec<Vec<u32>>>,
    warnings: Vec<Diagnostic>,
}

impl<'a> Decoder<'a> {
    pub fn new(
        model: &'a Path,
        machine: &'a Machine,
        options: &'a GenerateOptions,
        listener: Listener<'a>,
    ) -> Result<Self> {
        let (sizes, kind) = (options.sizes()?, SourceKind::of(model)?);
        if !kind.is_model() {
            let name = model.display().to_string();
            return Err(kind.cannot(&name, "is not the Hugging Face model that `generate` needs"));
        }
        Ok(Self { model, machine, options, sizes, listener, tokens: None, warnings: vec![] })
    }

    pub fn generate(mut self) -> Result<Generation> {
        let Sizes { prompt_length, new_tokens, .. } = self.sizes;
        let source = self.open(prompt_length, true)?;
        self.warnings = source.warnings().to_vec();
        (self.listener)(Stage::Read(&source))?;
        let prompt = self.prompt(&source)?;
        let mut first = self.compile(source)?;
        (self.listener)(Stage::Prefill)?;
        if let Some(prompt) = prompt {
            self.step(&mut first, prompt, None)?;
        }
        let prefill = self.time(&mut first, None)?;
        if new_tokens == 1 {
            return Ok(Generation::new(self.sizes, self.tokens, prefill, None, self.warnings));
        }

        let mut session = self.compile(self.open(1, false)?)?;
        session.take_states_from(&mut first)?;
        drop(first);
        let steps = prompt_length..=prompt_length + new_tokens - 2;
        let (middle, mut shown) = (steps.start().midpoint(*steps.end()), None);
        let has_values = self.tokens.is_some();
        for (past, done) in steps.clone().zip(0..).take_while(|_| has_values) {
            (self.listener)(Stage::Decode(done))?;
            let last = self.tokens.iter().flatten().flat_map(|sequence| sequence.last());
            self.step(&mut session, last.copied().collect(), Some(past))?;
        }
        let total = estimate(steps, self.options.every_step, &mut |past, done| {
            (self.listener)(Stage::Decode(if has_values { new_tokens - 1 } else { done }))?;
            let report = self.time(&mut session, Some(past))?;
            let cost = Cost { seconds: report.0.seconds, picojoules: report.energy_pj() };
            if past == middle {
                shown = Some(report);
            }
            Ok(cost)
        })?;
        let decode = (shown.expect("the middle step is always run"), middle, total);
        Ok(Generation::new(self.sizes, self.tokens, prefill, Some(decode), self.warnings))
    }

    /// The model for steps of so many tokens.
    fn open(&self, tokens: u64, is_first: bool) -> Result<Source> {
        let Sizes { batch, prompt_length, new_tokens } = self.sizes;
        let (mut import, needed) = (self.options.import.clone(), prompt_length + new_tokens - 1);
        import.timing_only = self.options.timing_only;
        let own = [("batch", batch), ("tokens", tokens), ("capacity", needed), ("past", 0)];
        let own = own.into_iter().filter(|&(name, _)| is_first || name != "past");
        import.defines.splice(..0, own.map(|(name, value)| (name.into(), value.to_string())));
        let source = Source::open(self.model, &import)?;

        check_capacity(&import.defines, needed).map_err(Error::unlocated)?;
        Ok(source)
    }

    /// Every sequence's prompt in turn, if values are to be computed.
    fn prompt(&mut self, source: &Source) -> Result<Option<Vec<u32>>> {
        let Sizes { batch, prompt_length, .. } = self.sizes;
        let outputs = source.outputs();
        let Some(&[_, vocabulary]) = (outputs.iter())
            .find(|it| it.name == "logits" && it.shape.first() == Some(&batch))
            .map(|it| it.shape)
        else {
            return Err(Error::input(
                "the architecture needs an output `logits[batch, vocabulary]`",
            ));
        };
        if let Prompt::Tokens(prompts) = &self.options.prompt
            && let Some(token) = prompts.iter().flatten().find(|&&it| u64::from(it) >= vocabulary)
        {
            let message =
                format!("the prompt has token {token}, but the model has only {vocabulary}");
            return Err(Error::advising(message, "use the model's own tokenizer"));
        }
        let model = source.0.model.as_ref().expect("the source is a model");
        let prompt = match &self.options.prompt {
            _ if model.is_for_timing => return Ok(None),
            Prompt::Length(_) if model.is_bare => return Ok(None),
            _ if !model.has_weights => {
                let message = format!("{} has no weights to generate tokens with", source.0.name);
                let help =
                    "put its model.safetensors beside its config.json, or use `--timing-only`";
                return Err(Error::advising(message, help));
            }
            Prompt::Tokens(all) => {
                all.iter().cycle().take(batch as usize).flatten().copied().collect()
            }
            Prompt::Length(_) => random_tokens(batch * prompt_length, vocabulary)?,
        };
        self.tokens = Some(vec![vec![]; batch as usize]);
        Ok(Some(prompt))
    }

    fn compile(&mut self, source: Source) -> Result<Session> {
        (self.listener)(Stage::Compiling)?;
        Ok(Session::new(&source.compile(self.machine, &self.options.compile)?, self.machine))
    }

    fn run_options(&self, past: Option<u64>, timing_only: bool) -> RunOptions {
        RunOptions {
            arguments: Vec::from_iter(past.map(|past| ("past".into(), past as i64))),
            timing_only,
            max_instructions: self.options.max_instructions,
            cancel: self.options.cancel.clone(),
            ..RunOptions::default()
        }
    }

    fn time(&self, session: &mut Session, past: Option<u64>) -> Result<Report> {
        Ok(session.run(&Inputs::new(), &self.run_options(past, true))?.report)
    }

    /// Computes one step, and adds to each sequence the token that it ranks first.
    fn step(&mut self, session: &mut Session, tokens: Vec<u32>, past: Option<u64>) -> Result<()> {
        let batch = self.sizes.batch;
        let shape = [batch, tokens.len() as u64 / batch];
        let bytes = tokens.into_iter().flat_map(u32::to_le_bytes).collect();
        let inputs =
            Inputs::new().tensor("input_ids", Tensor::from_bytes(DType::I32, &shape, bytes)?);
        let (outputs, warnings) = session.compute(&inputs, &self.run_options(past, false))?;
        for warning in warnings {
            if self.warnings.iter().all(|earlier| earlier.message() != warning.message()) {
                self.warnings.push(warning);
            }
        }
        if let Some((sequences, logits)) = self.tokens.as_mut().zip(outputs.get("logits")) {
            let logits = logits.to_f64();
            for (sequence, row) in
                sequences.iter_mut().zip(logits.chunks(logits.len() / batch as usize))
            {
                sequence.push(best(row).ok_or_else(|| {
                    let message =
                        format!("the logits of new token {} have a NaN", sequence.len() + 1);
                    Error::advising(message, "try a wider `-D dtype` or `-D cache_dtype`")
                })?);
            }
        }
        Ok(())
    }
}

/// The first of the largest, unless there is a NaN.
fn best(logits: &[f64]) -> Option<u32> {
    let top = logits
        .iter()
        .try_fold(f64::NEG_INFINITY, |top, &it| (!it.is_nan()).then(|| top.max(it)))?;
    logits.iter().position(|&it| it == top).map(|at| at as u32)
}

/// The ones that `tensim run` draws for its `input_ids`.
fn random_tokens(count: u64, vocabulary: u64) -> Result<Vec<u32>> {
    let (name, role) = ("input_ids".into(), Role::Input { below: Some(vocabulary), within: None });
    let symbol = Symbol { name, role, dtype: DType::I32, shape: vec![count], address: 0 };
    let tokens = crate::tensor::random(0, &symbol).map_err(Error::unlocated)?;
    Ok(tokens.bits().map(|token| token as u32).collect())
}
