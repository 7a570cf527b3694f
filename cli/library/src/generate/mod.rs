//! Greedy decoding with a Hugging Face model.
//!
//! The prompt goes through one compilation of the model, which gives the first token. Every later
//! token is a run of a second compilation, with `past` as its argument and the first one's caches.

mod decode;
mod report;
mod sample;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use self::decode::Decoder;
pub use self::report::Generation;
use self::report::Sizes;
use crate::{CompileOptions, Error, ImportOptions, Machine, Result, RunOptions};

/// The most tokens in a prompt, or new ones, over a whole batch.
const MAX_TOKENS: u64 = 1 << 26;

/// The tokens that each sequence starts with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Prompt {
    /// One list for each sequence, all of one length. A single list serves the whole batch.
    Tokens(Vec<Vec<u32>>),
    /// So many tokens, which are random if values are computed.
    Length(u64),
}

/// What [`generate`] is to do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GenerateOptions {
    pub prompt: Prompt,
    /// How many tokens each sequence gains. An end-of-text token does not stop it.
    pub new_tokens: u64,
    /// How many sequences there are. The default is one for each prompt.
    pub batch: Option<u64>,
    /// Read no weights and compute no tokens. A configuration without weights and a
    /// [`Prompt::Length`] imply it.
    pub timing_only: bool,
    /// Time every decode step, and not a few with the rest interpolated.
    pub every_step: bool,
    /// Its `defines` may set `dtype`, `cache_dtype`, `capacity` or any other param of the model.
    pub import: ImportOptions,
    pub compile: CompileOptions,
    /// A step that would execute more faults.
    pub max_instructions: u64,
    /// As in [`RunOptions::cancel`].
    pub cancel: Option<Arc<AtomicBool>>,
}

impl GenerateOptions {
    pub fn new(prompt: Prompt, new_tokens: u64) -> Self {
        Self {
            prompt,
            new_tokens,
            batch: None,
            timing_only: false,
            every_step: false,
            import: ImportOptions::default(),
            compile: CompileOptions::default(),
            max_instructions: RunOptions::default().max_instructions,
            cancel: None,
        }
    }

    fn sizes(&self) -> Result<Sizes> {
        let (prompts, length) = match &self.prompt {
            Prompt::Length(length) => (1, *length),
            Prompt::Tokens(prompts) => {
                let length = prompts.first().map_or(0, Vec::len);
                if let Some(other) = prompts.iter().find(|prompt| prompt.len() != length) {
                    let message = format!("the prompts have {length} and {} tokens", other.len());
                    return Err(Error::advising(message, "a batch needs prompts of one length"));
                }
                (prompts.len() as u64, length as u64)
            }
        };
        let batch = self.batch.unwrap_or(prompts);
        let own = ["batch", "tokens", "past"];
        let problem = match self.import.defines.iter().find(|(name, _)| own.contains(&&**name)) {
            Some((name, value)) => {
                let help = "use `--batch`, `--prompt` or `--prompt-length`, and `--new-tokens`";
                let message = format!("-D {name}={value}: `generate` sets `{name}` itself");
                return Err(Error::advising(message, help));
            }
            None if length == 0 => "a prompt needs at least one token".into(),
            None if batch == 0 => "a batch needs at least one sequence".into(),
            None if self.new_tokens == 0 => "at least one new token must be asked for".into(),
            None if prompts > 1 && prompts != batch => {
                format!("there are {prompts} prompts for a batch of {batch}")
            }
            None if batch.saturating_mul(length.max(self.new_tokens)) > MAX_TOKENS => {
                "a batch may have at most 2^26 tokens in its prompts, and as many new ones".into()
            }
            None => return Ok(Sizes { batch, prompt_length: length, new_tokens: self.new_tokens }),
        };
        Err(Error::input(problem))
    }
}

/// What is being done, for a progress bar.
#[derive(Clone, Copy, Debug)]
pub enum Stage<'a> {
    /// The model has been read, from these files beside its own.
    Read(&'a crate::Source),
    Compiling,
    Prefill,
    /// So many of the decode steps are done, or accounted for.
    Decode(u64),
}

/// Hears of each stage, and may end the work with an error.
pub type Listener<'a> = &'a mut dyn FnMut(Stage) -> Result<()>;

/// Runs a Hugging Face model, named by its folder or its `config.json`, on a prompt and then on each
/// token that it ranks first.
///
/// ```no_run
/// # use tensim_library as tensim;
/// use tensim::{GenerateOptions, Machine, Prompt};
///
/// let options = GenerateOptions::new(Prompt::Tokens(vec![vec![504, 3575, 282]]), 24);
/// let generation = tensim::generate("SmolLM2-135M", &Machine::load("typical")?, &options)?;
/// println!("{:?} at {:?} tokens a second", generation.tokens, generation.tokens_per_second);
/// # Ok::<(), tensim::Error>(())
/// ```
pub fn generate(
    model: impl AsRef<Path>,
    machine: &Machine,
    options: &GenerateOptions,
) -> Result<Generation> {
    generate_observed(model.as_ref(), machine, options, &mut |_| Ok(()))
}

pub fn generate_observed(
    model: &Path,
    machine: &Machine,
    options: &GenerateOptions,
    listener: Listener,
) -> Result<Generation> {
    Decoder::new(model, machine, options, listener)?.generate()
}
